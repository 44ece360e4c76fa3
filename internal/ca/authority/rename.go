package authority

import (
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
)

// followRenames finds the new hosts that have the key of a certificate whose host has left the inventory.
// They are that host under another name, and keep what it kept.
func (r *signing) followRenames(known map[string]*cadir.Host) error {
	owners, newNames := formerOwners(known, &r.CASettings), map[string]string{}
	if len(r.Members) == 0 || len(owners) == 0 {
		return nil
	}
	for _, m := range r.Hosts {
		for i := range m.bare.Items {
			it := &m.bare.Items[i]
			cert := m.Report.Have.Files[it.Path].Cert()
			if !m.Selected || cert == nil || owners[cadir.ShortSerial(cert)] == "" {
				continue
			}
			if key, err := requestedKey(m.Report.Proofs[it.ID], m, it); err == nil && pki.SameKey(key, cert.PublicKey) {
				newNames[owners[cadir.ShortSerial(cert)]] = m.Host.ID
			}
		}
	}
	for old, name := range newNames {
		if known[name] == nil {
			known[name] = &cadir.Host{Kept: known[old].Kept, Serials: known[old].Serials}
		}
	}
	return rename(r.store, known, newNames)
}
