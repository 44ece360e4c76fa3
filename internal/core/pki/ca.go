package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ErrKeyMismatch says that a CA's key belongs to none of its certificates.
var ErrKeyMismatch = errors.New("the key does not match the certificate")

// maxCACerts bounds the signature checks that sorting a CA file costs.
const maxCACerts = 256

// CA is a certificate authority with whatever else its file holds. Its methods
// change nothing and are safe for concurrent use.
type CA struct {
	Cert   *x509.Certificate
	Chain  []*x509.Certificate // Cert's issuers upwards as far as known, the root included
	Others []*x509.Certificate // unrelated certificates of the same file
	Key    crypto.Signer       // nil if there is none
}

// LoadCA sorts the certificates of a CA file, which may come in any order. The
// signer is the one that matches key, and of several the one that ends last.
// Without a key it is the first that issued no other.
func LoadCA(certs []*x509.Certificate, key crypto.Signer) (*CA, error) {
	if len(certs) == 0 || len(certs) > maxCACerts {
		return nil, fmt.Errorf("it holds %d certificates, and a CA file must hold from 1 to %d", len(certs), maxCACerts)
	}
	var pub crypto.PublicKey
	if key != nil {
		pub = key.Public()
	} else {
		pub = lowest(certs).PublicKey
	}
	ca := &CA{Key: key, Cert: latest(certs, func(c *x509.Certificate) bool { return SameKey(pub, c.PublicKey) })}
	if ca.Cert == nil {
		return nil, ErrKeyMismatch
	}
	if !CanSign(ca.Cert) {
		return nil, fmt.Errorf("the certificate %q is not a CA: it may not sign certificates", ca.Cert.Subject)
	}
	used := func(c *x509.Certificate) bool { return slices.ContainsFunc(ca.Path(), c.Equal) }
	for top := ca.Cert; !SelfSigned(top); {
		issuer := latest(certs, func(c *x509.Certificate) bool { return !used(c) && IssuedBy(top, c) })
		if issuer == nil {
			break
		}
		ca.Chain, top = append(ca.Chain, issuer), issuer
	}
	for _, cert := range certs {
		if !used(cert) && !slices.ContainsFunc(ca.Others, cert.Equal) {
			ca.Others = append(ca.Others, cert)
		}
	}
	return ca, nil
}

func lowest(certs []*x509.Certificate) *x509.Certificate {
	for _, cert := range certs {
		issued := func(c *x509.Certificate) bool {
			return CanSign(c) && !bytes.Equal(c.RawSubjectPublicKeyInfo, cert.RawSubjectPublicKeyInfo) && IssuedBy(c, cert)
		}
		if CanSign(cert) && !slices.ContainsFunc(certs, issued) {
			return cert
		}
	}
	return certs[0]
}

func latest(certs []*x509.Certificate, fits func(*x509.Certificate) bool) *x509.Certificate {
	var best *x509.Certificate
	for _, cert := range certs {
		if fits(cert) && (best == nil || cert.NotAfter.After(best.NotAfter)) {
			best = cert
		}
	}
	return best
}

// CanSign follows Go's and OpenSSL's verifiers, which both take a version 1
// root although it cannot say that it is a CA.
func CanSign(cert *x509.Certificate) bool {
	if cert.Version < 3 {
		return SelfSigned(cert)
	}
	return cert.IsCA && (cert.KeyUsage == 0 || cert.KeyUsage&x509.KeyUsageCertSign != 0)
}

// Path is Cert followed by Chain.
func (ca *CA) Path() []*x509.Certificate {
	return append([]*x509.Certificate{ca.Cert}, ca.Chain...)
}

// NotAfter is the earliest end in the chain, past which no leaf verifies.
func (ca *CA) NotAfter() time.Time {
	return slices.MinFunc(ca.Path(), func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
}

// Intermediates returns what a leaf's file must carry after the leaf: Cert and
// Chain without a self-signed root.
func (ca *CA) Intermediates() []*x509.Certificate {
	// Names tell a root well enough here, and a batch calls this for every leaf.
	path := ca.Path()
	if top := path[len(path)-1]; bytes.Equal(top.RawIssuer, top.RawSubject) {
		return path[:len(path)-1]
	}
	return path
}
