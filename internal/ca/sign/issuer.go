// Package sign is the only signer of leaf certificates, for the roles and for every
// module. It joins the CA directory, its revocations, its ledger and, where OpenSSL keeps
// books there too, those books.
//
// It never makes or changes a CA.
package sign

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"sync"

	"github.com/certwright/certwright/internal/ca/opensslca"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// An Issuer is a locked CA directory. Authority, Judge and Sign are safe for concurrent use.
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
	var is *Issuer
	if err = OneLedger(s); err == nil {
		is, err = New(s, o.ReadOnly, Books(s))
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	if is.books == nil && len(s.Layout.CAs) == 1 && s.Has("index.txt") && s.Has("serial") {
		if is.openssl, err = opensslca.Open(opensslca.PathsIn(s.Path)); err != nil {
			s.Close()
			return nil, err
		}
	}
	return is, nil
}

// OneLedger refuses a folder whose CA belongs to another CA directory, as a part of it or
// through a link. What it signed would be in a second ledger, which revoke never reads.
func OneLedger(s *store.Store) error {
	for _, row := range s.Layout.CAs {
		if dir := replace.Keeper(s.Abs(row.Key)); dir != "" && dir != disk.Real(s.Path) && s.Has(row.Key) {
			return fmt.Errorf("%s belongs to the CA directory %s, whose ledger must know all that it signs; give %[2]s as the CA's path", s.Abs(row.Key), dir)
		}
	}
	return nil
}

// Books returns OpenSSL's books if the directory is also an "openssl ca" directory, and else nil.
func Books(s *store.Store) *opensslca.Paths {
	if paths := opensslca.PathsIn(s.Path); len(s.Layout.CAs) == 1 && paths.InUse() {
		return &paths
	}
	return nil
}

// New signs from a directory that is already open, and has its CAs. books may be nil.
func New(s *store.Store, check bool, books *opensslca.Paths) (*Issuer, error) {
	is := &Issuer{Store: s, Check: check}
	is.barred, is.authorities = sync.OnceValues(is.readBarred), sync.OnceValue(is.readAuthorities)
	var err error
	if is.revoked, err = s.Revocations.Set(); err == nil && books != nil {
		is.books, err = opensslca.Open(*books)
		is.openssl = is.books
	}
	return is, err
}

// EtcdCA names the CA that signs one of etcd's profiles.
func (is *Issuer) EtcdCA(profile string) string {
	if profile == "peer" {
		return is.Layout.Signs.EtcdPeer
	}
	return is.Layout.Signs.EtcdServer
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

// Judge says whether a certificate must be issued. ca is from Authority.
func (is *Issuer) Judge(ca *store.CA, want *layout.Cert, cert, key *plan.File, force bool) plan.Verdict {
	leaf := plan.Leaf{Want: want, Cert: cert, Key: key, Revoked: is.revoked, Now: is.Now, Force: force}
	if ca != nil {
		leaf.CA, leaf.CAName = ca.Public, ca.Name
		if old := cert.Cert(); old != nil && is.revokedElsewhere(old) {
			leaf.Revoked = plan.Revoked{}
			leaf.Revoked.Add(ca.Name, pki.Serial(old), "")
		}
	}
	return leaf.Check()
}

// revokedElsewhere finds what the store's own set leaves out: OpenSSL's revocations, and a
// key that was revoked in another certificate, which has since ended.
func (is *Issuer) revokedElsewhere(cert *x509.Certificate) bool {
	return is.openssl != nil && is.openssl.Revoked(cert) || errors.Is(is.Admits(cert.PublicKey), ErrRevokedKey)
}

// Commit writes the ledger and then, all or none, OpenSSL's books and the files.
func (is *Issuer) Commit(files ...disk.File) error {
	if is.books != nil {
		for _, f := range is.books.Flush() {
			is.Files.Add(disk.File{Path: f.Path, Data: f.Data, Mode: 0o644, Owner: disk.Keep(f.Path)})
		}
	}
	for _, f := range files {
		is.Files.Add(f)
	}
	return is.Store.Commit()
}

// Terms are the options that every issuing module has.
type Terms struct {
	KeyType     string `json:"key_type" choices:"ecdsa-p256,ecdsa-p384,rsa-2048,rsa-3072,rsa-4096,ed25519" doc:"The type of the keys. Unset, a new key follows the CA directory's layout and an existing one is kept."`
	ValidFor    string `json:"valid_for" doc:"How long a new certificate lasts, such as C(1y), C(90d) or C(12h). A bare number is days. Unset, the layout's, which is mostly a year. It never outlasts its CA. When this is set, a certificate with more than twice as long left is reissued."`
	RenewBefore string `json:"renew_before" doc:"Reissue a certificate that has this long left. Unset, a third of the lifetime."`
	Force       *bool  `json:"force" doc:"Reissue with a new key even if nothing is wrong."`
}

// Or fills in what t leaves unset.
func (t Terms) Or(d Terms) Terms {
	return Terms{cmp.Or(t.KeyType, d.KeyType), cmp.Or(t.ValidFor, d.ValidFor), cmp.Or(t.RenewBefore, d.RenewBefore), cmp.Or(t.Force, d.Force)}
}

// Forced reports whether the option force is set.
func (t Terms) Forced() bool { return t.Force != nil && *t.Force }

// Cert returns a certificate on these terms, for the caller to add a subject and names.
func (t Terms) Cert(l *layout.Layout) (layout.Cert, error) {
	c := layout.Cert{DefaultKeyType: l.KeyType}
	var err error
	if c.KeyType, err = pki.ParseKeyType(t.KeyType); err == nil {
		err = l.CheckKeyType(c.KeyType)
	}
	if err != nil {
		return c, fmt.Errorf("key_type: %w", err)
	}
	if c.ValidFor, err = pki.ParseDuration(t.ValidFor); err != nil {
		return c, fmt.Errorf("valid_for: %w", err)
	}
	if c.RenewBefore, err = pki.ParseDuration(t.RenewBefore); err != nil {
		return c, fmt.Errorf("renew_before: %w", err)
	}
	c.ValidFor, c.ValidForStated = cmp.Or(c.ValidFor, l.ValidFor), c.ValidFor != 0
	return c, nil
}

// Written describes the writing of a file, which may or may not have existed.
func Written(path string, existed bool, reason change.Reason, before, after string) change.Change {
	c := change.Change{Path: path, Action: change.Create, Reason: reason, Before: before, After: after}
	if existed {
		c.Action = change.Replace
	}
	return c
}
