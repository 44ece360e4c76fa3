package fleet

import (
	"cmp"
	"context"
	"slices"

	"github.com/certwright/certwright/internal/authority"
	"github.com/certwright/certwright/internal/plan"
)

// Choice returns a yes-or-no variable whose default depends on the CA directory, or nil if it is unset.
func (v *Vars) Choice(name string) *bool {
	if raw, _ := v.Raw(name); raw == nil {
		return nil
	}
	return new(v.Bool(name))
}

// readRecord reads what the CA directory needs for its record of the hosts.
func (c *Cluster) readRecord(v *Vars, retired []string) {
	s := &c.Settings
	s.Members, s.Retired = c.Members, retired
	s.CRL, s.KeysOnNodes = v.Choice("pki_crl"), v.Bool("pki_ca_keys_on_nodes")
	if slices.Contains(retired, c.CAHost) {
		s.RetiredCAHost = c.CAHost
	}
}

// claim returns the members' addresses, by which the CA host tells whether this is its cluster, unless
// a surveyed host has been served by it or the user has vouched for that.
func (c *convergence) claim() (addresses []string) {
	if len(c.CA.Hosts) == 0 || c.Cluster.ConfirmDir {
		return nil
	}
	for _, s := range c.surveys {
		if s.Report.Have.StoreID == c.CA.View.ID {
			return nil
		}
	}
	for _, name := range c.Cluster.Members {
		h, _ := c.Host(name) // A host that is left out need not have valid settings.
		addresses = append(addresses, h.Addresses...)
	}
	return addresses
}

// Agree fails if a host that answers has a CA, a secret or a generation that the CA directory does not.
func (r *Run) Agree(ctx context.Context) error {
	surveys, _ := r.Survey(ctx, r.Targets, nil)
	plans := map[string]*plan.Plan{}
	for name, s := range surveys {
		plans[name] = s.Plan
	}
	return cmp.Or(ctx.Err(), authority.Conflicts(r.CA.Path, plans))
}
