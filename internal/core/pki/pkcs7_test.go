package pki

import (
	"os"
	"testing"
)

// OpenSSL wrote the files: "crl2pkcs7 -nocrl" of a root and its leaf, and "pkey -pubout" of the leaf's key.
func TestPKCS7AndDERPublicKeys(t *testing.T) {
	read := func(name string) []byte {
		data, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	keys, err := ParsePublicKeys(read("public.der"))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"chain.p7b", "chain.cer"} {
		data := read(name)
		certs, err := ParseCerts(data)
		if err != nil || len(certs) != 2 || !IssuedBy(certs[0], certs[1]) || !SameKey(certs[0].PublicKey, keys[0]) {
			t.Errorf("%s: %d certificates, %v", name, len(certs), err)
		}
		if all, _ := ParsePublicKeys(data); len(all) != 2 || Plain(data) || IsEncrypted(data) {
			t.Errorf("%s has %d keys, or passes for a file that etcd can read", name, len(all))
		}
		if _, err := ParseCerts(data[:len(data)-40]); err == nil {
			t.Errorf("%s may be cut short", name)
		}
	}
}
