package fleet

import (
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/inventory"
)

func TestOnlyNearMissesAreCalledMisspelt(t *testing.T) {
	for name, want := range map[string]string{
		"pki_ca_passphase": "pki_ca_passphrase?", "pki_extra_san": "pki_extra_sans?", "pki_address": "pki_addresses?",
		"pki_root": "", "pki_changed": "", "pki_ca_passphrase_in_vault": "", "pki_vendor": "", "extra_san": "",
	} {
		inv := &inventory.Inventory{Hosts: map[string]*inventory.Host{"a": {Vars: map[string]any{name: "x"}}}}
		if got := strings.Join(misspelt(inv), "\n"); !strings.HasSuffix(got, want) || (got == "") != (want == "") {
			t.Errorf("%s gave %q, want %q", name, got, want)
		}
	}
}
