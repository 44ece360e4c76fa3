// Package secret knows the formats of the files that a cluster's hosts share: how to
// make one, and how to tell whether two hold the same without showing either. It does
// no I/O, and its errors never quote a file.
package secret

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/pki"
)

// A Format is a kind of shared file.
type Format string

// The formats.
const (
	// PrivateKeys is a CA's key, or the service-account keys with the signing one first.
	PrivateKeys Format = "private keys"
	PublicKeys  Format = "public keys"
	Passwd      Format = "passwd"
	PreShared   Format = "pre-shared key"
	Encryption  Format = "encryption configuration"
	// EncryptionState is k3s's note of the encryption configuration's stage and hash.
	EncryptionState Format = "encryption state"
	// ServerToken and AgentToken are K10 join tokens.
	ServerToken Format = "server token"
	AgentToken  Format = "agent token"
)

// Irreplaceable reports whether losing such a file's content can lock a cluster out.
func (f Format) Irreplaceable() bool {
	return f == PrivateKeys || f == Passwd || f == PreShared || f == Encryption
}

// Guarded reports whether such a file has keys that must not vanish unasked: it is
// Irreplaceable, or has the public keys that verify tokens.
func (f Format) Guarded() bool { return f.Irreplaceable() || f == PublicKeys }

// Parts names each key or password in a file, in order, so that files can be compared
// whatever their encoding. A key pair is named by its public key. Anything else is
// named by a digest under salt, which is itself secret: names appear in logs, and a
// plain hash of a chosen password can be guessed.
func Parts(f Format, data, salt []byte) ([]string, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	var values []string
	var err error
	switch f {
	case PrivateKeys:
		keys, err := pki.ParseKeys(data)
		for _, key := range keys {
			values = append(values, pki.KeyID(key.Public()))
		}
		return values, err
	case PublicKeys:
		keys, err := pki.ParsePublicKeys(data)
		for _, key := range keys {
			values = append(values, pki.KeyID(key))
		}
		return values, err
	case Passwd:
		values, err = passwdParts(data)
	case Encryption:
		values, err = encryptionParts(data)
	default:
		values = []string{string(bytes.TrimSpace(data))}
	}
	for i, v := range values {
		values[i] = Digest([]byte(v), salt)
	}
	return values, err
}

// LacksSigner reports whether public keys lack the first of some private keys, which signs.
// Both are as Parts names them. If either is empty, nothing is known to be lacking.
func LacksSigner(public, private []string) bool {
	return len(public) > 0 && len(private) > 0 && !slices.Contains(public, private[0])
}

// Usable checks a file, and returns it as the cluster's programs can read it: unchanged,
// unless it holds keys in a form that they would pass over.
func Usable(f Format, data []byte) ([]byte, error) {
	if _, err := Parts(f, data, nil); err != nil || (f != PrivateKeys && f != PublicKeys) || pki.Plain(data) {
		return data, err
	}
	if f == PublicKeys {
		return New(f, data)
	}
	keys, err := pki.ParseKeys(data)
	if err != nil {
		return nil, err
	}
	return pki.EncodeKeys(keys)
}

// Digest names data without giving it away to anyone who lacks salt.
func Digest(data, salt []byte) string {
	mac := hmac.New(sha256.New, salt)
	mac.Write(data)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// New makes a file that needs no choice from the user. A format that follows from
// another file gets that file's content as from.
func New(f Format, from []byte) ([]byte, error) {
	switch f {
	case PrivateKeys:
		// RS256 is the one algorithm that every consumer of service-account tokens knows.
		key, err := pki.GenerateKey(pki.RSA2048)
		if err != nil {
			return nil, err
		}
		return pki.EncodeKey(key)
	case PublicKeys:
		keys, err := pki.ParsePublicKeys(from)
		if err != nil {
			return nil, err
		}
		return pki.EncodePublicKeys(keys...)
	case PreShared:
		return []byte(hex.EncodeToString(random(48)) + "\n"), nil
	case Encryption:
		return newEncryption(), nil
	case EncryptionState:
		return fmt.Appendf(nil, "start-%x", sha256.Sum256(from)), nil
	default:
		return nil, fmt.Errorf("a %s cannot be made from nothing", f)
	}
}

func random(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // It never fails.
	return b
}
