package sign

import (
	"crypto/x509"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// readAuthorities returns the public side of the directory's CAs. The caller holds mu.
func (is *Issuer) readAuthorities() (all []*store.CA) {
	for _, row := range is.Layout.CAs {
		if ca, _ := is.CAs.Get(row.Name); ca != nil { // Damage is reported by whoever needs that CA.
			all = append(all, ca)
		}
	}
	return all
}

// known lists every certificate that a CA has, or has had.
func known(ca *store.CA) plan.Certs {
	return slices.Concat(ca.Public.Chain, ca.Public.Others, ca.Public.Also, ca.Public.Retired)
}

func (is *Issuer) anyCA(fits func(*store.CA) bool) bool {
	is.mu.Lock()
	all := is.authorities()
	is.mu.Unlock()
	return slices.ContainsFunc(all, fits)
}

// Issued reports whether one of the directory's CAs, present or past, signed a leaf.
func (is *Issuer) Issued(cert *x509.Certificate) bool {
	return is.anyCA(func(ca *store.CA) bool {
		return slices.Concat(ca.Public.Trusted(), ca.Public.Retired).Issued(cert)
	})
}

// Knows reports whether a CA's certificate is, or was, one of the directory's.
func (is *Issuer) Knows(cert *x509.Certificate) bool {
	return is.anyCA(func(ca *store.CA) bool { return known(ca).HasKey(cert) })
}

// Dropped reports whether a CA's certificate is one that the directory has stopped trusting.
func (is *Issuer) Dropped(cert *x509.Certificate) bool {
	return is.Knows(cert) && !is.anyCA(func(ca *store.CA) bool { return slices.Concat(ca.Public.Chain, ca.Public.Trusted()).HasKey(cert) })
}

// Withdrawn reports whether a leaf has ended, or its key may not be certified.
func (is *Issuer) Withdrawn(cert *x509.Certificate) bool {
	return is.Now.After(cert.NotAfter) || is.Admits(cert.PublicKey) != nil
}

// Made reports whether the ledger shows that certwright signed the certificate. It reads
// the whole ledger, and is not safe for concurrent use.
func (is *Issuer) Made(cert *x509.Certificate) (bool, error) {
	serial, key := pki.Serial(cert), pki.KeyID(cert.PublicKey)
	for e, err := range is.Ledger.All() {
		if err != nil || e.Event == cadir.Issued && e.Serial == serial && e.Key == key {
			return err == nil, err
		}
	}
	return false, nil
}
