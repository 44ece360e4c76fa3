package authority

import (
	"fmt"

	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// concerns finds what is wrong with the directory. A run that is not Public has been warned of the pressing ones, and gets only Left and Exposed.
func concerns(s *store.Store, o *wire.CASettings) (c wire.Concerns, err error) {
	if c.Left, err = left(s, o); err != nil {
		return c, err
	}
	if c.Exposed, err = Exposed(s); err != nil || !o.Public {
		return c, err
	}
	c.Abandoned, c.Lingering, c.Revoked = abandoned(s, o), map[string]plan.Certs{}, map[string]int{}
	cas, _ := s.CAs.All() // The view has read each.
	for _, ca := range cas {
		c.Lingering[ca.Name] = lingering(s, ca)
	}
	revocations, err := s.Ledger.Revocations()
	if err != nil {
		return c, err
	}
	for _, e := range s.Ledger.Live(revocations) {
		c.Revoked[e.CA]++
	}
	extent, err := s.Ledger.Extent()
	if err != nil {
		return c, err
	}
	if extent.Lost > 0 {
		c.Loss = s.Ledger.Loss()
	}
	c.Issued, err = s.Ledger.OfModules()
	return c, err
}

// lingering is CAs.Lingering, except that k3s's own rotation keeps the old CA on purpose.
func lingering(s *store.Store, ca *store.CA) plan.Certs {
	if s.Layout.KeepsWhole(ca.Name) && !sign.HasOwnRoot(ca.CA) {
		return nil
	}
	return s.CAs.Lingering(ca)
}

func abandoned(s *store.Store, o *wire.CASettings) string {
	if o.RetiredCAHost == "" {
		return ""
	}
	return fmt.Sprintf("%s is in pki_retired_hosts, but it is the CA host and holds the CA keys, in %s. Before it goes, save them with certwright backup, "+
		"run certwright restore on another host, and set pki_ca_host to that one; then wipe the old disk, or replace the CAs with the rotate_ca playbook", o.RetiredCAHost, s.Path)
}
