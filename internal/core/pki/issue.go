package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"time"
)

// Backdate is how far in the past a certificate starts, so that a host whose
// clock is a little behind accepts it.
const Backdate = 10 * time.Minute

// ErrExpired says that a CA, or one above it, has ended and so cannot sign.
var ErrExpired = errors.New("the CA has expired")

var oidAuthorityKeyID = asn1.ObjectIdentifier{2, 5, 29, 35}

// Profile says what a leaf certificate is for.
type Profile struct {
	CommonName string        `json:",omitzero"`
	ExactName  bool          `json:",omitzero"` // CommonName is an identity that others rely on: it is never shortened, and may be empty
	Groups     []string      `json:",omitzero"` // the subject's organizations
	Names      []string      `json:",omitzero"` // canonical, as from ParseNames
	Usage      Usage         `json:",omitzero"`
	ValidFor   time.Duration `json:",omitzero"`
	Serial     *big.Int      `json:",omitzero"` // nil for a random one
}

func (p Profile) commonName() string {
	if p.ExactName {
		return p.CommonName
	}
	return CommonName(p.CommonName)
}

// Issue signs a leaf certificate for pub. It ends after p.ValidFor or with the
// chain, whichever comes first.
func (ca *CA) Issue(p Profile, pub crypto.PublicKey, now time.Time) (*x509.Certificate, error) {
	if (p.CommonName == "" && !p.ExactName) || p.Usage == 0 {
		return nil, errors.New("a certificate needs a common name and a usage")
	}
	if err := ca.Allows(p); err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		SerialNumber:          p.Serial,
		Subject:               pkix.Name{CommonName: p.commonName(), Organization: p.Groups},
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           p.Usage.extended(),
		BasicConstraintsValid: true,
	}
	if _, ok := pub.(*rsa.PublicKey); ok {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	template.DNSNames, template.IPAddresses = splitNames(p.Names)
	return ca.sign(template, pub, p.ValidFor, now)
}

// NewCA makes a CA that may sign certificates and revocation lists: below
// parent, or self-signed if that is nil.
func NewCA(commonName string, key crypto.Signer, validFor time.Duration, parent *CA, now time.Time) (*CA, error) {
	return NewNamedCA(pkix.Name{CommonName: commonName}, key, validFor, parent, now)
}

// NewNamedCA is NewCA with a whole subject.
func NewNamedCA(subject pkix.Name, key crypto.Signer, validFor time.Duration, parent *CA, now time.Time) (*CA, error) {
	if subject.CommonName == "" {
		return nil, errors.New("a CA needs a common name")
	}
	template := caTemplate()
	template.Subject = subject
	template.Subject.CommonName = CommonName(subject.CommonName)
	return signCA(template, key, validFor, parent, now)
}

// Renew gives the CA a new end. The key, the subject's bytes, the key
// identifier, the serial number and the extensions stay, because verifiers find
// the issuer of an old leaf by any of them. An intermediate needs its parent.
func (ca *CA) Renew(validFor time.Duration, parent *CA, now time.Time) (*CA, error) {
	old := ca.Cert
	if parent == nil && !SelfSigned(old) {
		return nil, fmt.Errorf("the CA %q was issued by %q, so renewing it needs that parent's certificate and key", old.Subject, old.Issuer)
	}
	template := caTemplate()
	template.RawSubject, template.SubjectKeyId, template.SerialNumber = old.RawSubject, old.SubjectKeyId, old.SerialNumber
	template.NotBefore = old.NotBefore
	for _, extension := range old.Extensions {
		if parent == nil || !extension.Id.Equal(oidAuthorityKeyID) {
			template.ExtraExtensions = append(template.ExtraExtensions, extension)
		}
	}
	renewed, err := signCA(template, ca.Key, validFor, parent, now)
	if err != nil {
		return nil, err
	}
	renewed.Others = ca.Others
	return renewed, nil
}

func caTemplate() *x509.Certificate {
	return &x509.Certificate{
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLen:            -1,
	}
}

var errNoSigner = errors.New("the CA has no key, so it cannot sign")

func signCA(template *x509.Certificate, key crypto.Signer, validFor time.Duration, parent *CA, now time.Time) (*CA, error) {
	if key == nil {
		return nil, errNoSigner
	}
	ca := &CA{Key: key}
	var err error
	if parent == nil {
		ca.Cert, err = create(template, template, key.Public(), key, now, now.Add(validFor))
	} else if err = parent.AllowsSubCA(); err == nil {
		ca.Chain = parent.Path()
		ca.Cert, err = parent.sign(template, key.Public(), validFor, now)
	}
	if err != nil {
		return nil, err
	}
	return ca, nil
}

func (ca *CA) sign(template *x509.Certificate, pub crypto.PublicKey, validFor time.Duration, now time.Time) (*x509.Certificate, error) {
	if ca.Key == nil {
		return nil, errNoSigner
	}
	end := ca.NotAfter()
	if !end.After(now) {
		return nil, fmt.Errorf("%w: %q ended at %s; renew it with the same key", ErrExpired, ca.Cert.Subject, stamp(end))
	}
	if wanted := now.Add(validFor); wanted.Before(end) {
		end = wanted
	}
	// Strict verifiers want an authority key identifier even under a CA that
	// has none of its own. This is the one that Renew would give that CA.
	template.AuthorityKeyId = ca.Cert.SubjectKeyId
	if len(template.AuthorityKeyId) == 0 {
		template.AuthorityKeyId = keyIdentifier(ca.Cert.PublicKey)
	}
	return create(template, ca.Cert, pub, ca.Key, now, end)
}

func create(template, issuer *x509.Certificate, pub crypto.PublicKey, key crypto.Signer, now, end time.Time) (*x509.Certificate, error) {
	if !end.After(now) {
		return nil, errors.New("a certificate needs a lifetime above zero")
	}
	if start := now.Add(-Backdate); template.NotBefore.IsZero() || template.NotBefore.After(start) {
		template.NotBefore = start
	}
	template.NotAfter = end
	if len(template.SubjectKeyId) == 0 {
		template.SubjectKeyId = keyIdentifier(pub)
	}
	if IsSample(key) {
		unbound := *issuer
		unbound.PublicKey, issuer = nil, &unbound
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, pub, signer(key))
	if err != nil {
		return nil, fmt.Errorf("cannot sign the certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// keyIdentifier is method 1 of RFC 5280, section 4.2.1.2, as OpenSSL computes
// it. It is nil for a key that signing will refuse anyway.
func keyIdentifier(pub crypto.PublicKey) []byte {
	der, err := marshalPublicKey(pub)
	if err != nil {
		return nil
	}
	var info struct {
		Algorithm asn1.RawValue
		Key       asn1.BitString
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil {
		return nil
	}
	sum := sha1.Sum(info.Key.Bytes)
	return sum[:]
}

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
func (ca *CA) Top() *x509.Certificate { return ca.Path()[len(ca.Chain)] }
