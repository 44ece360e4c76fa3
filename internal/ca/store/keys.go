package store

import (
	"bytes"
	"crypto"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// parseKey opens a key file, and says whether that took the old passphrase.
func (s *Store) parseKey(data []byte) (key crypto.Signer, old bool, err error) {
	key, err = pki.ParseKey(data, s.options.Passphrase)
	if errors.Is(err, pki.ErrWrongPassphrase) && s.options.OldPassphrase != "" {
		key, err = pki.ParseKey(data, s.options.OldPassphrase)
		old = true
	}
	return key, old, err
}

// Key reads a private key of the directory's.
func (s *Store) Key(rel string) (crypto.Signer, error) {
	data, err := s.Read(rel)
	if err != nil {
		return nil, err
	}
	key, _, err := s.parseKey(data)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", s.Abs(rel), err)
	}
	return key, nil
}

// EncryptKeys gives the passphrase to every CA key that has the old one, and to those that
// have none if choice says so: waiting and retired keys too. With no choice, it leaves only the keys
// that another tool put here, and may still read. The keys stay the same, so the old
// files are not retired, which would leave them readable.
func (s *Store) EncryptKeys(choice *bool) error {
	if s.options.Passphrase == "" {
		if (choice != nil && *choice) || s.options.OldPassphrase != "" {
			return errors.New("the CA keys cannot be encrypted without a passphrase; give passphrase (pki_ca_passphrase in the roles)")
		}
		return nil
	}
	for _, row := range s.Layout.CAs {
		plain := slices.Contains(s.State.Made, row.Key) || !s.Has(row.Key)
		if choice != nil {
			plain = *choice
		} else if data, _ := s.Read(row.Key); !plain && !pki.IsEncrypted(data) {
			s.Warn("%s stays unencrypted, since the tool that put it there may still read it; set pki_ca_encrypt_keys (cluster_ca: encrypt_keys) to true or false", s.Abs(row.Key))
		}
		if !plain && s.options.OldPassphrase == "" {
			continue
		}
		names := []string{row.Key, row.Cert}
		if row.Former != "" {
			names = append(names, row.Former+".key")
		}
		for _, name := range names {
			for _, rel := range []string{name, filepath.Join(cadir.RotationDir, name), filepath.Join(cadir.RequestsDir, name)} {
				for _, rel := range append(s.retiredPaths(rel), rel) {
					if err := s.encrypt(rel, plain); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}

func (s *Store) encrypt(rel string, plain bool) error {
	data, err := s.Read(rel)
	if err != nil || (pki.IsEncrypted(data) && s.options.OldPassphrase == "") {
		return nil //nolint:nilerr // Most of the places are empty, and CA reports a signer's key that cannot be read.
	}
	key, old, err := s.parseKey(data)
	if errors.Is(err, pki.ErrWrongPassphrase) {
		s.Warn("neither passphrase opens %s, so it stays as it is", s.Abs(rel))
	}
	if err != nil || (!old && (!plain || pki.IsEncrypted(data))) {
		return nil //nolint:nilerr // The file holds no key.
	}
	if bytes.Count(data, []byte("PRIVATE KEY-----")) > 2 {
		return fmt.Errorf("%s holds several keys, and encrypting it would keep only the first; move the others to files of their own", s.Abs(rel))
	}
	encrypted, err := pki.EncryptKey(key, s.options.Passphrase)
	if err != nil {
		return err
	}
	certs, _ := pki.ParseCerts(data) // Most key files hold none.
	s.pending[rel] = disk.File{Path: s.Abs(rel), Data: append(pki.EncodeCerts(certs...), encrypted...), Mode: 0o600, Owner: disk.Keep(s.Abs(rel))}
	s.Changes = append(s.Changes, change.Change{Path: s.Abs(rel), Action: change.Replace, Reason: change.Content, After: "the same key, encrypted with the passphrase\n"})
	return nil
}

// DeclareKeysLost lets each CA whose key file is gone go on without it, until it is rotated away.
func (s *Store) DeclareKeysLost() {
	for _, row := range s.Layout.CAs {
		cert, err := s.Read(row.Cert)
		if err != nil || s.Has(row.Key) || bytes.Contains(cert, []byte("PRIVATE KEY")) || slices.Contains(s.State.Keyless, row.Name) {
			continue
		}
		s.State.Keyless = append(s.State.Keyless, row.Name)
		s.Changes = append(s.Changes, change.Change{Path: s.Abs(cadir.StateFile), Action: change.Replace, Reason: change.Missing, After: row.Key + " is lost\n"})
		s.Warn("%s has lost its key and can sign nothing; replace it with the rotate_ca playbook", s.Abs(row.Cert))
	}
}
