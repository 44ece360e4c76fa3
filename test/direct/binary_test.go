package direct

import (
	"path/filepath"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestMembersGetTheSmallBinary(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	whole, node := l.ReadFile(l.Binary()), l.ReadFile(l.Checkout("bin/certwright-node"))
	if 4*len(node) > 3*len(whole) {
		t.Errorf("certwright-node has %d bytes, more than three quarters of certwright's %d", len(node), len(whole))
	}
	holds := func(h *lab.Host, binary string) {
		t.Helper()
		if cached := l.Snapshot(h.Cache).Files(); len(cached) != 1 || l.ReadFile(filepath.Join(h.Cache, cached[0])) != binary {
			t.Errorf("%s was sent %q, which is not just the binary that it needs", h.Name, cached)
		}
	}
	hosts := l.Hosts("etcd", 3)
	hosts[1].Install("zstd", `: >"$HOME/unpacked"; exec `+lab.Quote(l.Tool("zstd"))+` "$@"`)
	inventory := l.Inventory(lab.Groups{"etcd": hosts[:2]}, lab.Vars{"pki_ca_host": hosts[0].Name})
	l.Certwright("apply", "-i", inventory).OK()
	holds(hosts[0], whole)
	holds(hosts[1], node)
	l.ReadFile(hosts[1].Home + "/unpacked")

	// A lone copy sends itself, and not what another release has left beside it.
	lone := l.Path("elsewhere/certwright")
	l.WriteFile(lone+"-node", "stale")
	l.Run("cp", l.Binary(), lone).OK()
	l.Run(lone, "apply", "-i", l.Inventory(lab.Groups{"etcd": hosts}, lab.Vars{"pki_ca_host": hosts[0].Name})).OK()
	holds(hosts[1], node)
	holds(hosts[2], whole)
}
