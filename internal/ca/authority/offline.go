package authority

import (
	"cmp"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Waiting is the error of CAs that an offline root has yet to sign.
type Waiting struct {
	// Requests are the paths of the CSRs.
	Requests []string
}

func (w *Waiting) Error() string {
	return fmt.Sprintf("the offline root has yet to sign these requests as CAs:\n  %s\n"+
		"Give its certificates, with the chain up to the root, as pki_ca_signed_certs, and run again. "+
		"To give up instead, unset pki_ca_csr and remove the folder %s", strings.Join(w.Requests, "\n  "), cadir.RequestsDir)
}

// SaveRequests returns err, after committing the store if err is a *Waiting.
func SaveRequests(s *store.Store, err error) error {
	if _, ok := errors.AsType[*Waiting](err); ok {
		return cmp.Or(s.Commit(), err)
	}
	return err
}

// RequestFile is where a CA's request waits, in the CA directory.
func RequestFile(row *layout.CA) string {
	return store.Requested(strings.TrimSuffix(row.Cert, filepath.Ext(row.Cert)) + ".csr")
}

// signedCerts reads what the root has signed. A path that is not there yet is no answer.
func signedCerts(o *wire.CAOptions) (plan.Certs, error) {
	if o.SignedCerts == "" {
		return nil, nil
	}
	if strings.Contains(o.SignedCerts, "-----BEGIN") {
		certs, err := pki.ParseCerts([]byte(o.SignedCerts))
		if err != nil {
			return nil, fmt.Errorf("cannot use pki_ca_signed_certs: %w", err)
		}
		return certs, nil
	}
	top, err := disk.ExpandHome(o.SignedCerts)
	if err != nil {
		return nil, err
	}
	paths := []string{top}
	if entries, err := os.ReadDir(top); err == nil {
		paths = nil
		for _, e := range entries {
			if slices.Contains([]string{".crt", ".pem", ".cer", ".der"}, strings.ToLower(filepath.Ext(e.Name()))) && e.Name()[0] != '.' {
				paths = append(paths, filepath.Join(top, e.Name()))
			}
		}
	}
	var all plan.Certs
	for _, path := range paths {
		data, _, err := disk.Read(path, pki.MaxFileSize)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		var certs plan.Certs
		if err == nil {
			certs, err = pki.ParseCerts(data)
		}
		if err != nil {
			return nil, fmt.Errorf("pki_ca_signed_certs: cannot use %s: %w", path, err)
		}
		all = append(all, certs...)
	}
	return all, nil
}

// requestCAs returns the CAs once the root has signed all of them. Until then each one's
// key waits beside its request.
func requestCAs(s *store.Store, o *wire.CAOptions, rows []*layout.CA) ([]*pki.CA, error) {
	if o.ParentKey != "" || o.ParentSigner != "" {
		return nil, fmt.Errorf("pki_parent_key or pki_parent_signer signs the CAs here, but they are to be signed offline; give either that or pki_ca_csr, and remove %s to give up requests", s.Abs(cadir.RequestsDir))
	}
	answers, err := signedCerts(o)
	if err != nil {
		return nil, err
	}
	made, waiting := make([]*pki.CA, len(rows)), &Waiting{}
	for i, row := range rows {
		key, err := waitingKey(s, o, row)
		if err == nil {
			made[i], err = sign.Accept(answers, key, nil, s.Now)
		}
		if err == nil && made[i] == nil {
			err = waiting.add(s, o, row, key, nil)
		}
		if err != nil {
			return nil, fmt.Errorf("the CA %s: %w", row.Cert, err)
		}
	}
	if len(waiting.Requests) > 0 {
		return nil, waiting
	}
	for _, row := range rows {
		s.Keys.Discard(store.Requested(row.Key))
		s.Discard(RequestFile(row))
	}
	return made, nil
}

func waitingKey(s *store.Store, o *wire.CAOptions, row *layout.CA) (crypto.Signer, error) {
	if s.Keys.Has(store.Requested(row.Key)) {
		return s.Keys.Open(store.Requested(row.Key))
	}
	key, err := s.Keys.Make(row, order(s, o, row))
	if err != nil {
		return nil, err
	}
	s.State.Layout = s.Layout.Name
	return key, s.Keys.Put(store.Requested(row.Key), key, change.Missing)
}

// add makes sure that there is a request for this key.
func (w *Waiting) add(s *store.Store, o *wire.CAOptions, row *layout.CA, key crypto.Signer, old *x509.Certificate) error {
	rel := RequestFile(row)
	w.Requests = append(w.Requests, s.Abs(rel))
	data, _ := s.Read(rel) // What cannot be read is made again.
	if csr, err := pki.ParseCSR(data); err == nil && pki.SameKey(csr.PublicKey, key.Public()) {
		return nil
	}
	data, err := pki.NewCARequest(key, subjectOf(s, o, row), old)
	if err != nil {
		return err
	}
	s.Discard(rel)
	return s.Put(rel, data, 0o644, change.Change{Reason: change.Missing})
}

// requestRenewal returns the CA with its later certificate, or nil while that is with the root.
func requestRenewal(s *store.Store, o *wire.CAOptions, old *store.CA, waiting *Waiting) (*pki.CA, error) {
	row := old.Row
	if s.Keys.Has(store.Requested(row.Key)) {
		return nil, nil // Its successor has been requested.
	}
	answers, err := signedCerts(o)
	if err != nil {
		return nil, err
	}
	later := func(c *x509.Certificate) bool {
		return pki.SameKey(c.PublicKey, old.Cert.PublicKey) && !c.Equal(old.Cert) && c.NotAfter.After(old.NotAfter())
	}
	if !slices.ContainsFunc(answers, later) {
		return nil, waiting.add(s, o, row, old.Key, old.Cert)
	}
	ca, err := sign.Accept(slices.Concat(answers, old.Chain), old.Key, old.Cert, s.Now)
	if err != nil {
		return nil, err
	}
	ca.Others = old.Others
	s.Discard(RequestFile(row))
	return ca, nil
}
