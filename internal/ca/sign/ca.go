package sign

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// A Parent signs the certificates of CAs. The zero Parent has each CA sign its own.
type Parent struct {
	CA *pki.CA
	// engine is set in place of CA for a parent that takes requests.
	engine *engine
}

// NewCA returns a CA with this name and key.
func (p Parent) NewCA(name pkix.Name, key crypto.Signer, validFor time.Duration, now time.Time) (*pki.CA, error) {
	if p.engine != nil {
		return p.engine.certify(name, key, nil, validFor, now)
	}
	return pki.NewNamedCA(name, key, validFor, p.CA, now)
}

// Renew returns the CA with a new end.
func (p Parent) Renew(ca *pki.CA, validFor time.Duration, now time.Time) (*pki.CA, error) {
	if p.engine == nil {
		return ca.Renew(validFor, p.CA, now)
	}
	renewed, err := p.engine.certify(ca.Cert.Subject, ca.Key, ca.Cert, validFor, now)
	if err == nil {
		renewed.Others = ca.Others
	}
	return renewed, err
}

// Cross returns the cross-certificate by which a CA vouches for its successor. It is nil if the CA
// can never sign one: its key is lost, it has expired, or it may have no CA below it.
func Cross(old *pki.CA, next *x509.Certificate, now time.Time) (*x509.Certificate, error) {
	if old.Key == nil || !now.Before(old.NotAfter()) || !now.Before(next.NotAfter) || old.AllowsSubCA() != nil {
		return nil, nil
	}
	return old.CrossSign(next, now)
}

// OwnRootSuffix ends the name of a root that was made to sign one CA and whose key was not kept.
const OwnRootSuffix = " root"

// Rooted puts a self-signed CA under a root of its own. k3s wants a chain from the new CA to
// the old one, and only a certificate above the new CA can be cross-signed for that.
func Rooted(ca *pki.CA, now time.Time) (*pki.CA, error) {
	if !pki.SelfSigned(ca.Cert) {
		return ca, nil
	}
	key, err := pki.GenerateKey(pki.TypeOf(ca.Cert.PublicKey))
	if err != nil {
		return nil, err
	}
	name, validFor := ca.Cert.Subject.CommonName, ca.NotAfter().Sub(now)
	root, err := pki.NewCA(name+OwnRootSuffix, key, validFor, nil, now)
	if err != nil {
		return nil, err
	}
	return pki.NewCA(name, ca.Key, validFor, root, now)
}

// HasOwnRoot reports whether the CA is from Rooted.
func HasOwnRoot(ca *pki.CA) bool {
	return ca.Top().Subject.CommonName == ca.Cert.Subject.CommonName+OwnRootSuffix
}

// Accept returns the CA that a parent's answers hold for this key, or nil if they hold none. With old, it must be a renewal of that.
func Accept(answers plan.Certs, key crypto.Signer, old *x509.Certificate, now time.Time) (*pki.CA, error) {
	if !slices.Contains(answers.KeyIDs(), pki.KeyID(key.Public())) {
		return nil, nil
	}
	const again = "have the root sign the request again, with its extensions (CA:TRUE, keyCertSign)"
	ca, err := pki.LoadCA(answers, key)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, again)
	}
	if old != nil && (!bytes.Equal(ca.Cert.RawSubject, old.RawSubject) || (len(old.SubjectKeyId) > 0 && !bytes.Equal(ca.Cert.SubjectKeyId, old.SubjectKeyId))) {
		return nil, errors.New("the root changed its subject or its key identifier, so what it has issued would no longer verify; have the request signed as it is")
	}
	// The rest are the other CAs' answers, which this one must not come to trust.
	ca.Others = nil
	top := ca.Top()
	if !pki.SelfSigned(top) {
		return nil, fmt.Errorf("its chain ends before a root; add the certificate of %q to the signed certificates or, under Vault's PKI engine, give it as pki_parent_cert", top.Issuer)
	}
	if pki.IsSample(key) {
		return ca, nil
	}
	options := x509.VerifyOptions{Roots: pki.Pool(top), Intermediates: pki.Pool(ca.Path()...), CurrentTime: now}
	// Path lengths and usages bind only what a CA signs, so it takes a leaf to try them.
	const both = pki.ServerAuth | pki.ClientAuth
	trial, err := pki.GenerateKey(pki.ECDSAP256)
	if err != nil {
		return nil, err
	}
	leaf, err := ca.Issue(pki.Profile{CommonName: "trial", Usage: both, ValidFor: time.Minute}, trial.Public(), now)
	if err != nil && keys.Elsewhere(key) != "" {
		return nil, err
	}
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if options.KeyUsages = []x509.ExtKeyUsage{usage}; err == nil {
			_, err = leaf.Verify(options)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("certificates from %q would not verify for servers and clients (%w); %s", ca.Cert.Subject, err, again)
	}
	return ca, nil
}
