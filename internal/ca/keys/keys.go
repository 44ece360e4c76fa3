// Package keys says where a CA's private key lives: in a file, in Vault, or behind an ssh-agent.
// The rest of certwright signs through [crypto.Signer] and never asks.
//
// A new place for keys is one file in this package, with a type that is a [Remote], and one
// row in [Reach]. See agent.go for a short one.
//
// The package never deletes a key, and never touches the CA directory: the store keeps what Key.Stored returns.
package keys

import (
	"crypto"
	"errors"
	"io"

	"github.com/certwright/certwright/internal/core/pki"
)

// A Key is a CA's private key. It is safe for concurrent use.
type Key interface {
	crypto.Signer
	// Stored returns what the CA directory keeps: the key itself, or a record of where it is.
	Stored() ([]byte, error)
	// Export returns the key for a host that signs by itself: PEM, not encrypted.
	Export() ([]byte, error)
}

// An Order asks for a key.
type Order struct {
	Address string
	Type    pki.KeyType
	// Had are the public keys that the CA has or has had. They show that a key at Address is its own.
	Had []crypto.PublicKey
	// UseExisting is the user's word that a key which is at Address already may be taken over.
	UseExisting bool
}

// Elsewhere returns the address of a key that is in no file, as users write it, and "" for any other.
func Elsewhere(key crypto.Signer) string {
	if k, ok := key.(*remoteKey); ok {
		return k.pin.Address
	}
	return ""
}

// Unread stands for a key that exists and was not opened, as in an audit.
func Unread(public crypto.PublicKey) crypto.Signer { return unread{public} }

type unread struct{ public crypto.PublicKey }

func (u unread) Public() crypto.PublicKey { return u.public }

func (unread) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, errors.New("the CA directory was opened without its keys")
}
