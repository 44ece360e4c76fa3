package keys

import (
	"bytes"
	"crypto"
	"errors"

	"github.com/certwright/certwright/internal/core/pki"
)

// InFile is the address of a key in a file.
const InFile = "file"

// File is the default place: a PEM file in the CA directory.
type File struct {
	// Passphrase opens keys, and encrypts those that are stored. OldPassphrase only opens.
	Passphrase, OldPassphrase string
}

// Make generates a key.
func (f File) Make(o Order) (Key, error) {
	private, err := pki.GenerateKey(o.Type)
	if err != nil {
		return nil, err
	}
	return &fileKey{Signer: private, passphrase: f.Passphrase}, nil
}

// Open reads a key file of any tool.
func (f File) Open(stored []byte) (Key, error) {
	private, err := pki.ParseKey(stored, f.Passphrase)
	if errors.Is(err, pki.ErrWrongPassphrase) && f.OldPassphrase != "" {
		private, err = pki.ParseKey(stored, f.OldPassphrase)
		stored = nil
	}
	if err != nil {
		return nil, err
	}
	return &fileKey{Signer: private, file: stored, passphrase: f.Passphrase}, nil
}

type fileKey struct {
	crypto.Signer
	// file is what the key was read from, if that can be written again as it is.
	file       []byte
	passphrase string
}

func (k *fileKey) Stored() ([]byte, error) {
	switch {
	case k.file != nil && (k.passphrase == "" || pki.IsEncrypted(k.file)):
		return k.file, nil
	case k.passphrase != "":
		return pki.EncryptKey(k.Signer, k.passphrase)
	}
	return pki.EncodeKey(k.Signer)
}

func (k *fileKey) Export() ([]byte, error) {
	// k3s compares the file with its datastore's copy byte for byte.
	if k.file != nil && pki.Plain(k.file) && !pki.IsEncrypted(k.file) && !bytes.Contains(k.file, []byte("CERTIFICATE")) {
		return k.file, nil
	}
	return pki.EncodeKey(k.Signer)
}
