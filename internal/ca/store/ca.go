package store

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// A CA is one of the directory's authorities. Its Key is nil if the store is Public or the key was lost.
type CA struct {
	*pki.CA
	Name string
	// Public is what plans are made against.
	Public *plan.Authority
	// CRL is its revocation list, if it has one.
	CRL []byte
}

const wayBack = "restore it from a backup (certwright restore), or move the directory away and take the CA back from the hosts with pki_adopt: true. No new CA is made in its place"

// CA returns the named CA, or nil if the directory has never had it. A CA that is
// damaged, or half there, is an error that names the file.
func (s *Store) CA(name string) (*CA, error) {
	if ca, ok := s.cas[name]; ok {
		return ca, nil
	}
	row := s.Layout.CA(name)
	if !s.Has(row.Cert) && !s.Has(row.Key) && !slices.Contains(s.State.Made, row.Cert) {
		return nil, nil
	}
	loaded, err := s.LoadCA(row.Cert, row.Key, !s.options.Public && !slices.Contains(s.State.Keyless, name))
	if err != nil {
		return nil, err
	}
	return s.cache(row, loaded)
}

func (s *Store) cache(row *layout.CA, loaded *pki.CA) (*CA, error) {
	public := &plan.Authority{Chain: append(plan.Certs{loaded.Cert}, loaded.Chain...), Others: loaded.Others, Keyless: slices.Contains(s.State.Keyless, row.Name)}
	if also := filepath.Join(cadir.RotationDir, row.Cert); s.Has(also) {
		other, err := s.LoadCA(also, "", false)
		if err != nil {
			return nil, err
		}
		public.Also = append(plan.Certs{other.Cert}, other.Others...)
		public.Bridge = s.bridge(row, loaded.Cert)
	}
	for _, data := range s.retired(row.Cert) {
		certs, _ := pki.ParseCerts(data) // A damaged file was never on a host.
		public.Retired = append(public.Retired, certs...)
	}
	ca := &CA{CA: loaded, Name: row.Name, Public: public}
	// A list that is absent or damaged is signed again.
	if crl, err := s.read(layout.CRLPath(row.Cert), cadir.MaxListSize); err == nil {
		if _, err := x509.ParseRevocationList(crl); err == nil {
			ca.CRL, public.CRLSum = crl, plan.Sum(crl)
		}
	}
	if s.Layout.WholeChain {
		// The join token is a hash of this file, so one that k3s can read stays byte for byte.
		public.File = pki.EncodeCerts(slices.Concat(public.Chain, public.Others)...)
		if raw, err := s.Read(row.Cert); err == nil && pki.Plain(raw) && !bytes.Contains(raw, []byte("PRIVATE KEY")) {
			if certs, _ := pki.ParseCerts(raw); len(certs) > 0 && certs[0].Equal(loaded.Cert) {
				public.File = raw
			}
		}
	}
	s.cas[row.Name] = ca
	return ca, nil
}

// Forget makes the next call of CA read the files again, after Put or Retire has changed them.
func (s *Store) Forget(name string) { delete(s.cas, name) }

