package config

import (
	"regexp"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/inventory"
)

func TestEveryUnknownVariableIsNamed(t *testing.T) {
	for name, want := range map[string]string{
		"pki_ca_passphase": "pki_ca_passphrase?", "pki_extra_san": "pki_extra_sans?", "pki_address": "pki_addresses?",
		"pki_ca_passphrase_in_vault": "has no effect", "pki_vendor": "has no effect", "pki_user_lifetime": "has no effect",
		"pki_root": "", "pki_changed": "", "pki_user_groups": "", "extra_san": "",
	} {
		if got := strings.Join(spelling{name: true}.warnings(), "\n"); !strings.HasSuffix(got, want) || (got == "") != (want == "") || (got != "" && !strings.HasPrefix(got, name)) {
			t.Errorf("%s gave %q, want %q", name, got, want)
		}
	}
}

func TestOnlyASlipInAProtectiveVariableStops(t *testing.T) {
	read := regexp.MustCompile(variablePattern())
	for name, stops := range map[string]bool{
		"pki_ca_passphase": true, "pki_ca_keys_on_node": true, "pki_ca_passphraes": true, "pki_encrypt_secret": true, "pki_retired_host": true,
		"pk_ca_passphrase": true, "kpi_ca_passphrase": true, "PKI_CA_PASSPHRASE": true,
		"pki_data_dir": false, "pki_extra_san": false, "pki_ca_passphrase_old": false, "my_ca_passphrase": false,
	} {
		if err := (spelling{name: true}).slip(); (err != nil) != stops || !read.MatchString(name) {
			t.Errorf("%s gave %v, or is not read from the inventory", name, err)
		}
	}
	if err := (spelling{"pki_ca_passphrase2": true, "pki_ca_passphrase": true}).slip(); err != nil {
		t.Errorf("with the right variable set: %v", err)
	}
}

func TestAMisspelledGroupIsNamed(t *testing.T) {
	for _, c := range []struct{ group, host, want string }{
		{"worker", "w", "worker is not a group that certwright knows, so no file goes to w; did you mean workers?"},
		{"Control-Plane", "w", "Control-Plane is not a group that certwright knows, so no file goes to w; did you mean control_plane?"},
		{"worker", "cp", ""}, {"workers", "w", ""}, {"balancers", "w", ""},
	} {
		cluster, err := NewCluster(&inventory.Inventory{
			Groups: map[string][]string{"control_plane": {"cp"}, c.group: {c.host}},
			Hosts:  map[string]*inventory.Host{"cp": {Name: "cp", Vars: map[string]any{"pki_layout": "kubeadm"}}, "w": {Name: "w"}},
		})
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(cluster.Warnings, "\n"); got != c.want {
			t.Errorf("%s in %s gave %q, want %q", c.host, c.group, got, c.want)
		}
	}
}
