package pki

import (
	"crypto/x509"
	"time"
)

// CrossSign certifies another CA's name and key, so that whoever trusts only this CA
// accepts that one's leaves too. The result ends with whichever of the two ends first.
func (ca *CA) CrossSign(other *x509.Certificate, now time.Time) (*x509.Certificate, error) {
	if err := ca.AllowsSubCA(); err != nil {
		return nil, err
	}
	template := caTemplate()
	template.RawSubject, template.SubjectKeyId = other.RawSubject, other.SubjectKeyId
	return ca.sign(template, other.PublicKey, other.NotAfter.Sub(now), now)
}

// Top returns the highest certificate of the chain that is known.
func (ca *CA) Top() *x509.Certificate { return ca.path()[len(ca.Chain)] }
