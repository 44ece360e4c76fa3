package pki

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
)

var errNoKey = errors.New("it holds no private key")

// HasKeyBlock reports whether a file has a private key in PEM, sound or not. Some tools keep a CA's key in its certificate's file.
func HasKeyBlock(data []byte) bool { return bytes.Contains(data, []byte("PRIVATE KEY")) }

// ParseKey reads the first private key of a file: PKCS#1, SEC1 or PKCS#8, as
// PEM or DER, encrypted or not. A passphrase that is not needed is ignored.
func ParseKey(data []byte, passphrase string) (crypto.Signer, error) {
	all, err := blocks(data)
	if err != nil {
		return nil, err
	}
	for _, block := range all {
		if holdsKey(block) {
			return parseKeyBlock(block, passphrase)
		}
	}
	return nil, errNoKey
}

// ParseKeys reads every private key of a file, of which there is at least one.
func ParseKeys(data []byte) ([]crypto.Signer, error) {
	return parseAll(data, errNoKey, func(block *pem.Block) ([]crypto.Signer, error) {
		if !holdsKey(block) {
			return nil, nil
		}
		key, err := parseKeyBlock(block, "")
		return []crypto.Signer{key}, err
	})
}

// ParsePublicKeys reads the public half of every public key, private key and
// certificate of a file, as kube-apiserver does with its service-account keys.
func ParsePublicKeys(data []byte) ([]crypto.PublicKey, error) {
	return parseAll(data, errors.New("it holds no key"), func(block *pem.Block) ([]crypto.PublicKey, error) {
		if !holdsKey(block) && !holdsCert(block) && !strings.HasSuffix(block.Type, "PUBLIC KEY") {
			return nil, nil
		}
		if pub, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			return []crypto.PublicKey{pub}, nil
		}
		der, _ := unwrapPKCS7(block.Bytes)
		if certs, err := x509.ParseCertificates(der); err == nil {
			var keys []crypto.PublicKey
			for _, cert := range certs {
				keys = append(keys, cert.PublicKey)
			}
			return keys, nil
		}
		if pub, err := x509.ParsePKCS1PublicKey(block.Bytes); err == nil {
			return []crypto.PublicKey{pub}, nil
		}
		key, err := parseKeyBlock(block, "")
		if err != nil {
			return nil, err
		}
		return []crypto.PublicKey{key.Public()}, nil
	})
}

// parseAll gathers what parse finds in each block, and returns none if that is nothing.
func parseAll[T any](data []byte, none error, parse func(*pem.Block) ([]T, error)) ([]T, error) {
	all, err := blocks(data)
	if err != nil {
		return nil, err
	}
	var found []T
	for _, block := range all {
		items, err := parse(block)
		if err != nil {
			return nil, err
		}
		found = append(found, items...)
	}
	if len(found) == 0 {
		return nil, none
	}
	return found, nil
}

func holdsKey(block *pem.Block) bool {
	return block.Type == typeDER || strings.HasSuffix(block.Type, "PRIVATE KEY")
}

func parseKeyBlock(block *pem.Block, passphrase string) (crypto.Signer, error) {
	key, err := parseKeyDER(block.Bytes)
	switch {
	case err == nil:
	case encrypted(block):
		return decrypt(block, passphrase)
	case block.Type == "OPENSSH PRIVATE KEY":
		err = errors.New("it is an SSH key, not a TLS key")
	}
	return key, err
}

// parseKeyDER tries every encoding, since tools mislabel blocks. The parsers'
// own errors are dropped because they can show bytes of the input.
func parseKeyDER(der []byte) (crypto.Signer, error) {
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("its key is damaged, or is not an RSA, ECDSA or Ed25519 key")
}

// EncodeKey writes a key as PEM in the form that kubeadm and k3s write: SEC1
// for ECDSA, PKCS#1 for RSA, and PKCS#8 for Ed25519, which has no other.
func EncodeKey(key crypto.Signer) ([]byte, error) {
	var der []byte
	var err error
	kind := "PRIVATE KEY"
	switch k := key.(type) {
	case *rsa.PrivateKey:
		kind, der = "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(k)
	case *ecdsa.PrivateKey:
		kind = "EC PRIVATE KEY"
		der, err = x509.MarshalECPrivateKey(k)
	default:
		der, err = x509.MarshalPKCS8PrivateKey(key)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot encode the key: %w", err)
	}
	return encodeBlock(kind, der), nil
}

// EncodeKeys is [EncodeKey] for a file of several keys.
func EncodeKeys(keys []crypto.Signer) (file []byte, err error) {
	for _, key := range keys {
		block, err := EncodeKey(key)
		if err != nil {
			return nil, err
		}
		file = append(file, block...)
	}
	return file, nil
}

// EncodePublicKeys writes one PUBLIC KEY block per key.
func EncodePublicKeys(keys ...crypto.PublicKey) ([]byte, error) {
	var out []byte
	for _, key := range keys {
		der, err := x509.MarshalPKIXPublicKey(key)
		if err != nil {
			return nil, fmt.Errorf("cannot encode the public key: %w", err)
		}
		out = append(out, encodeBlock("PUBLIC KEY", der)...)
	}
	return out, nil
}
