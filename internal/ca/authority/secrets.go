package authority

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
)

// MakeSecrets makes the layout's secrets that the directory has never had, and sets the given passwords.
func MakeSecrets(s *store.Store, o *wire.SecretOptions) error { return secrets(s, o, true) }

func secrets(s *store.Store, o *wire.SecretOptions, create bool) error {
	for i := range s.Layout.Secrets {
		row := &s.Layout.Secrets[i]
		if row.Path == "" {
			continue
		}
		stored, err := s.Secrets.Get(row.Name)
		if err != nil {
			return err
		}
		if stored == nil && (!create || slices.Contains(s.State.LeftOut, row.Name)) {
			continue
		}
		data, err := secretFor(s, row, stored, o)
		if err == nil && !bytes.Equal(data, stored) {
			err = s.Secrets.Put(row.Name, data, change.Missing)
		}
		if err != nil {
			return fmt.Errorf("cannot make %s: %w", s.Abs(row.Path), err)
		}
		s.Protect(row.Path)
	}
	return nil
}

// secretFor returns what the secret should be, or nil if it should not exist.
func secretFor(s *store.Store, row *layout.Secret, stored []byte, o *wire.SecretOptions) ([]byte, error) {
	switch {
	case row.Format == secret.Passwd:
		return secret.SetPasswords(stored, o.Passwords, s.Layout.Program)
	case stored != nil && row.Format == secret.PublicKeys:
		return withSigner(s, row, stored)
	case stored != nil:
		return stored, nil
	case row.From != "":
		from, err := s.Secrets.Get(row.From)
		if from == nil {
			return nil, err
		}
		return secret.New(row.Format, from)
	case row.OnRequest && !o.Encrypt:
		return nil, nil
	}
	for _, other := range s.Layout.Secrets {
		if other.From == row.Name && other.Path != "" && s.Has(other.Path) {
			return nil, fmt.Errorf("it is missing, but %s shows that it has existed; restore it from a backup, or copy it from a control-plane host", s.Abs(other.Path))
		}
	}
	if shape := s.Layout.Encryption; shape != nil && row.Format == secret.Encryption {
		return shape.New()
	}
	return secret.New(row.Format, nil)
}

// withSigner adds the public half of the key that signs tokens to a file that lacks it, and takes none away.
func withSigner(s *store.Store, row *layout.Secret, public []byte) ([]byte, error) {
	private, err := s.Secrets.Get(row.From)
	if private == nil {
		return public, err
	}
	have, _ := secret.Parts(row.Format, public, nil) // Secrets.Get has read both.
	signing, _ := secret.Parts(secret.PrivateKeys, private, nil)
	if !secret.LacksSigner(have, signing) {
		return public, nil
	}
	own, err := secret.New(row.Format, private)
	return slices.Concat(own, public), err
}
