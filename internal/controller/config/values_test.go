package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/core/pki"
)

// What a parser accepts, it must read back from its own result as the same.
func FuzzValues(f *testing.F) {
	for _, text := range []string{
		"https://API.example.com:8443/", "fd00::1", "[fd00::1]:6443", "https://[fe80::1%25eth0]", "https://user:pw@host", "bücher.example",
		"10.43.0.1/16, fd00:43::/112", "::ffff:10.0.0.0/104", ".cluster.local.", "v1.30.2+k3s1", "etcd", "b,a,IP:10.0.0.1",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for name, parse := range map[string]func(string) (string, error){
			"endpoint": ParseEndpoint, "domain": parseDomain, "account": parseAccount,
			"port":    func(s string) (string, error) { port, err := parsePort(s); return fmt.Sprint(port), err },
			"version": func(s string) (string, error) { v, err := parseVersion(s); return fmt.Sprint("1.", v.Minor()), err },
			"networks": func(s string) (string, error) {
				cidrs, err := parseCIDRs(s)
				return strings.Trim(fmt.Sprint(cidrs), "[]"), err
			},
		} {
			if value, err := parse(text); err == nil {
				if again, err := parse(value); err != nil || again != value || strings.ContainsAny(value, "\r\n\x00\"") {
					t.Errorf("%s: %q gave %q, and that %q (%v)", name, text, value, again, err)
				}
			}
		}
		ordered, err := orderedNames(text)
		if names, _ := pki.ParseNames(text); err == nil && !slices.Equal(slices.Sorted(slices.Values(ordered)), names) {
			t.Errorf("%q: ordering turned %q into %q", text, names, ordered)
		}
	})
}

func TestListeners(t *testing.T) {
	got, err := ParseListeners([]any{"https://A.example:2380/, [FD00::1]:99", "a.example:2380", ""})
	if none, _ := ParseListeners([]any{}); err != nil || !slices.Equal(got, []string{"a.example:2380", "[fd00::1]:99"}) || none == nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []any{"a", 2379, "a:0", "a:https", ":1", "fd00::1:2379", "http://a:1", true} {
		if _, err := ParseListeners(bad); err == nil {
			t.Errorf("%v was taken", bad)
		}
	}
}
