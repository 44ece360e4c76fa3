// Package keys says where a CA's private key lives. The rest of certwright signs through
// [crypto.Signer] and never asks.
//
// A place for keys is one file of this package, with a [Place] and its [Key]. See file.go.
//
// The package never touches the CA directory: the store keeps what Key.Stored returns.
package keys

import (
	"crypto"
	"errors"
	"io"

	"github.com/certwright/certwright/internal/core/pki"
)

// A Place makes and opens keys.
type Place interface {
	// Make returns the key for a new CA.
	Make(Order) (Key, error)
	// Open returns the key of which Stored gave this.
	Open(stored []byte) (Key, error)
}

// A Key is a CA's private key. It is safe for concurrent use.
type Key interface {
	crypto.Signer
	// Stored returns what the CA directory keeps of the key.
	Stored() ([]byte, error)
	// Export returns the key for a host that signs by itself: PEM, not encrypted.
	Export() ([]byte, error)
	// Retire says how to destroy the key once its CA is dropped, which certwright never does itself.
	// path is the file that has what Stored gave.
	Retire(path string) string
}

// An Order asks for a key.
type Order struct {
	Type pki.KeyType
}

// Unread stands for a key that exists and was not opened, as in an audit.
func Unread(public crypto.PublicKey) crypto.Signer { return unread{public} }

type unread struct{ public crypto.PublicKey }

func (u unread) Public() crypto.PublicKey { return u.public }

func (unread) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, errors.New("the CA directory was opened without its keys")
}
