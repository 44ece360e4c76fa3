package plan

import (
	"crypto/x509"
	"slices"

	"github.com/certwright/certwright/internal/core/pki"
)

// ServedFile is LeafFile with a rotation's cross-certificate, by which peers that trust
// only the previous CA accept the leaf.
func (a *Authority) ServedFile(leaf *x509.Certificate) []byte {
	return append(a.LeafFile(leaf), pki.EncodeCerts(a.Cross...)...)
}

// Carried reports whether the certificates behind a leaf are all that ServedFile puts
// there, with no cross-certificate of a CA that has been dropped.
func (a *Authority) Carried(chain Certs) bool {
	lacks := func(c *x509.Certificate) bool { return !chain.Has(c) }
	return !slices.ContainsFunc(slices.Concat(a.CA().Intermediates(), a.Cross), lacks) && !slices.ContainsFunc(chain, a.spentCross)
}
