package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/shown"
)

// ParseCerts reads every certificate of a PEM, DER or PKCS#7 file, in order. There is
// at least one. Keys and text between the blocks are passed over; a damaged
// block is an error.
func ParseCerts(data []byte) ([]*x509.Certificate, error) {
	return parseAll(data, errors.New("it holds no certificate"), func(block *pem.Block) ([]*x509.Certificate, error) {
		if !holdsCert(block) {
			return nil, nil
		}
		der, wrapped := unwrapPKCS7(block.Bytes)
		if block.Type == "TRUSTED CERTIFICATE" {
			// OpenSSL appends its trust settings to the certificate.
			if rest, err := asn1.Unmarshal(der, new(asn1.RawValue)); err == nil {
				der = der[:len(der)-len(rest)]
			}
		}
		certs, err := x509.ParseCertificates(der)
		if err != nil {
			return nil, fmt.Errorf("it holds a damaged certificate: %w", err)
		}
		if wrapped {
			// A bundle is a set, and a file of certificates starts with the lowest.
			slices.SortStableFunc(certs, func(a, b *x509.Certificate) int { return height(a) - height(b) })
		}
		return certs, nil
	})
}

// height orders leaves before intermediates, and those before roots.
func height(cert *x509.Certificate) int {
	switch {
	case bytes.Equal(cert.RawIssuer, cert.RawSubject):
		return 2
	case cert.IsCA:
		return 1
	}
	return 0
}

func holdsCert(block *pem.Block) bool {
	return block.Type == typeDER || block.Type == "PKCS7" || block.Type == "CMS" || block.Type == "PKCS #7 SIGNED DATA" || strings.HasSuffix(block.Type, "CERTIFICATE")
}

// EncodeCerts writes certificates as PEM.
func EncodeCerts(certs ...*x509.Certificate) []byte {
	var out []byte
	for _, cert := range certs {
		out = append(out, encodeBlock("CERTIFICATE", cert.Raw)...)
	}
	return out
}

// Pool returns the certificates as a verifier takes them.
func Pool(certs ...*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certs {
		pool.AddCert(cert)
	}
	return pool
}

// Fingerprint is the SHA-256 of the certificate in lower-case hex.
func Fingerprint(cert *x509.Certificate) string { return Sum(cert.Raw) }

// Serial is the certificate's serial number in lower-case hex, without leading zeros.
func Serial(cert *x509.Certificate) string { return cert.SerialNumber.Text(16) }

// IssuedBy reports whether cert names issuer and bears its signature. It
// looks at no date, so it also answers for a cluster that has expired.
func IssuedBy(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject) &&
		issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
}

// SelfSigned reports whether cert is its own issuer.
func SelfSigned(cert *x509.Certificate) bool { return IssuedBy(cert, cert) }

// Usage is the set of TLS roles that a certificate may play.
type Usage uint8

// The roles.
const (
	ServerAuth Usage = 1 << iota
	ClientAuth
)

// UsageOf returns the roles that cert allows. One that lists no extended key
// usage allows both.
func UsageOf(cert *x509.Certificate) Usage {
	if len(cert.ExtKeyUsage)+len(cert.UnknownExtKeyUsage) == 0 {
		return ServerAuth | ClientAuth
	}
	var usage Usage
	for _, eku := range cert.ExtKeyUsage {
		if eku == x509.ExtKeyUsageServerAuth || eku == x509.ExtKeyUsageAny {
			usage |= ServerAuth
		}
		if eku == x509.ExtKeyUsageClientAuth || eku == x509.ExtKeyUsageAny {
			usage |= ClientAuth
		}
	}
	return usage
}

func (u Usage) String() string {
	return [...]string{"none", "server", "client", "server, client"}[u&(ServerAuth|ClientAuth)]
}

func (u Usage) extended() []x509.ExtKeyUsage {
	var ekus []x509.ExtKeyUsage
	if u&ServerAuth != 0 {
		ekus = append(ekus, x509.ExtKeyUsageServerAuth)
	}
	if u&ClientAuth != 0 {
		ekus = append(ekus, x509.ExtKeyUsageClientAuth)
	}
	return ekus
}

// Describe lists what matters about a certificate, a line each, for diff mode.
// A nil certificate has no lines.
func Describe(cert *x509.Certificate) string {
	if cert == nil {
		return ""
	}
	usage := UsageOf(cert).String()
	if cert.IsCA {
		usage = "CA"
	}
	return fmt.Sprintf("subject: %s\nissuer: %s\nnames: %s\nusage: %s\nkey type: %s\nnot before: %s\nnot after: %s\n",
		shown.Line(cert.Subject.String()), shown.Line(cert.Issuer.String()), shown.Line(strings.Join(NamesOf(cert), ", ")), usage, TypeOf(cert.PublicKey),
		stamp(cert.NotBefore), stamp(cert.NotAfter))
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
