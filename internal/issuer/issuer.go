// Package issuer signs certificates for the modules that work without an inventory:
// etcd_cert, kubeconfig and OpenShift's roles. It joins the CA directory, its
// revocations and, where OpenSSL keeps books there too, those books.
//
// It never makes or changes a CA.
package issuer

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"fmt"
	"sync"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/opensslca"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/store"
)

// An Issuer is a locked CA directory. Judge and Sign are safe for concurrent use.
type Issuer struct {
	*store.Store
	// Check is set in check mode, when nothing is signed or written.
	Check bool

	mu      sync.Mutex
	revoked plan.Revoked
	books   *opensslca.Database
}

// Open locks a CA directory. If it is also an "openssl ca" directory, that stays true.
func Open(path string, o store.Options) (*Issuer, error) {
	s, err := store.Open(path, o)
	if err != nil {
		return nil, err
	}
	var books *opensslca.Paths
	if paths := opensslca.PathsIn(s.Path); len(s.Layout.CAs) == 1 && paths.InUse() {
		books = &paths
	}
	is, err := New(s, o.ReadOnly, books)
	if err != nil {
		s.Close()
	}
	return is, err
}

// New signs from a directory that is already open. books may be nil.
func New(s *store.Store, check bool, books *opensslca.Paths) (*Issuer, error) {
	is := &Issuer{Store: s, Check: check}
	var err error
	if is.revoked, err = s.Revoked(); err == nil && books != nil {
		is.books, err = opensslca.Open(*books)
	}
	return is, err
}

// Authority returns the named CA, able to sign. In check mode it is nil if the CA does
// not exist, since an earlier task of the same play may be about to make it.
func (is *Issuer) Authority(name string) (*store.CA, error) {
	if ca, err := is.CA(name); ca == nil && err == nil && is.Check {
		is.Warn("there is no CA in %s yet; outside check mode it must exist before this task runs", is.Path)
		return nil, nil
	}
	return is.Signer(name)
}

// Judge says whether a certificate must be issued. ca is from Authority.
func (is *Issuer) Judge(ca *store.CA, want *layout.Cert, cert, key *plan.File, force bool) plan.Verdict {
	leaf := plan.Leaf{Want: want, Cert: cert, Key: key, Revoked: is.revoked, Now: is.Now, Force: force}
	if ca != nil {
		leaf.CA, leaf.CAName = ca.Public, ca.Name
		if old := cert.Cert(); old != nil && is.books != nil && is.books.Revoked(old) {
			leaf.Revoked = plan.Revoked{}
			leaf.Revoked.Add(ca.Name, pki.Serial(old), "")
		}
	}
	return leaf.Check()
}

// Sign issues a certificate and notes it for the next Commit. The ledger says that it
// is for that host and file.
func (is *Issuer) Sign(ca *store.CA, p pki.Profile, pub crypto.PublicKey, host, file string) (*x509.Certificate, error) {
	if is.books != nil {
		is.mu.Lock()
		p.Serial = is.books.NextSerial()
		is.mu.Unlock()
	}
	cert, err := ca.Issue(p, pub, is.Now)
	if err != nil {
		return nil, err
	}
	entry := ca.Describe(store.Issued, cert, host, file)
	is.mu.Lock()
	defer is.mu.Unlock()
	if is.Record(entry); is.books != nil {
		is.books.Record(cert)
	}
	return cert, nil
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
	ValidFor    string `json:"valid_for" doc:"How long a new certificate lasts, such as C(1y), C(90d) or C(12h). A bare number is days. Unset, the layout's, which is mostly a year. It never outlasts its CA."`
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
	c.ValidFor = cmp.Or(c.ValidFor, l.ValidFor)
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
