package store

import (
	"crypto"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// Keys are the CAs' private keys, by the relative path of their files: those that sign, those
// that a rotation keeps beside them, and those that wait for an offline root. For a key that is
// elsewhere, the directory has a cadir.SignerFile instead.
type Keys struct {
	Remotes *keys.Remotes

	s    *Store
	file keys.File
}

// Requested is the place of a CA's file while the CA waits for an offline root.
func Requested(rel string) string { return filepath.Join(cadir.RequestsDir, rel) }

// places returns the three paths at which a CA's file can be in use.
func places(rel string) []string { return []string{rel, Beside(rel), Requested(rel)} }

// Has reports whether there is a key at rel.
func (k Keys) Has(rel string) bool { return k.s.Has(rel) || k.recorded(rel) }

func (k Keys) recorded(rel string) bool { return k.s.Has(cadir.SignerFile(rel)) }

// Make returns a new key for a CA, for the caller to store. For keys in files it is safe for concurrent use.
func (k Keys) Make(row *layout.CA, o keys.Order) (keys.Key, error) {
	if o.Address == keys.InFile {
		return k.file.Make(o)
	}
	return k.makeElsewhere(row, o)
}

// Open returns the key at rel.
func (k Keys) Open(rel string) (keys.Key, error) {
	file, key, err := k.open(rel)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", k.s.Abs(file), err)
	}
	return key, nil
}

// open also returns the file that stands for the key.
func (k Keys) open(rel string) (file string, key keys.Key, err error) {
	file, open := rel, k.file.Open
	if k.recorded(rel) {
		file, open = cadir.SignerFile(rel), k.Remotes.Open
	}
	data, err := k.s.Read(file)
	if err == nil {
		key, err = open(data)
	}
	return file, key, err
}

// Put stores a keys.Key. The one that it replaces is retired, wherever that was.
func (k Keys) Put(rel string, key crypto.Signer, reason change.Reason) error {
	data, err := key.(keys.Key).Stored()
	if err != nil {
		return err
	}
	other := cadir.SignerFile(rel)
	if keys.Elsewhere(key) != "" {
		rel, other = other, rel
		k.used(data)
	}
	return errors.Join(k.s.Retire(other, other), k.s.Put(rel, data, 0o600, change.Change{Reason: reason}))
}

// Discard removes a key that has been stored at another path.
func (k Keys) Discard(rel string) {
	k.s.Discard(rel)
	k.s.Discard(cadir.SignerFile(rel))
}

func (k Keys) retire(from, as string) error {
	return errors.Join(k.s.Retire(from, as), k.s.Retire(cadir.SignerFile(from), cadir.SignerFile(as)))
}

// Export returns the named CA's key for a host that signs.
func (k Keys) Export(name string) ([]byte, error) {
	ca, err := k.s.CAs.Signer(name)
	if err != nil {
		return nil, err
	}
	key, ok := ca.Key.(keys.Key)
	if !ok {
		return nil, fmt.Errorf("the CA directory %s was opened without its keys", k.s.Path)
	}
	return key.Export()
}

// DeclareLost lets each CA whose key file is gone go on without it, until it is rotated away.
func (k Keys) DeclareLost() {
	s := k.s
	for _, row := range s.Layout.CAs {
		cert, err := s.Read(row.Cert)
		if err != nil || k.Has(row.Key) || pki.HasKeyBlock(cert) || slices.Contains(s.State.Keyless, row.Name) {
			continue
		}
		s.State.Keyless = append(s.State.Keyless, row.Name)
		s.Changes = append(s.Changes, change.Change{Path: s.Abs(cadir.StateFile), Action: change.Replace, Reason: change.Missing, After: row.Key + " is lost\n"})
		s.Warn("%s has lost its key and can sign nothing; replace it with the rotate_ca playbook", s.Abs(row.Cert))
	}
}
