package audit

import (
	"os"
	"testing"
)

func TestPKCS7AndADERPublicKeyAreNotDamaged(t *testing.T) {
	given := files{}
	for _, name := range []string{"chain.cer", "chain.p7b", "public.der"} {
		given[name] = must(os.ReadFile("../../core/pki/testdata/" + name))
	}
	r := inspected(t, given.write(t))
	for _, f := range r.Findings {
		if f.Reason == "unreadable" {
			t.Errorf("%s: %s", f.Path, f.Message)
		}
	}
	// Each bundle's leaf is listed, and their root once.
	if len(r.Certificates) != 3 {
		t.Errorf("%d certificates are listed", len(r.Certificates))
	}
}
