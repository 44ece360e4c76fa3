package pki

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"time"
)

// ErrNoCRLSign says that a CA's key usage leaves out revocation lists, as kubeadm's, k3s's and OpenShift's do.
var ErrNoCRLSign = errors.New("its certificate does not allow it to sign revocation lists")

// CanSignCRL returns ErrNoCRLSign unless verifiers would accept the CA's revocation list.
func (ca *CA) CanSignCRL() error {
	if usage := ca.Cert.KeyUsage; usage != 0 && usage&x509.KeyUsageCRLSign == 0 {
		return ErrNoCRLSign
	}
	return nil
}

// SignCRL returns a revocation list in DER, the one form that every etcd release reads.
// It lasts as long as the CA, because a verifier that finds a list out of date refuses everyone.
func (ca *CA) SignCRL(revoked []x509.RevocationListEntry, number int64, now time.Time) ([]byte, error) {
	if err := ca.CanSignCRL(); err != nil {
		return nil, err
	}
	if now.After(ca.NotAfter()) {
		return nil, ErrExpired
	}
	// Go asks more of the issuer than the standard does.
	issuer := *ca.Cert
	if issuer.KeyUsage |= x509.KeyUsageCRLSign; len(issuer.SubjectKeyId) == 0 {
		sum := sha256.Sum256(issuer.RawSubjectPublicKeyInfo)
		issuer.SubjectKeyId = sum[:20]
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

// EncodeCRL returns a list in PEM.
func EncodeCRL(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der})
}
