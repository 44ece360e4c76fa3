package store

import (
	"bytes"
	"crypto"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
)

// Keys are the CAs' private keys, by the relative path of their files: those that sign, those
// that a rotation keeps beside them, and those that wait for an offline root.
type Keys struct {
	s    *Store
	file keys.File
}

// Has reports whether there is a key at rel.
func (k Keys) Has(rel string) bool { return k.s.Has(rel) }

// Make returns a new key for a CA, for the caller to store. It is safe for concurrent use.
func (k Keys) Make(keyType pki.KeyType) (keys.Key, error) {
	return k.file.Make(keys.Order{Type: keyType})
}

// Open returns the key at rel.
func (k Keys) Open(rel string) (keys.Key, error) {
	key, err := k.open(rel)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", k.s.Abs(rel), err)
	}
	return key, nil
}

func (k Keys) open(rel string) (keys.Key, error) {
	data, err := k.s.Read(rel)
	if err != nil {
		return nil, err
	}
	return k.file.Open(data)
}

// Put stores a keys.Key. The one that it replaces is retired.
func (k Keys) Put(rel string, key crypto.Signer, reason change.Reason) error {
	data, err := key.(keys.Key).Stored()
	if err != nil {
		return err
	}
	return k.s.Put(rel, data, 0o600, change.Change{Reason: reason})
}

// Discard removes a key that has been stored elsewhere.
func (k Keys) Discard(rel string) { k.s.Discard(rel) }

func (k Keys) retire(from, as string) error { return k.s.Retire(from, as) }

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
		if err != nil || k.Has(row.Key) || bytes.Contains(cert, []byte("PRIVATE KEY")) || slices.Contains(s.State.Keyless, row.Name) {
			continue
		}
		s.State.Keyless = append(s.State.Keyless, row.Name)
		s.Changes = append(s.Changes, change.Change{Path: s.Abs(cadir.StateFile), Action: change.Replace, Reason: change.Missing, After: row.Key + " is lost\n"})
		s.Warn("%s has lost its key and can sign nothing; replace it with the rotate_ca playbook", s.Abs(row.Cert))
	}
}
