package store

import (
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// Trace returns a file that shows that the named CA, though absent, has existed here, or "".
func (c CAs) Trace(name string) (string, error) {
	s := c.s
	row := s.Layout.CA(name)
	traces := []string{Beside(row.Cert)}
	if row.Former != "" {
		traces = append(traces, row.Former+".crt", row.Former+".key")
	}
	if len(s.State.Made) == 0 {
		// What etcd_cert, "openssl ca" and the other layouts leave beside a CA.
		traces = append(traces, cadir.HostsFile, "hosts", "index.txt.attr", "ca.srl")
		for _, l := range layout.All() {
			for _, other := range l.CAs {
				if !slices.ContainsFunc(s.Layout.CAs, func(own layout.CA) bool { return own.Cert == other.Cert }) {
					traces = append(traces, other.Cert, other.Key)
				}
			}
		}
	}
	if i := slices.IndexFunc(traces, s.Has); i >= 0 {
		return s.Abs(traces[i]), nil
	}
	if len(s.retired(row.Cert)) > 0 {
		return s.Abs(cadir.RetiredDir), nil
	}
	for e, err := range s.Ledger.All() {
		if err != nil || e.CA == name {
			return s.Abs(cadir.LedgerFile), err
		}
	}
	return "", nil
}

// Lingering returns the CAs that once signed in this one's place, and that its file still trusts although no rotation will drop them.
func (c CAs) Lingering(ca *CA) (former plan.Certs) {
	for _, data := range c.s.retired(ca.Row.Cert) {
		certs, _ := pki.ParseCerts(data) // A damaged file was never on a host.
		if len(certs) > 0 && ca.Public.Others.HasKey(certs[0]) && !slices.Concat(ca.Public.Chain, ca.Public.Also, former).HasKey(certs[0]) {
			former = append(former, certs[0])
		}
	}
	return former
}

// Dropped names, by CA and key ID, the former CAs that no host trusts.
func (s *Store) Dropped() map[string]bool {
	dropped := map[string]bool{}
	cas, _ := s.CAs.All() // A damaged CA has dropped nothing.
	for _, ca := range cas {
		for _, old := range ca.Public.Retired {
			dropped[ca.Name+pki.KeyID(old.PublicKey)] = ca.Public.Dropped(old)
		}
	}
	return dropped
}
