package plan

import (
	"crypto/x509"

	"github.com/certwright/certwright/internal/core/pki"
)

// ServedFile is LeafFile with a rotation's cross-certificate, by which peers that trust
// only the previous CA accept the leaf.
func (a *Authority) ServedFile(leaf *x509.Certificate) []byte {
	return append(a.LeafFile(leaf), pki.EncodeCerts(a.Cross...)...)
}
