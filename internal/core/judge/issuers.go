package judge

import (
	"crypto/x509"
	"slices"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// Issuers finds the chain above a certificate among those that were seen.
type Issuers struct {
	bySubject map[string]plan.Certs
	// found remembers each answer by the certificate's bytes, since it costs a signature check.
	found map[string]*x509.Certificate
	// fallback is asked for what is not here.
	fallback *Issuers
}

// NewIssuers returns an empty set. Fallback may be nil.
func NewIssuers(fallback *Issuers) *Issuers {
	return &Issuers{bySubject: map[string]plan.Certs{}, found: map[string]*x509.Certificate{}, fallback: fallback}
}

// Add must come before any question.
func (k *Issuers) Add(certs plan.Certs) {
	for _, cert := range certs {
		if same := k.bySubject[string(cert.RawSubject)]; !IsLeaf(cert) && !same.Has(cert) {
			k.bySubject[string(cert.RawSubject)] = append(same, cert)
		}
	}
}

// Of returns cert's issuer, or nil. Of a CA that was renewed it takes the copy that ends last.
func (k *Issuers) Of(cert *x509.Certificate) *x509.Certificate {
	if k == nil {
		return nil
	}
	issuer, asked := k.found[string(cert.Raw)]
	if asked {
		return issuer
	}
	if pki.SelfSigned(cert) {
		issuer = cert
	} else {
		for _, ca := range k.bySubject[string(cert.RawIssuer)] {
			if (issuer == nil || ca.NotAfter.After(issuer.NotAfter)) && mayHaveSigned(ca, cert) && pki.IssuedBy(cert, ca) {
				issuer = ca
			}
		}
	}
	if issuer == nil {
		issuer = k.fallback.Of(cert)
	}
	k.found[string(cert.Raw)] = issuer
	return issuer
}

// mayHaveSigned saves most signature checks where many clusters' CAs share a name.
func mayHaveSigned(ca, cert *x509.Certificate) bool {
	return len(ca.SubjectKeyId) == 0 || len(cert.AuthorityKeyId) == 0 || slices.Equal(ca.SubjectKeyId, cert.AuthorityKeyId)
}

// Above returns cert's issuer, and the link of its chain that ends first, which may be cert.
func (k *Issuers) Above(cert *x509.Certificate) (issuer, first *x509.Certificate) {
	issuer, first = k.Of(cert), cert
	// The limit ends the walk among CAs that sign each other.
	for link, depth := issuer, 0; link != nil && !link.Equal(cert) && depth < 10; depth++ {
		// In a tie it is the CA that must be renewed.
		if !link.NotAfter.After(first.NotAfter) {
			first = link
		}
		cert, link = link, k.Of(link)
	}
	return issuer, first
}
