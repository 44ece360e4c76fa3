package sign

import (
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
)

// ErrRevokedKey is the refusal to certify a key whose certificate was revoked.
var ErrRevokedKey = errors.New("that key was revoked")

// Admits says why a key may not be certified. A revocation counts for good, since whoever
// stole a key still has it after its certificate has ended.
func (is *Issuer) Admits(pub crypto.PublicKey) error {
	barred, err := is.barred()
	if err != nil {
		return err
	}
	if kind := pki.TypeOf(pub); kind.Weak() {
		return fmt.Errorf("its %s key is too weak", kind)
	}
	return barred[pki.KeyID(pub)]
}

// AdmitsRequest is Admits for the key of a certificate request that a user gave.
func (is *Issuer) AdmitsRequest(pub crypto.PublicKey) error {
	if err := is.Admits(pub); err != nil {
		return fmt.Errorf("cannot use csr: %w; make a new key, and a request for that", err)
	}
	return nil
}

// readBarred returns, by its ID, the reason against each key that is never certified.
func (is *Issuer) readBarred() (map[string]error, error) {
	cas := is.authorities() // It takes the lock itself.
	is.mu.Lock()
	defer is.mu.Unlock()
	revoked, err := is.Ledger.Revocations()
	barred := map[string]error{}
	for _, e := range revoked {
		barred[e.Key] = ErrRevokedKey
	}
	if is.openssl != nil {
		for _, id := range is.openssl.RevokedKeys() {
			barred[id] = ErrRevokedKey
		}
	}
	ofCA := errors.New("that key is a CA's")
	for _, ca := range cas {
		for _, id := range known(ca).KeyIDs() {
			barred[id] = ofCA
		}
	}
	return barred, err
}

// Sign issues a certificate and notes it for the next Commit. The ledger says that it
// is for that host and file.
func (is *Issuer) Sign(ca *store.CA, p pki.Profile, pub crypto.PublicKey, host, file string) (*x509.Certificate, error) {
	return is.sign(ca, p, pub, cadir.Entry{Host: host, File: file})
}

func (is *Issuer) sign(ca *store.CA, p pki.Profile, pub crypto.PublicKey, holder cadir.Entry) (*x509.Certificate, error) {
	if err := is.Admits(pub); err != nil {
		return nil, err
	}
	booked := is.books != nil && !is.Layout.IsDeclared(ca.Name)
	if booked {
		is.mu.Lock()
		p.Serial = is.books.NextSerial()
		is.mu.Unlock()
	}
	cert, err := ca.Issue(p, pub, is.Now)
	if err != nil {
		return nil, err
	}
	entry := ca.Describe(cadir.Issued, cert, holder.Host, holder.File)
	entry.User = holder.User
	is.mu.Lock()
	defer is.mu.Unlock()
	if is.Ledger.Record(entry); booked {
		is.books.Record(cert)
	}
	return cert, nil
}