// LoadCA reads a CA from two of the directory's files.
func (s *Store) LoadCA(certFile, keyFile string, withKey bool) (*pki.CA, error) {
	damaged := func(rel string, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Errorf("%s is missing, but the CA has existed; %s", s.Abs(rel), wayBack)
		case errors.Is(err, fs.ErrPermission):
			return fmt.Errorf("%w; run as the user who owns the CA directory, or as root (become)", err)
		case errors.Is(err, pki.ErrPassphraseNeeded), errors.Is(err, pki.ErrWrongPassphrase):
			return fmt.Errorf("cannot open %s: %w; give the right one as passphrase (pki_ca_passphrase in the roles)", s.Abs(rel), err)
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
	if withKey {
		if s.Has(keyFile) || !bytes.Contains(data, []byte("PRIVATE KEY")) {
			data, err = s.Read(keyFile)
		}
		if err == nil {
			key, _, err = s.parseKey(data)
		}
		if err != nil {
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

// Signer returns the named CA if it can sign now, and otherwise says what to do.
func (s *Store) Signer(name string) (*CA, error) {
	ca, err := s.CA(name)
	row := s.Layout.CA(name)
	switch {
	case err != nil:
		return nil, err
	case ca == nil:
		return nil, fmt.Errorf("there is no CA in %s: %s and %s are missing; correct the path, or make the CA with cluster_ca", s.Path, row.Cert, row.Key)
	case ca.Key == nil:
		return nil, fmt.Errorf("the key of %s was declared lost, so it cannot sign; replace the CA with the rotate_ca playbook", s.Abs(row.Cert))
	}
	return ca, s.CheckDates(ca)
}

// CheckDates says what to do about a CA that is not valid now.
func (s *Store) CheckDates(ca *CA) error {
	path := s.Abs(s.Layout.CA(ca.Name).Cert)
	if end := ca.NotAfter(); s.Now.After(end) {
		return fmt.Errorf("the CA %s expired on %s; renew it with the same key, which keeps its certificates valid: set pki_renew_ca: true (cluster_ca: renew: true)",
			path, end.UTC().Format(time.RFC3339))
	}
	if s.Now.Before(ca.Cert.NotBefore) {
		return fmt.Errorf("the CA %s is not valid until %s, and this host's clock says %s; correct the clock",
			path, ca.Cert.NotBefore.UTC().Format(time.RFC3339), s.Now.UTC().Format(time.RFC3339))
	}
	return nil
}

// EncodeKey returns a CA key's file, encrypted if the store has a passphrase.
func (s *Store) EncodeKey(key crypto.Signer) ([]byte, error) {
	if s.options.Passphrase != "" {
		return pki.EncryptKey(key, s.options.Passphrase)
	}
	return pki.EncodeKey(key)
}

// PutCA sets a CA. Where it comes from files, certFile and keyFile are their content,
// which is stored as it is unless the key must be encrypted.
func (s *Store) PutCA(name string, ca *pki.CA, certFile, keyFile []byte, reason change.Reason) error {
	row := s.Layout.CA(name)
	old := s.cas[name]
	if certFile == nil || bytes.Contains(certFile, []byte("PRIVATE KEY")) {
		certFile = pki.EncodeCerts(slices.Concat(plan.Certs{ca.Cert}, ca.Chain, ca.Others)...)
	}
	c := change.Change{Reason: reason, After: pki.Describe(ca.Cert)}
	if old != nil {
		c.Before = pki.Describe(old.Cert)
	}
	if now, _ := s.Read(row.Cert); !bytes.Equal(now, certFile) {
		if err := s.Put(row.Cert, certFile, 0o644, c); err != nil {
			return err
		}
	}
	s.made(row.Cert)
	s.State.Layout = s.Layout.Name
	s.State.Keyless = slices.DeleteFunc(s.State.Keyless, func(n string) bool { return n == name })
	var err error
	switch {
	case ca.Key == nil:
		if s.State.Keyless = append(s.State.Keyless, name); s.Has(row.Key) {
			err = s.Retire(row.Key, row.Key)
		}
	case old == nil || old.Key == nil || !pki.SameKey(old.Key.Public(), ca.Key.Public()) || !s.Has(row.Key):
		if keyFile == nil || (s.options.Passphrase != "" && !pki.IsEncrypted(keyFile)) {
			keyFile, err = s.EncodeKey(ca.Key)
		}
		if s.made(row.Key); err == nil {
			err = s.Put(row.Key, keyFile, 0o600, change.Change{Reason: reason})
		}
	}
	if err == nil {
		_, err = s.cache(row, ca)
	}
	return err
}

func (s *Store) made(rel string) {
	if !slices.Contains(s.State.Made, rel) {
		s.State.Made = append(s.State.Made, rel)
	}
}

// KeyFile returns a CA's key as a host that signs needs it: not encrypted.
func (s *Store) KeyFile(name string) ([]byte, error) {
	ca, err := s.Signer(name)
	if err != nil {
		return nil, err
	}
	// k3s compares the file with its datastore's copy byte for byte.
	if raw, err := s.Read(s.Layout.CA(name).Key); err == nil && pki.Plain(raw) && !pki.IsEncrypted(raw) && !bytes.Contains(raw, []byte("CERTIFICATE")) {
		return raw, nil
	}
	return pki.EncodeKey(ca.Key)
}

// Trace returns a file that shows that the named CA, though absent, has existed here, or "".
func (s *Store) Trace(name string) (string, error) {
	row := s.Layout.CA(name)
	traces := []string{filepath.Join(cadir.RotationDir, row.Cert)}
	if row.Former != "" {
		traces = append(traces, row.Former+".crt", row.Former+".key")
	}
	if len(s.State.Made) == 0 {
		// What etcd_cert, "openssl ca" and the other layouts leave beside a CA.
		traces = append(traces, cadir.HostsFile, "hosts", "index.txt.attr", "ca.srl")
		for _, l := range layout.All() {
			for _, other := range l.CAs {
				if !slices.ContainsFunc(s.Layout.CAs, func(own layout.CA) bool { return own.Cert == other.Cert }) {
					traces = append(traces, other.Cert, other.Key)
				}
			}
		}
	}
	if i := slices.IndexFunc(traces, s.Has); i >= 0 {
		return s.Abs(traces[i]), nil
	}
	if len(s.retired(row.Cert)) > 0 {
		return s.Abs(cadir.RetiredDir), nil
	}
	for e, err := range s.Ledger.All() {
		if err != nil || e.CA == name {
			return s.Abs(cadir.LedgerFile), err
		}
	}
	return "", nil
}
