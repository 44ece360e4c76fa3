package playbook

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/controller/transport/direct"
)

const transportVariable = "pki_transport"

// A Router sends each host's calls the way that its pki_transport names.
type Router struct {
	ansible  transport.Transport
	direct   *direct.Transport
	isDirect map[string]bool
}

// NewRouter reads every host's pki_transport.
func NewRouter(inv *inventory.Inventory, ansible transport.Transport, forks int) (*Router, error) {
	r := &Router{ansible: ansible, isDirect: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(inv.Hosts)) {
		switch way, err := inv.Hosts[name].Lookup(transportVariable); {
		case err != nil:
			return nil, err
		case way == "direct":
			r.isDirect[name] = true
		case way != nil && way != "" && way != "ansible":
			return nil, fmt.Errorf("host %s: %s is %q; set it to ansible or direct", name, transportVariable, fmt.Sprint(way))
		}
	}
	// Ansible's default of five is made for Python processes; any other number is the user's.
	const ansibleDefault = 5
	if forks == ansibleDefault {
		forks = 0
	}
	r.direct = direct.New(inv, direct.Options{Forks: forks})
	return r, nil
}

// Call implements transport.Transport.
func (r *Router) Call(ctx context.Context, host, module string, args []byte) ([]byte, error) {
	if r.isDirect[host] {
		return r.direct.Call(ctx, host, module, args)
	}
	return r.ansible.Call(ctx, host, module, args)
}

// Expect implements transport.Expecter.
func (r *Router) Expect(hosts []string) {
	r.direct.Expect(slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return !r.isDirect[host] }))
}

// Close ends the direct connections.
func (r *Router) Close() { r.direct.Close() }
