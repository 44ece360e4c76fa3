package direct

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/controller/transport/direct"
	"github.com/certwright/certwright/test/lab"
)

// A long run, such as a rotation, outlives connections. It is not parallel because the
// transport reads this process's environment.
func TestTransportBoundsCallsAndReconnects(t *testing.T) {
	l := lab.New(t)
	l.Binary()
	t.Setenv("CERTWRIGHT_BIN_DIR", l.Checkout("bin"))
	t.Setenv("HOME", l.Home)
	t.Setenv("SSH_AUTH_SOCK", "")
	h := l.Host("server")
	hosts := make([]*lab.Host, 6)
	for i := range hosts {
		hosts[i] = alias(h, fmt.Sprint("h", i), nil)
	}
	direct := direct.New(load(t, inventory.Sources{Paths: []string{l.Inventory(lab.Groups{"etcd": hosts}, nil)}}), direct.Options{Forks: 2})
	defer direct.Close()
	call := func(host string) error {
		out, err := direct.Call(t.Context(), host, "cluster_ca", fmt.Appendf(nil, `{"path": %q, "_ansible_check_mode": true}`, l.CADir))
		if err == nil && !strings.Contains(string(out), `"changed":true`) {
			err = fmt.Errorf("the module said %s", out)
		}
		return err
	}
	if err := call("h0"); err != nil {
		t.Fatal(err)
	}

	h.Install("uname", `echo + >>"$HOME/calls"; sleep 0.2; echo - >>"$HOME/calls"; exec /bin/uname "$@"`)
	var wg sync.WaitGroup
	for _, each := range hosts {
		wg.Go(func() {
			if err := call(each.Name); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	running, calls := 0, strings.Fields(l.ReadFile(h.Home+"/calls"))
	for _, mark := range calls {
		if running += map[string]int{"+": 1, "-": -1}[mark]; running > 2 || len(calls) != 2*len(hosts) {
			t.Fatalf("with two forks the calls started and ended as %v", calls)
		}
	}

	h.Restart()
	if err := call("h0"); err != nil {
		t.Errorf("after sshd was restarted: %v", err)
	}

	h.Install("uname", `echo + >>"$HOME/cut"; `+lab.Stall)
	cut := make(chan error)
	go func() { cut <- call("h0") }()
	l.Eventually("the call to start", func() error { _, err := os.Stat(h.Home + "/cut"); return err })
	h.Restart()
	if err := <-cut; !errors.As(err, new(*transport.UnreachableError)) || l.ReadFile(h.Home+"/cut") != "+\n" {
		t.Errorf("a call that was cut off gave %v, or was repeated", err)
	}
}
