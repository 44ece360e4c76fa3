package store

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/secret"
)

// Secrets are the shared files that are no CA's, by their names in the layout.
type Secrets struct{ s *Store }

// Get returns the content of a shared secret, or nil if the directory has never had it.
func (c Secrets) Get(name string) ([]byte, error) {
	s := c.s
	row := s.Layout.Secret(name)
	if row == nil {
		return nil, nil
	}
	if row.Path == "" {
		return c.token(row.Format, row.From, row.Pins)
	}
	if !s.Has(row.Path) && !slices.Contains(s.State.Made, row.Path) {
		return nil, nil
	}
	data, err := s.Read(row.Path)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("it is missing, but has existed")
	} else if err == nil {
		data, err = secret.Usable(row.Format, data)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s: %w; restore it from a backup or copy it from a control-plane host. No new one is made in its place", s.Abs(row.Path), err)
	}
	return data, nil
}

func (c Secrets) token(format secret.Format, from, pins string) ([]byte, error) {
	passwd, err := c.Get(from)
	if passwd == nil {
		return nil, err
	}
	ca, err := c.s.CAs.Get(pins)
	if ca == nil {
		return nil, err
	}
	return secret.JoinToken(format, passwd, ca.Public.TrustFile())
}

// Put sets a shared secret.
func (c Secrets) Put(name string, data []byte, reason change.Reason) error {
	row := c.s.Layout.Secret(name)
	c.s.made(row.Path)
	return c.s.Put(row.Path, data, 0o600, change.Change{Reason: reason, After: fmt.Sprintf("%s, not shown\n", row.Format)})
}
