package fleet_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/fleet"
	"github.com/certwright/certwright/internal/fleet/fleettest"
	"github.com/certwright/certwright/internal/moduletest"
)

func TestNoLinkOnAHostLeadsOverTheCA(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.Site()
	path := fmt.Sprint(c.Vars["pki_ca_dir"], "/ca.key")
	key := moduletest.Must(os.ReadFile(path))
	link := c.Path("a", "peer.key")
	must(t, os.Remove(link))
	must(t, os.Symlink(path, link))
	_, err := fleettest.Try(fleet.Site, c.Job())
	if err == nil || !strings.Contains(err.Error(), "left as it is") || string(moduletest.Must(os.ReadFile(path))) != string(key) {
		t.Errorf("the run says %v", err)
	}
}
