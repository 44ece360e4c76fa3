package audit

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// A bundle is the certificates of one file, or of one field of a kubeconfig.
type bundle struct {
	// The sighting has no certificate yet. Its kind, if set, is that of a leaf.
	sighting
	certs plan.Certs
}

// seeAll judges one machine's bundles. The issuers that follow a leaf in its file are
// listed only if no CA file has them: k3s repeats its CA in twenty files.
func (j *judge) seeAll(bundles []bundle, known *issuers) {
	listed := map[string]bool{}
	var carried []sighting
	for _, b := range bundles {
		withLeaf := slices.ContainsFunc(b.certs, isLeaf)
		for i, cert := range b.certs {
			s := b.sighting
			if s.cert = cert; i > 0 {
				s.part = strings.TrimSpace(fmt.Sprintf("%s #%d", s.part, i+1))
			}
			switch {
			case isLeaf(cert):
				if s.kind == "" {
					s.kind = report.Leaf
				}
				j.see(s, known)
			case s.kind == report.Unverified, b.certs[:i].Has(cert), superseded(cert, b.certs):
			case withLeaf:
				s.kind = report.CA
				carried = append(carried, s)
			default:
				s.kind, s.fix, listed[string(cert.Raw)] = report.CA, s.renewCA, true
				j.see(s, known)
			}
		}
	}
	for _, s := range carried {
		if !listed[string(s.cert.Raw)] {
			listed[string(s.cert.Raw)] = true
			j.see(s, known)
		}
	}
}

func isLeaf(cert *x509.Certificate) bool { return !signs(cert) }

// superseded reports whether the file also has a renewed copy of this CA, which verifiers then use.
func superseded(ca *x509.Certificate, file plan.Certs) bool {
	return slices.ContainsFunc(file, func(other *x509.Certificate) bool {
		return other.NotAfter.After(ca.NotAfter) && string(other.RawSubject) == string(ca.RawSubject) && pki.SameKey(other.PublicKey, ca.PublicKey)
	})
}
