package bundle

import (
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// CertsIn returns the CAs that a file trusts and the leaves that it holds. A CA file has
// only the first, a certificate's file only the second, a kubeconfig both, and any other file neither.
func CertsIn(data []byte) (cas, leaves plan.Certs) {
	if certs, err := pki.ParseCerts(data); err == nil {
		if certs[0].IsCA || certs[0].Version < 3 && pki.SelfSigned(certs[0]) {
			return certs, nil
		}
		return nil, certs[:1]
	}
	configs, _ := kubeconfig.ParseAll(data) // Most files are no kubeconfig.
	for _, c := range configs {
		trusted, _ := pki.ParseCerts(c.CA.Data)
		own, _ := pki.ParseCerts(c.Cert.Data)
		cas, leaves = append(cas, trusted...), append(leaves, own[:min(1, len(own))]...)
	}
	return cas, leaves
}
