package store

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Encrypt gives the passphrase to every CA key that has the old one, and to those that
// have none if choice says so: waiting and retired keys too. With no choice, it leaves only the keys
// that another tool put here, and may still read. The keys stay the same, so the old
// files are not retired, which would leave them readable.
func (k Keys) Encrypt(choice *bool) error {
	s := k.s
	if k.file.Passphrase == "" {
		if (choice != nil && *choice) || k.file.OldPassphrase != "" {
			return errors.New("the CA keys cannot be encrypted without a passphrase; give pki_ca_passphrase")
		}
		return nil
	}
	for _, row := range s.Layout.CAs {
		plain := slices.Contains(s.State.Made, row.Key) || !s.Has(row.Key)
		if choice != nil {
			plain = *choice
		} else if data, _ := s.Read(row.Key); !plain && !pki.IsEncrypted(data) {
			s.Warn("%s stays unencrypted, since the tool that put it there may still read it; set pki_ca_encrypt_keys to true or false", s.Abs(row.Key))
		}
		if !plain && k.file.OldPassphrase == "" {
			continue
		}
		names := []string{row.Key, row.Cert}
		if row.Former != "" {
			names = append(names, row.Former+".key")
		}
		for _, name := range names {
			for _, rel := range places(name) {
				for _, rel := range append(s.retiredPaths(rel), rel) {
					if err := k.encrypt(rel, plain); err != nil {
						return err
					}
				}
			}
		}
	}
	return nil
}

func (k Keys) encrypt(rel string, plain bool) error {
	s := k.s
	data, err := s.Read(rel)
	if err != nil || (pki.IsEncrypted(data) && k.file.OldPassphrase == "") {
		return nil //nolint:nilerr // Most of the places are empty, and CAs.Get reports a signer's key that cannot be read.
	}
	key, err := k.file.Open(data)
	if errors.Is(err, pki.ErrWrongPassphrase) {
		s.Warn("neither passphrase opens %s, so it stays as it is", s.Abs(rel))
	}
	if err != nil || (!plain && !pki.IsEncrypted(data)) {
		return nil //nolint:nilerr // The file holds no key.
	}
	encrypted, err := key.Stored()
	if err != nil || bytes.Equal(encrypted, data) {
		return err
	}
	if bytes.Count(data, []byte("PRIVATE KEY-----")) > 2 {
		return fmt.Errorf("%s holds several keys, and encrypting it would keep only the first; move the others to files of their own", s.Abs(rel))
	}
	certs, _ := pki.ParseCerts(data) // Most key files hold none.
	s.pending[rel] = disk.File{Path: s.Abs(rel), Data: append(pki.EncodeCerts(certs...), encrypted...), Mode: 0o600, Owner: disk.Keep(s.Abs(rel))}
	s.Changes = append(s.Changes, change.Change{Path: s.Abs(rel), Action: change.Replace, Reason: change.Content, After: "the same key, encrypted with the passphrase\n"})
	return nil
}
