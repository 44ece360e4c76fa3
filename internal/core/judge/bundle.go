package judge

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// A Bundle is the certificates of one file, or of one field of a kubeconfig.
type Bundle struct {
	// The sighting has no certificate yet. Its kind, if set, is that of a leaf.
	Sighting
	Certs plan.Certs
}

// SeeAll judges one machine's bundles. The issuers that follow a leaf in its file are
// listed only if no CA file has them: k3s repeats its CA in twenty files.
func (j *Judge) SeeAll(bundles []Bundle, known *Issuers) {
	listed := map[string]bool{}
	var carried []Sighting
	for _, b := range bundles {
		withLeaf := slices.ContainsFunc(b.Certs, IsLeaf)
		for i, cert := range b.Certs {
			s := b.Sighting
			if s.Cert = cert; i > 0 {
				s.Part = strings.TrimSpace(fmt.Sprintf("%s #%d", s.Part, i+1))
			}
			switch {
			case IsLeaf(cert):
				s.Kind = cmp.Or(s.Kind, finding.Leaf)
				j.See(s, known)
			case s.Kind == finding.Unverified, b.Certs[:i].Has(cert), superseded(cert, b.Certs):
			case withLeaf:
				s.Kind = finding.CA
				carried = append(carried, s)
			default:
				s.Kind, s.Fix, listed[string(cert.Raw)] = finding.CA, s.RenewCA, true
				j.See(s, known)
			}
		}
	}
	for _, s := range carried {
		if !listed[string(s.Cert.Raw)] {
			listed[string(s.Cert.Raw)] = true
			j.See(s, known)
		}
	}
}

// IsLeaf reports whether cert cannot be an issuer. Version 1 has no way to say so, and counts as one if it issued itself.
func IsLeaf(cert *x509.Certificate) bool {
	return !cert.IsCA && (cert.Version != 1 || string(cert.RawIssuer) != string(cert.RawSubject))
}

// superseded reports whether the file also has a renewed copy of this CA, which verifiers then use.
func superseded(ca *x509.Certificate, file plan.Certs) bool {
	return slices.ContainsFunc(file, func(other *x509.Certificate) bool {
		return other.NotAfter.After(ca.NotAfter) && string(other.RawSubject) == string(ca.RawSubject) && pki.SameKey(other.PublicKey, ca.PublicKey)
	})
}
