package pki

import (
	"crypto"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strings"

	"github.com/youmark/pkcs8"

	"github.com/certwright/certwright/internal/core/problem"
)

// Encrypted PKCS#8 goes through youmark/pkcs8, and not smallstep's pemutil. That reads no key that was
// encrypted with scrypt or SHA-512. Neither limits the cost of opening a key, so checkCost does.

// Errors of [ParseKey] for an encrypted key.
var (
	ErrPassphraseNeeded = problem.New(problem.Encrypted, "", "the key is encrypted and no passphrase was given")
	ErrWrongPassphrase  = errors.New("the passphrase does not open the key")
)

var errScheme = errors.New("the key is encrypted in a way that cannot be read here; " +
	"convert it with: openssl pkcs8 -topk8 -v2 aes-256-cbc -in OLD.key -out NEW.key (for DES or RC2, OpenSSL 3 also needs -provider legacy -provider default)")

const (
	// iterations is OWASP's figure for PBKDF2 with HMAC-SHA-256.
	iterations = 600_000
	// The file chooses the cost of opening it, so the cost has limits.
	maxIterations = 10_000_000
	maxScryptCost = 1 << 21 // N·r·p; 256 MB
)

var (
	oidPBES2  = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 13}
	oidPBKDF2 = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 5, 12}
)

// prfs has the hash of each HMAC of RFC 8018, by its OID. SHA-1 is the default.
var prfs = map[string]func() hash.Hash{
	"": sha1.New, "1.2.840.113549.2.7": sha1.New, "1.2.840.113549.2.8": sha256.New224, "1.2.840.113549.2.9": sha256.New,
	"1.2.840.113549.2.10": sha512.New384, "1.2.840.113549.2.11": sha512.New, "1.2.840.113549.2.12": sha512.New512_224, "1.2.840.113549.2.13": sha512.New512_256,
}

// pbkdf2Params replaces the library's, which knows two hashes and misreads a stated key length.
type pbkdf2Params struct {
	Salt      []byte
	Count     int
	KeyLength int                      `asn1:"optional"`
	PRF       pkix.AlgorithmIdentifier `asn1:"optional"`
}

func init() { pkcs8.RegisterKDF(oidPBKDF2, func() pkcs8.KDFParameters { return new(pbkdf2Params) }) }

// DeriveKey implements pkcs8.KDFParameters.
func (p *pbkdf2Params) DeriveKey(password []byte, size int) ([]byte, error) {
	prf := prfs[p.PRF.Algorithm.String()]
	if prf == nil || (p.KeyLength != 0 && p.KeyLength != size) {
		return nil, errScheme
	}
	return pbkdf2.Key(prf, string(password), p.Salt, p.Count, size)
}

// encryptedKeyInfo is RFC 5958's EncryptedPrivateKeyInfo.
type encryptedKeyInfo struct {
	Scheme pkix.AlgorithmIdentifier
	Data   []byte
}

// IsEncrypted reports whether a file holds a key that needs a passphrase.
func IsEncrypted(data []byte) bool {
	all, err := blocks(data)
	return err == nil && slices.ContainsFunc(all, func(b *pem.Block) bool { return holdsKey(b) && encrypted(b) })
}

func encrypted(block *pem.Block) bool {
	_, err := asn1.Unmarshal(block.Bytes, new(encryptedKeyInfo))
	return err == nil || block.Headers["DEK-Info"] != ""
}

// EncryptKey writes a key as encrypted PKCS#8 (PBES2, AES-256-CBC) in PEM.
func EncryptKey(key crypto.Signer, passphrase string) ([]byte, error) {
	if passphrase == "" {
		return nil, errors.New("cannot encrypt a key with an empty passphrase")
	}
	der, err := pkcs8.MarshalPrivateKey(key, []byte(passphrase), &pkcs8.Opts{
		Cipher:  pkcs8.AES256CBC,
		KDFOpts: pkcs8.PBKDF2Opts{SaltSize: 16, IterationCount: iterations, HMACHash: crypto.SHA256},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot encrypt the key: %w", err)
	}
	return encodeBlock("ENCRYPTED PRIVATE KEY", der), nil
}

func decrypt(block *pem.Block, passphrase string) (crypto.Signer, error) {
	if passphrase == "" {
		return nil, ErrPassphraseNeeded
	}
	if block.Headers["DEK-Info"] == "" {
		return decryptPKCS8(block.Bytes, passphrase)
	}
	der, err := x509.DecryptPEMBlock(block, []byte(passphrase)) //nolint:staticcheck // Old CAs have such keys; they are only read.
	if err != nil && !errors.Is(err, x509.IncorrectPasswordError) {
		return nil, errScheme
	}
	key, err := parseKeyDER(der)
	if err != nil {
		return nil, ErrWrongPassphrase
	}
	return key, nil
}

func decryptPKCS8(der []byte, passphrase string) (signer crypto.Signer, err error) {
	if err := checkCost(der); err != nil {
		return nil, err
	}
	// The library hands the file's IV and data to crypto/cipher unchecked,
	// which panics on a wrong length.
	defer func() {
		if recover() != nil {
			signer, err = nil, errors.New("its encrypted key is damaged")
		}
	}()
	key, _, err := pkcs8.ParsePrivateKey(der, []byte(passphrase))
	if err != nil && strings.Contains(err.Error(), "incorrect password") {
		return nil, ErrWrongPassphrase
	}
	signer, ok := key.(crypto.Signer)
	if err != nil || !ok {
		return nil, errScheme
	}
	return signer, nil
}

func checkCost(der []byte) error {
	var info encryptedKeyInfo
	var scheme struct{ KDF, Cipher pkix.AlgorithmIdentifier }
	// PBKDF2 and scrypt both start with a salt and a count.
	var kdf struct {
		Salt  []byte
		Count int64
		R     int64 `asn1:"optional"`
		P     int64 `asn1:"optional"`
	}
	parses := func(der []byte, into any) bool {
		_, err := asn1.Unmarshal(der, into)
		return err == nil
	}
	if !parses(der, &info) || !info.Scheme.Algorithm.Equal(oidPBES2) ||
		!parses(info.Scheme.Parameters.FullBytes, &scheme) || !parses(scheme.KDF.Parameters.FullBytes, &kdf) {
		return errScheme
	}
	tooCostly := kdf.Count > maxIterations
	if !scheme.KDF.Algorithm.Equal(oidPBKDF2) {
		tooCostly = float64(kdf.Count)*float64(kdf.R)*float64(kdf.P) > maxScryptCost
	}
	if tooCostly {
		return fmt.Errorf("opening it would take too much time or memory: %w", errScheme)
	}
	return nil
}
