package sign

import (
	"crypto/x509"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// readAuthorities returns the public side of the directory's CAs.
func (is *Issuer) readAuthorities() []*store.CA {
	is.mu.Lock()
	defer is.mu.Unlock()
	all, _ := is.CAs.All() // Damage is reported by whoever needs that CA.
	return all
}

// known lists every certificate that a CA has, or has had.
func known(ca *store.CA) plan.Certs {
	return slices.Concat(ca.Public.Chain, ca.Public.Others, ca.Public.Also, ca.Public.Retired)
}

func (is *Issuer) anyCA(fits func(*store.CA) bool) bool {
	return slices.ContainsFunc(is.authorities(), fits)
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

// NameOf returns the name of the CA that has this certificate today, or "".
func (is *Issuer) NameOf(cert *x509.Certificate) string {
	for _, ca := range is.authorities() {
		if slices.Concat(ca.Public.Chain[:1], ca.Public.Also).HasKey(cert) {
			return ca.Name
		}
	}
	return ""
}

// Lists reports whether the trust file of the named CA holds this certificate.
func (is *Issuer) Lists(name string, cert *x509.Certificate) bool {
	return is.anyCA(func(ca *store.CA) bool { return ca.Name == name && known(ca).HasKey(cert) })
}

// Withdrawn reports whether a leaf has ended, its key may not be certified, or its CA was dropped.
func (is *Issuer) Withdrawn(cert *x509.Certificate) bool {
	return is.Now.After(cert.NotAfter) || is.Admits(cert.PublicKey) != nil || is.Issued(cert) && !is.Trusts(cert)
}

// Trusts reports whether a CA that the directory trusts today signed a leaf.
func (is *Issuer) Trusts(cert *x509.Certificate) bool {
	return is.anyCA(func(ca *store.CA) bool { return ca.Public.Trusted().Issued(cert) })
}

// Holder returns the host or user for whom certwright signed a certificate, or "" if it did not. It searches the ledger.
func (is *Issuer) Holder(cert *x509.Certificate) (string, error) {
	is.mu.Lock()
	defer is.mu.Unlock()
	serial, key := pki.Serial(cert), pki.KeyID(cert.PublicKey)
	for e, err := range is.Ledger.Mentioning([]string{key}) {
		if err != nil || e.Event == cadir.Issued && e.Serial == serial && e.Key == key {
			return e.Host, err
		}
	}
	return "", nil
}
