package bundle

import (
	"crypto/hpke"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
)

// Sealed secrets end up in job logs that are kept for years, so the KEM is post-quantum.
var kem = hpke.MLKEM768X25519()

// A Key opens what was sealed to its public half. It is 32 random bytes.
type Key []byte

// KeySize is the length of a Key.
const KeySize = 32

// NewKey makes a Key.
func NewKey() Key {
	k := make(Key, KeySize)
	_, _ = rand.Read(k) // It never fails.
	return k
}

// Public returns what Seal needs.
func (k Key) Public() ([]byte, error) {
	private, err := kem.DeriveKeyPair(k)
	if err != nil {
		return nil, err
	}
	return private.PublicKey().Bytes(), nil
}

// Salt returns a secret for naming other secrets, from which the key cannot be found.
func (k Key) Salt() []byte {
	sum := sha256.Sum256(append([]byte("certwright salt\x00"), k...))
	return sum[:]
}

// info binds a sealed secret to one file of one host.
func info(host, file string) []byte { return fmt.Appendf(nil, "certwright %q %q", host, file) }

// Seal encrypts the content of a host's file so that only the key with this public half opens it.
func Seal(public []byte, host, file string, data []byte) ([]byte, error) {
	key, err := kem.NewPublicKey(public)
	if err != nil {
		return nil, fmt.Errorf("the sealing key is malformed: %w", err)
	}
	return hpke.Seal(key, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), info(host, file), data)
}

// Open undoes Seal.
func (k Key) Open(host, file string, sealed []byte) ([]byte, error) {
	private, err := kem.DeriveKeyPair(k)
	if err != nil {
		return nil, err
	}
	data, err := hpke.Open(private, hpke.HKDFSHA256(), hpke.ChaCha20Poly1305(), info(host, file), sealed)
	if err != nil {
		return nil, errors.New("it is damaged, or was sealed for another host or file")
	}
	return data, nil
}
