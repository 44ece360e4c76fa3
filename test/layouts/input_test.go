package layouts_test

import (
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestBadInputIsRefusedBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "k3s", 1, 1, nil)
	for _, h := range c.hosts {
		delete(h.Vars, "pki_layout")
	}
	wroteNothing := func(what string) {
		t.Helper()
		sameSet(t, "written after "+what, append(c.files().Files(), c.Snapshot(c.CADir).Files()...), nil)
	}
	for variable, values := range map[string][]string{
		"pki_layout":             {"k8s", "kubeadmn"},
		"pki_service_cidr":       {"10.43.0.0", "10.43.0.0/33", "10.43.0.300/16", "10.43.0.0/32", "10.43.0.0/16,10.44.0.0/16"},
		"pki_api_endpoint":       {"http://api.example.com:6443", "https://api.example.com:99999", "https://api example:6443", "https://:6443", "https://api.example.com/v1"},
		"pki_cluster_domain":     {"cluster local", "*.local"},
		"pki_kubernetes_version": {"latest", "2.1"},
		"pki_key_type":           {"ed25519"},
		"pki_token":              {"abcdef.0123456789abcdef", "K10" + strings.Repeat("0", 64), "K10" + strings.Repeat("0", 64) + "::secret", "two\nlines"},
		"pki_agent_token":        {"K10" + strings.Repeat("0", 64) + "::node:"},
	} {
		for _, value := range values {
			c.vars = lab.Vars{"pki_layout": "k3s"}
			c.vars[variable] = value
			result := c.apply()
			// The message quotes the value, unless that is a secret.
			quoted, secret := strings.Contains(result.Output, strings.Split(value, ",")[0]), strings.HasSuffix(variable, "token")
			if result.Code == 0 || !strings.Contains(result.Output, strings.TrimPrefix(variable, "pki_")) || quoted == secret {
				t.Fatalf("%s: %q gave status %d and:\n%s", variable, value, result.Code, result.Output)
			}
			wroteNothing(variable + ": " + value)
		}
	}
	c.vars = lab.Vars{"pki_layout": "k3z"}
	c.site().Fails("pki_layout", "k3z", "k3s, k3s-legacy, kubeadm")
	wroteNothing("site")
}
