package store

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// A CA is one of the directory's authorities. Its Key is nil only if it was declared lost.
// It is a keys.Key, except that a store which is Public has keys.Unread for one in a file.
type CA struct {
	*pki.CA
	Name string
	Row  *layout.CA
	// Public is what plans are made against.
	Public *plan.Authority
	// CRL is its revocation list, if it has one.
	CRL []byte
}

// CAs are the CAs that sign, by their names in the layout.
type CAs struct {
	s      *Store
	cached map[string]*CA
}

const wayBack = "restore it from a backup (certwright restore), or move the directory away and take the CA back from the hosts with pki_adopt: true. No new CA is made in its place"

// Get returns the named CA, or nil if the directory has never had it. A CA that is
// damaged, or half there, is an error that names the file.
func (c CAs) Get(name string) (*CA, error) {
	if ca, ok := c.cached[name]; ok {
		return ca, nil
	}
	s, row := c.s, c.s.Layout.CA(name)
	if row == nil {
		return nil, fmt.Errorf("the CA directory %s has the layout %s, which has no CA for this; give the directory of the cluster that is meant", s.Path, s.Layout.Name)
	}
	if !s.Has(row.Cert) && !s.Keys.Has(row.Key) && !slices.Contains(s.State.Made, row.Cert) {
		return nil, nil
	}
	keyFile, lost := row.Key, slices.Contains(s.State.Keyless, name)
	if lost || (s.options.Public && !s.Keys.recorded(row.Key)) {
		keyFile = ""
	}
	loaded, err := c.load(row.Cert, keyFile)
	if err != nil {
		return nil, err
	}
	if loaded.Key == nil && !lost {
		loaded.Key = keys.Unread(loaded.Cert.PublicKey)
	}
	return c.cache(row, loaded)
}

// All returns the CAs that the directory has and can read, with the fault of the first that it cannot.
func (c CAs) All() (all []*CA, fault error) {
	for _, row := range c.s.Layout.CAs {
		ca, err := c.Get(row.Name)
		if fault = cmp.Or(fault, err); ca != nil {
			all = append(all, ca)
		}
	}
	return all, fault
}

func (c CAs) cache(row *layout.CA, loaded *pki.CA) (*CA, error) {
	s := c.s
	public := &plan.Authority{Chain: loaded.Path(), Others: loaded.Others, Keyless: slices.Contains(s.State.Keyless, row.Name)}
	public.KeyAt = keys.Elsewhere(loaded.Key)
	if also := Beside(row.Cert); s.Has(also) {
		other, err := c.load(also, "")
		if err != nil {
			return nil, err
		}
		public.Also = append(plan.Certs{other.Cert}, other.Others...)
		public.Cross = s.Rotation.cross(row, loaded.Cert)
	}
	for _, data := range s.retired(row.Cert) {
		certs, _ := pki.ParseCerts(data) // A damaged file was never on a host.
		public.Retired = append(public.Retired, certs...)
	}
	ca := &CA{CA: loaded, Name: row.Name, Row: row, Public: public}
	// A list that is absent or damaged is signed again.
	if crl, err := s.read(layout.CRLPath(row.Cert), cadir.MaxListSize); err == nil {
		if _, err := pki.ParseCRL(crl); err == nil {
			ca.CRL, public.CRLSum = crl, pki.Sum(crl)
		}
	}
	if s.Layout.KeepsWhole(row.Name) {
		// The join token is a hash of this file, so one that k3s can read stays byte for byte.
		public.File = pki.EncodeCerts(slices.Concat(public.Chain, public.Others)...)
		if raw, err := s.Read(row.Cert); err == nil && pki.Plain(raw) && !pki.HasKeyBlock(raw) {
			if certs, _ := pki.ParseCerts(raw); len(certs) > 0 && certs[0].Equal(loaded.Cert) {
				public.File = raw
			}
		}
	}
	c.cached[row.Name] = ca
	return ca, nil
}

// load reads a CA from two of the directory's files, or without its key if keyFile is "".
func (c CAs) load(certFile, keyFile string) (*pki.CA, error) {
	s := c.s
	damaged := func(rel string, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("%s is missing, but the CA has existed; %s", s.Abs(rel), wayBack)
		case errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("%w; run as the user who owns the CA directory, or as root (become)", err)
		case errors.Is(err, pki.ErrPassphraseNeeded), errors.Is(err, pki.ErrWrongPassphrase):
			return fmt.Errorf("cannot open %s: %w; give the right one as pki_ca_passphrase", s.Abs(rel), err)
		}
		return fmt.Errorf("cannot use %s: %w; %s", s.Abs(rel), err, wayBack)
	}
	data, err := s.Read(certFile)
	if err != nil {
		return nil, damaged(certFile, err)
	}
	certs, err := pki.ParseCerts(data)
	if err != nil {
		return nil, damaged(certFile, err)
	}
	var key crypto.Signer
	if keyFile != "" {
		if !s.Keys.Has(keyFile) && pki.HasKeyBlock(data) {
			keyFile = certFile
		}
		if keyFile, key, err = s.Keys.open(keyFile); err != nil {
			return nil, damaged(keyFile, err)
		}
	}
	ca, err := pki.LoadCA(certs, key)
	if errors.Is(err, pki.ErrKeyMismatch) {
		return nil, fmt.Errorf("%s does not match %s; %s", s.Abs(keyFile), s.Abs(certFile), wayBack)
	}
	if err != nil {
		return nil, damaged(certFile, err)
	}
	return ca, nil
}

