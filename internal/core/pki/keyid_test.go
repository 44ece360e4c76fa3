package pki

import (
	"crypto/x509"
	"testing"
)

func TestKeyIDIsTheHashOfWhatX509Encodes(t *testing.T) {
	for _, kind := range []KeyType{ECDSAP256, ECDSAP384, Ed25519} {
		key, err := GenerateKey(kind)
		if err != nil {
			t.Fatal(err)
		}
		if der, err := x509.MarshalPKIXPublicKey(key.Public()); err != nil || KeyID(key.Public()) != Sum(der) {
			t.Errorf("%s: the ID is %s, not %s (%v)", kind, KeyID(key.Public()), Sum(der), err)
		}
	}
}
