// Package pki makes and reads keys, certificates and the names in them.
//
// Its readers take PEM and DER as other tools and editors leave them; its
// writers produce the one form that every Kubernetes distribution reads.
// Everything signs through [crypto.Signer], and the time is always passed in.
//
// The package never touches a file, the network or the clock, and its errors
// never quote key material. Callers add the name of the file or host.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// KeyType names a key's algorithm and size, such as "ecdsa-p256".
type KeyType string

// The key types that [GenerateKey] can make.
const (
	ECDSAP256 KeyType = "ecdsa-p256"
	ECDSAP384 KeyType = "ecdsa-p384"
	RSA2048   KeyType = "rsa-2048"
	RSA3072   KeyType = "rsa-3072"
	RSA4096   KeyType = "rsa-4096"
	Ed25519   KeyType = "ed25519"
)

// KeyTypes lists the supported key types as users spell them.
func KeyTypes() []string {
	return []string{string(ECDSAP256), string(ECDSAP384), string(RSA2048), string(RSA3072), string(RSA4096), string(Ed25519)}
}

// ParseKeyType reads a supported key type. The empty string, which means "no
// preference", stays empty.
func ParseKeyType(s string) (KeyType, error) {
	t := KeyType(strings.ToLower(strings.TrimSpace(s)))
	if t != "" && !t.Supported() {
		return "", unknownKeyType(s)
	}
	return t, nil
}

func unknownKeyType(s string) error {
	return fmt.Errorf("%s is not a key type; use one of %s", quote(s), strings.Join(KeyTypes(), ", "))
}

// Supported reports whether [GenerateKey] can make a key of this type.
func (t KeyType) Supported() bool { return slices.Contains(KeyTypes(), string(t)) }

// Weak reports whether the type is below RSA 2048 or P-256, or is one that
// Go's TLS, and so etcd and Kubernetes, cannot use.
func (t KeyType) Weak() bool {
	if bits, ok := t.rsaBits(); ok {
		return bits < 2048
	}
	return t != "" && t != "ecdsa-p521" && !t.Supported()
}

func (t KeyType) rsaBits() (int, bool) {
	digits, ok := strings.CutPrefix(string(t), "rsa-")
	bits, err := strconv.Atoi(digits)
	return bits, ok && err == nil
}

// GenerateKey makes a new private key.
func GenerateKey(t KeyType) (crypto.Signer, error) {
	switch t {
	case ECDSAP256:
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case ECDSAP384:
		return ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	case RSA2048, RSA3072, RSA4096:
		bits, _ := t.rsaBits()
		return rsa.GenerateKey(rand.Reader, bits)
	case Ed25519:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	return nil, unknownKeyType(string(t))
}

// TypeOf names the type of any key, also of those that are not supported:
// "rsa-1024", "ecdsa-p521", "unknown".
func TypeOf(pub crypto.PublicKey) KeyType {
	switch k := pub.(type) {
	case *rsa.PublicKey:
		return KeyType("rsa-" + strconv.Itoa(k.N.BitLen()))
	case *ecdsa.PublicKey:
		return KeyType("ecdsa-p" + strconv.Itoa(k.Params().BitSize))
	case ed25519.PublicKey:
		return Ed25519
	}
	return "unknown"
}

// KeyID is the SHA-256 of the key's SubjectPublicKeyInfo in hex, which is also
// kubeadm's discovery hash. It is empty for a key of an unknown kind.
func KeyID(pub crypto.PublicKey) string {
	der, err := marshalPublicKey(pub)
	if err != nil {
		return ""
	}
	return Sum(der)
}

// p256Info is the DER of every P-256 key's SubjectPublicKeyInfo, up to the key's point.
const p256Info = "\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00"

// marshalPublicKey spares the usual key type the reflection of x509's encoder, since a batch names each key several times.
func marshalPublicKey(pub crypto.PublicKey) ([]byte, error) {
	if key, ok := pub.(*ecdsa.PublicKey); ok && key.Curve == elliptic.P256() {
		point, err := key.Bytes()
		return append([]byte(p256Info), point...), err
	}
	return x509.MarshalPKIXPublicKey(pub)
}

// SameKey reports whether two public keys are equal.
func SameKey(a, b crypto.PublicKey) bool {
	key, ok := a.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(b)
}

// Sum is the SHA-256 of the data in lower-case hex.
func Sum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