// Verify reports whether the directory has the named CA, and checks all of it that can be checked without a passphrase.
func (c CAs) Verify(name string) (bool, error) {
	ca, err := c.Get(name)
	if ca == nil || ca.Key == nil {
		return ca != nil, err
	}
	if _, err = c.load(ca.Row.Cert, ca.Row.Key); errors.Is(err, pki.ErrPassphraseNeeded) {
		err = nil
	}
	return true, err
}

// Signer returns the named CA if it can sign now, and otherwise says what to do.
func (c CAs) Signer(name string) (*CA, error) {
	ca, err := c.Get(name)
	row := c.s.Layout.CA(name)
	switch {
	case err != nil:
		return nil, err
	case ca == nil:
		return nil, fmt.Errorf("there is no CA in %s: %s and %s are missing; correct the path, or make the CA with cluster_ca", c.s.Path, row.Cert, row.Key)
	case ca.Key == nil:
		return nil, fmt.Errorf("the key of %s was declared lost, so it cannot sign; replace the CA with the rotate_ca playbook", c.s.Abs(row.Cert))
	}
	return ca, c.CheckDates(ca)
}

// CheckDates says what to do about a CA that is not valid now.
func (c CAs) CheckDates(ca *CA) error {
	s := c.s
	path := s.Abs(ca.Row.Cert)
	if end := ca.NotAfter(); s.Now.After(end) {
		return fmt.Errorf("the CA %s expired on %s; renew it with the same key, which keeps its certificates valid: set pki_renew_ca: true",
			path, end.UTC().Format(time.RFC3339))
	}
	if s.Now.Before(ca.Cert.NotBefore) {
		return fmt.Errorf("the CA %s is not valid until %s, and this host's clock says %s; correct the clock",
			path, ca.Cert.NotBefore.UTC().Format(time.RFC3339), s.Now.UTC().Format(time.RFC3339))
	}
	return nil
}

// Put sets a CA, whose key is a keys.Key or lost. Where its certificates come from a file, certFile
// is the content, which is stored as it is.
func (c CAs) Put(name string, ca *pki.CA, certFile []byte, reason change.Reason) error {
	s, row, old := c.s, c.s.Layout.CA(name), c.cached[name]
	if certFile == nil || pki.HasKeyBlock(certFile) {
		certFile = pki.EncodeCerts(slices.Concat(ca.Path(), ca.Others)...)
	}
	diff := change.Change{Reason: reason, After: pki.Describe(ca.Cert)}
	if old != nil {
		diff.Before = pki.Describe(old.Cert)
	}
	if now, _ := s.Read(row.Cert); !bytes.Equal(now, certFile) {
		if err := s.Put(row.Cert, certFile, 0o644, diff); err != nil {
			return err
		}
	}
	s.made(row.Cert)
	s.State.Keyless = slices.DeleteFunc(s.State.Keyless, func(n string) bool { return n == name })
	var err error
	switch {
	case ca.Key == nil:
		s.State.Keyless = append(s.State.Keyless, name)
		err = s.Keys.retire(row.Key, row.Key)
	case old == nil || old.Key == nil || !pki.SameKey(old.Key.Public(), ca.Key.Public()) || old.Public.KeyAt != keys.Elsewhere(ca.Key) || !s.Keys.Has(row.Key):
		s.made(row.Key)
		err = s.Keys.Put(row.Key, ca.Key, reason)
	}
	if err == nil {
		_, err = c.cache(row, ca)
	}
	return err
}

// Upgrade takes a CA from the files that old releases of the distribution had it in. It returns nil if there are none.
func (c CAs) Upgrade(name string) (*CA, error) {
	former := c.s.Layout.CA(name).Former
	cert, key := former+".crt", former+".key"
	if former == "" || (!c.s.Has(cert) && !c.s.Has(key)) {
		return nil, nil
	}
	ca, err := c.load(cert, key)
	if err == nil {
		certFile, _ := c.s.Read(cert) // load has read it.
		err = c.Put(name, ca, certFile, change.Missing)
	}
	return c.cached[name], err
}

// PutCRL sets the CA's revocation list.
func (c CAs) PutCRL(ca *CA, crl []byte, reason change.Reason) {
	ca.CRL, ca.Public.CRLSum = crl, pki.Sum(crl)
	c.s.Update(layout.CRLPath(ca.Row.Cert), crl, 0o644, change.Change{Reason: reason})
}

// Describe returns the ledger entry for a certificate of this CA. It is safe for concurrent use.
func (ca *CA) Describe(event cadir.Event, cert *x509.Certificate, host, file string) cadir.Entry {
	return cadir.Entry{
		Event: event, CA: ca.Name, Issuer: pki.Sum(ca.Cert.RawSubjectPublicKeyInfo), Serial: pki.Serial(cert), Key: pki.KeyID(cert.PublicKey),
		Subject: cert.Subject.String(), Names: pki.NamesOf(cert), NotAfter: cert.NotAfter.UTC(), Host: host, File: file,
	}
}

// Found returns the entry for a certificate that another tool made under this CA, or under one that is trusted beside it.
func (ca *CA) Found(cert *x509.Certificate, host, file string) cadir.Entry {
	e := ca.Describe(cadir.Seen, cert, host, file)
	for _, issuer := range ca.Public.Trusted()[1:] {
		if pki.IssuedBy(cert, issuer) {
			e.Issuer = pki.KeyID(issuer.PublicKey)
		}
	}
	return e
}
