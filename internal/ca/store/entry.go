package store

import (
	"crypto/x509"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// Describe returns the ledger entry for a certificate of this CA. It is safe for concurrent use.
func (ca *CA) Describe(event cadir.Event, cert *x509.Certificate, host, file string) cadir.Entry {
	return cadir.Entry{
		Event: event, CA: ca.Name, Issuer: plan.Sum(ca.Cert.RawSubjectPublicKeyInfo), Serial: pki.Serial(cert), Key: pki.KeyID(cert.PublicKey),
		Subject: cert.Subject.String(), Names: pki.NamesOf(cert), NotAfter: cert.NotAfter.UTC(), Host: host, File: file,
	}
}

// Found returns the entry for a certificate that another tool made under this CA, or under one that is trusted beside it.
func (ca *CA) Found(cert *x509.Certificate, host, file string) cadir.Entry {
	e := ca.Describe(cadir.Seen, cert, host, file)
	for _, issuer := range ca.Public.Trusted()[1:] {
		if pki.IssuedBy(cert, issuer) {
			e.Issuer = pki.KeyID(issuer.PublicKey)
		}
	}
	return e
}
