package direct

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
)

func TestHostsAreLoggedInToOnceWhileTheCAHostIsAsked(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	member, refusing, ca := l.Host("member"), l.Host("refusing"), l.Host("signer")
	l.WriteFile(refusing.Dir+"/sshd/authorized_keys", "")
	ca.Install("uname", `until [ -e "$HOME/go" ] || [ ! -d "$TMPDIR" ]; do sleep 0.1; done; exec /bin/uname "$@"`)
	inventory := l.Inventory(lab.Groups{"etcd": {member, refusing}, "ca": {ca}}, lab.Vars{"pki_ca_host": ca.Name})
	_, wait := l.Background(l.Command(l.Binary(), "plan", "-i", inventory))
	l.Eventually("the logins", func() error {
		if !strings.Contains(member.Log(), "Accepted") || !strings.Contains(refusing.Log(), "authenticating user") {
			return errors.New("they wait for the CA host")
		}
		return nil
	})
	time.Sleep(4 * time.Second) // Any other failure to connect is forgotten by then.
	l.WriteFile(ca.Home+"/go", "")
	wait().Fails("refused the login")
	if logins, tries := strings.Count(member.Log(), "Accepted"), strings.Count(refusing.Log(), "authenticating user"); logins != 1 || tries != 1 {
		t.Errorf("%d logins, and %d tries of one that is refused", logins, tries)
	}
}
