// Package sign is the only signer of certificates, for the roles and for every
// module. It joins the CA directory, its revocations, its ledger and, where OpenSSL keeps
// books there too, those books.
package sign

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"

	"github.com/certwright/certwright/internal/ca/opensslca"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// An Issuer is a locked CA directory. Authority, ViewFor and Sign are safe for concurrent use.
type Issuer struct {
	*store.Store
	// Check is set in check mode, when nothing is signed or written.
	Check bool

	// mu guards the store and the books.
	mu sync.Mutex
	// books are kept true. They are also what OpenSSL has revoked, which counts even where they cannot be kept.
	books, openssl *opensslca.Database
	revoked        plan.Revoked
	barred         func() (map[string]error, error)
	authorities    func() []*store.CA
}

// Open locks a CA directory, for a module that signs from it.
func Open(path string, o store.Options) (*Issuer, error) {
	s, err := store.Open(path, o)
	if err != nil {
		return nil, err
	}
	paths, single := opensslca.PathsIn(s.Path), len(s.Layout.OwnCAs()) == 1
	books := &paths
	if !single || !paths.InUse() {
		books = nil
	}
	is, err := New(s, o.ReadOnly, books)
	if err == nil && books == nil && single && s.Has("index.txt") && s.Has("serial") {
		is.openssl, err = opensslca.Open(paths)
	}
	if err = cmp.Or(OneLedger(s), err); err != nil {
		s.Close()
		return nil, err
	}
	return is, nil
}

// OneLedger refuses a folder whose CA belongs to another CA directory, as a part of it or
// through a link. What it signed would be in a second ledger, which revoke never reads.
func OneLedger(s *store.Store) error {
	for _, row := range s.Layout.CAs {
		if dir := replace.Keeper(s.Abs(row.Key)); dir != "" && dir != disk.Real(s.Path) && s.Keys.Has(row.Key) {
			return fmt.Errorf("%s belongs to the CA directory %s, whose ledger must know all that it signs; give %[2]s as the CA's path", s.Abs(row.Key), dir)
		}
	}
	return nil
}

// New signs from a directory that is already open, and has its CAs. books may be nil.
func New(s *store.Store, check bool, books *opensslca.Paths) (*Issuer, error) {
	is := &Issuer{Store: s, Check: check}
	is.barred, is.authorities = sync.OnceValues(is.readBarred), sync.OnceValue(is.readAuthorities)
	var err error
	if is.revoked, err = s.Ledger.Revoked(); err == nil && books != nil {
		is.books, err = opensslca.Open(*books)
		is.openssl = is.books
	}
	return is, err
}

// Authority returns the named CA, able to sign. In check mode it is nil if the CA does
// not exist, since an earlier task of the same play may be about to make it.
func (is *Issuer) Authority(name string) (*store.CA, error) {
	is.mu.Lock()
	defer is.mu.Unlock()
	if ca, err := is.CAs.Get(name); ca == nil && err == nil && is.Check {
		is.Warn("there is no CA in %s yet; outside check mode it must exist before this task runs", is.Path)
		return nil, nil
	}
	return is.CAs.Signer(name)
}

// RenewCRL has the named CA sign a revocation list that its predecessor signed. With
// always, it also signs a first one, however empty.
func (is *Issuer) RenewCRL(name string, always bool) error {
	ca, err := is.Authority(name)
	if ca == nil || err != nil || ca.CRL == nil && !always {
		return err
	}
	if list, err := pki.ParseCRL(ca.CRL); err == nil && list.CheckSignatureFrom(ca.Cert) == nil {
		return nil
	}
	if err := UpdateCRL(is.Store, ca, true); err != nil && always {
		return fmt.Errorf("crl: the CA %s cannot sign a revocation list: %w", name, err)
	}
	return nil
}

// ViewFor returns what the planner needs to know of the directory for these files.
func (is *Issuer) ViewFor(w *layout.Want, have *plan.Have) (*plan.View, error) {
	view := &plan.View{CAs: map[string]*plan.Authority{}, Revoked: plan.Revoked{}}
	for it := range w.All() {
		if it.CA == "" {
			continue
		}
		ca, err := is.Authority(it.CA)
		if err != nil {
			return nil, err
		}
		if ca != nil {
			view.CAs[it.CA] = ca.Public
		}
		if cert := have.Files[it.Path].Cert(); cert != nil && is.isRevoked(it.CA, cert) {
			view.Revoked.Add(it.CA, pki.Serial(cert), "")
		}
	}
	return view, nil
}

// isRevoked also finds what the store's own set leaves out: OpenSSL's revocations, and a
// key that was revoked in another certificate, which has since ended.
func (is *Issuer) isRevoked(ca string, cert *x509.Certificate) bool {
	return is.revoked.Has(ca, cert) || is.openssl != nil && is.openssl.Revoked(cert) || errors.Is(is.Admits(cert.PublicKey), ErrRevokedKey)
}

// Commit writes the ledger and then, all or none, OpenSSL's books and the files.
func (is *Issuer) Commit(files ...disk.File) error {
	if is.books != nil {
		is.Files.Add(is.books.Flush()...)
	}
	is.Files.Add(files...)
	return is.Store.Commit()
}
