package pki

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"time"
)

// AllowsCRL reports whether a CA's key usage covers revocation lists. Those of kubeadm, k3s and OpenShift do not.
func AllowsCRL(ca *x509.Certificate) bool {
	return ca.KeyUsage == 0 || ca.KeyUsage&x509.KeyUsageCRLSign != 0
}

// CanSignCRL says why the CA cannot sign a revocation list that verifiers would accept.
func (ca *CA) CanSignCRL(now time.Time) error {
	switch {
	case ca.Key == nil:
		return errors.New("its key is lost")
	case !AllowsCRL(ca.Cert):
		return errors.New("its certificate does not allow it to sign revocation lists")
	case now.After(ca.NotAfter()):
		return ErrExpired
	}
	return nil
}

// SignCRL returns a revocation list in DER, the one form that every etcd release reads.
// It lasts as long as the CA, because a verifier that finds a list out of date refuses everyone.
func (ca *CA) SignCRL(revoked []x509.RevocationListEntry, number int64, now time.Time) ([]byte, error) {
	if err := ca.CanSignCRL(now); err != nil {
		return nil, err
	}
	// Go asks more of the issuer than the standard does.
	issuer := *ca.Cert
	if issuer.KeyUsage |= x509.KeyUsageCRLSign; len(issuer.SubjectKeyId) == 0 {
		issuer.SubjectKeyId = keyIdentifier(issuer.PublicKey)
	}
	return x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(number), ThisUpdate: now.Add(-Backdate), NextUpdate: ca.NotAfter(), RevokedCertificateEntries: revoked,
	}, &issuer, signer(ca.Key))
}

// ParseCRL reads a revocation list in DER, or the first of a file in PEM.
func ParseCRL(data []byte) (*x509.RevocationList, error) {
	if lists := PEMCRLs(data); len(lists) > 0 {
		return lists[0], nil
	}
	return x509.ParseRevocationList(data)
}

// PEMCRLs returns the revocation lists of a file in PEM, up to the first that is damaged.
func PEMCRLs(data []byte) (lists []*x509.RevocationList) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			break
		}
		lists = append(lists, list)
	}
	return lists
}

// Listed returns the serials of a revocation list, as [Serial] spells them.
func Listed(list *x509.RevocationList) map[string]bool {
	listed := map[string]bool{}
	for _, e := range list.RevokedCertificateEntries {
		listed[e.SerialNumber.Text(16)] = true
	}
	return listed
}

// EncodeCRL returns a list in PEM.
func EncodeCRL(der []byte) []byte { return encodeBlock("X509 CRL", der) }
