package plan

import (
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// LastsTillReload reports whether a service may go on with the item's present pair until it has
// read another. An open connection keeps the certificate that it began with, so one
// that is revoked, or from a CA that is on its way out, ends only with a restart.
func (v *View) LastsTillReload(it *layout.Item, have *Have, now time.Time) bool {
	old, ca := have.Files[it.Path].Cert(), v.CAs[it.CA]
	return it.Reloads > 0 && old != nil && ca != nil && pki.IssuedBy(old, ca.Signer()) &&
		!v.Revoked.Has(it.CA, old) && old.NotAfter.Sub(now) > it.Reloads
}

// loaders names the services whose files the plan writes, by whether they can take them by themselves.
func (p *Plan) loaders(reloads bool) (services []string) {
	for _, s := range p.Steps {
		if s.Write && s.Reloads == reloads {
			services = sorted(services, s.Item.Restart)
		}
	}
	return services
}

// Reloads names the services that can take all of their new files without a restart.
func (p *Plan) Reloads() []string { return Without(p.loaders(true), p.loaders(false)) }

// Restarts names the services that will hold old files once the plan is applied, or cannot
// be seen not to. Nothing of a layout can be running on a host that has never had any.
func (p *Plan) Restarts(have *Have) []string {
	if len(have.Files) == 0 && have.StoreID == "" {
		return slices.DeleteFunc(p.loaders(false), func(s string) bool { return !layout.IsReload(s) })
	}
	return sorted(p.loaders(false), Without(p.Reloads(), have.Visible))
}
