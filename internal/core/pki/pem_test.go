package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

func inUTF16(order binary.AppendByteOrder, text string) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func asSaved(clean string) map[string]string {
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	return map[string]string{
		"clean":             clean,
		"CRLF":              crlf,
		"CR":                strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order marks":  strings.ReplaceAll(clean, "-----BEGIN", "\ufeff-----BEGIN"),
		"indented":          "  " + strings.ReplaceAll(clean, "\n", " \n\t  "),
		"no final newlines": strings.ReplaceAll(strings.TrimSpace(clean), "-\n-", "--"),
		"folded":            strings.ReplaceAll(clean, "\n", " "),
		"text around":       "0 Certificate:\n  Subject: CN=M\xfcller\n" + clean + "---\nthe end\n",
		"UTF-16":            inUTF16(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16 BE":         inUTF16(binary.BigEndian, "\ufeff"+clean),
	}
}

func TestFilesAsToolsSaveThem(t *testing.T) {
	a, b := newRoot("a"), newRoot("b")
	for name, file := range asSaved(string(EncodeCerts(a.Cert)) + string(must(EncodeKey(b.Key))) + string(EncodeCerts(b.Cert))) {
		t.Run(name, func(t *testing.T) {
			if got := must(ParseCerts([]byte(file))); !bytes.Equal(EncodeCerts(got...), EncodeCerts(a.Cert, b.Cert)) {
				t.Errorf("got %d other certificates", len(got))
			}
			if !SameKey(must(ParseKey([]byte(file), "unused")).Public(), b.Key.Public()) {
				t.Error("got another key")
			}
		})
	}
}

func TestCutFilesAreErrors(t *testing.T) {
	first, second := EncodeCerts(newRoot("a").Cert), EncodeCerts(newRoot("b").Cert)
	for n := len("----"); n < len(second)-1; n++ {
		if _, err := ParseCerts(append(first[:len(first):len(first)], second[:n]...)); err == nil {
			t.Fatalf("a bundle cut %d bytes into its second block was read", n)
		}
	}
	for file, want := range map[string]string{
		"": "empty", "garbage": "neither", string(second[:200]) + "\n" + string(first): "block 1",
		string(second[30:]) + string(first): "block 1", strings.Repeat("a", MaxFileSize+1): "limit",
	} {
		_, err := ParseCerts([]byte(file))
		wantError(t, err, want)
	}
}

func TestKeysRoundTrip(t *testing.T) {
	for kind, label := range map[KeyType]string{ECDSAP256: "EC PRIVATE", ECDSAP384: "EC PRIVATE", RSA2048: "RSA PRIVATE", Ed25519: "PRIVATE"} {
		key := must(GenerateKey(must(ParseKeyType(strings.ToUpper(string(kind))))))
		file := must(EncodeKey(key))
		if !bytes.HasPrefix(file, []byte("-----BEGIN "+label)) || TypeOf(key.Public()) != kind || kind.Weak() || IsEncrypted(file) {
			t.Errorf("%s is not written or named as it should be", kind)
		}
		pubs := must(ParsePublicKeys(append(must(EncodePublicKeys(key.Public())), file...)))
		pubs = append(pubs, must(ParseKeys(must(x509.MarshalPKCS8PrivateKey(key))))[0].Public())
		pubs = append(pubs, must(ParseCSR(must(NewCSR(key, "host", "unit")))).PublicKey)
		for i := range 4 {
			if KeyID(pubs[i]) != KeyID(key.Public()) {
				t.Errorf("%s: reading %d gives another key", kind, i)
			}
		}
	}
	_, err := ParseKeyType("rsa-1024")
	wantError(t, err, "rsa-2048")
	if !KeyType("rsa-1024").Weak() || KeyType("ecdsa-p521").Weak() || KeyType("ecdsa-p521").Supported() {
		t.Error("foreign key types are misjudged")
	}
}

func TestCSRSignatureIsChecked(t *testing.T) {
	block, _ := pem.Decode(must(NewCSR(newRoot("a").Key, "host-1", "")))
	_, err := ParseCSR(bytes.Replace(block.Bytes, []byte("host-1"), []byte("host-2"), 1))
	wantError(t, err, "bad signature")
}

func TestEncryptedKey(t *testing.T) {
	key := newRoot("a").Key
	file := must(EncryptKey(key, "sésame"))
	if !IsEncrypted(file) || !SameKey(must(ParseKey(file, "sésame")).Public(), key.Public()) {
		t.Error("the key does not come back")
	}
	for passphrase, want := range map[string]error{"": ErrPassphraseNeeded, "sesame": ErrWrongPassphrase} {
		if _, err := ParseKey(file, passphrase); !errors.Is(err, want) {
			t.Errorf("the passphrase %q gave %v", passphrase, err)
		}
	}

	block, _ := pem.Decode(file)
	var info encryptedKeyInfo
	must(asn1.Unmarshal(block.Bytes, &info))
	info.Data = info.Data[1:]
	_, err := ParseKey(must(asn1.Marshal(info)), "sésame")
	wantError(t, err, "damaged")

	// Some tools state the key's length before the hash.
	var scheme struct{ KDF, Cipher pkix.AlgorithmIdentifier }
	var kdf pbkdf2Params
	quick := pkcs8.PBKDF2Opts{SaltSize: 8, IterationCount: 1, HMACHash: crypto.SHA256}
	must(asn1.Unmarshal(must(pkcs8.MarshalPrivateKey(key, []byte("x"), &pkcs8.Opts{Cipher: pkcs8.AES256CBC, KDFOpts: quick})), &info))
	must(asn1.Unmarshal(info.Scheme.Parameters.FullBytes, &scheme))
	must(asn1.Unmarshal(scheme.KDF.Parameters.FullBytes, &kdf))
	kdf.KeyLength = 32
	scheme.KDF.Parameters.FullBytes = must(asn1.Marshal(kdf))
	info.Scheme.Parameters.FullBytes = must(asn1.Marshal(scheme))
	must(ParseKey(must(asn1.Marshal(info)), "x"))

	scrypt := pkcs8.ScryptOpts{SaltSize: 8, CostParameter: 1 << 8, BlockSize: 200, ParallelizationParameter: 1}
	der := must(pkcs8.MarshalPrivateKey(key, []byte("x"), &pkcs8.Opts{Cipher: pkcs8.AES128CBC, KDFOpts: scrypt}))
	must(ParseKey(der, "x"))
	_, err = ParseKey(bytes.Replace(der, must(asn1.Marshal(1<<8)), must(asn1.Marshal(1<<14)), 1), "x")
	wantError(t, err, "too much time or memory")
}

func FuzzFiles(f *testing.F) {
	ca := newRoot("a")
	key := must(EncodeKey(ca.Key))
	for _, file := range asSaved(string(key) + string(EncodeCerts(ca.Cert)) + string(must(NewCSR(ca.Key, "a", "")))) {
		f.Add([]byte(file))
	}
	f.Add(ca.Cert.Raw)
	f.Add(bytes.Replace(key, []byte("-----END"), []byte("----END"), 1))
	secret := strings.Split(string(key), "\n")[1][12:32]
	f.Fuzz(func(t *testing.T, data []byte) {
		certs, errCerts := ParseCerts(data)
		if errCerts == nil && len(must(ParseCerts(EncodeCerts(certs...)))) != len(certs) {
			t.Fatal("the certificates do not survive encoding")
		}
		_, errCA := LoadCA(certs, nil)
		_, errKeys := ParseKeys(data)
		_, errPublic := ParsePublicKeys(data)
		_, errCSR := ParseCSR(data)
		if err := errors.Join(errCerts, errCA, errKeys, errPublic, errCSR); err != nil && strings.Contains(err.Error(), secret) {
			t.Fatal("an error quotes the key")
		}
	})
}
