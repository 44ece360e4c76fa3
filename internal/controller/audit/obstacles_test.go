package audit_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/finding"
)

func says(t *testing.T, f finding.Finding, message, fix string) {
	t.Helper()
	if !strings.Contains(f.Message, message) || !strings.Contains(f.Fix, fix) {
		t.Errorf("got %+v, want %q and the fix %q", f, message, fix)
	}
}

func TestADamagedConfigurationIsAFinding(t *testing.T) {
	t.Parallel()
	c := served(t, "k3s")
	config := c.Path("a", "../../../../../etc/rancher/k3s/config.yaml")
	c.check(os.MkdirAll(filepath.Dir(config), 0o700))
	c.check(os.WriteFile(config, []byte("token: ["), 0o600))
	says(t, c.audit("warning content a").Findings[0], "config.yaml", "ls -la "+filepath.Dir(config))
}

func TestTheKeyThatKubesprayNeeds(t *testing.T) {
	t.Parallel()
	c := served(t, "kubespray")
	c.check(os.Remove(c.Path("a", "ca-key.pem")))
	lacks := func(fix string) {
		t.Helper()
		says(t, c.audit("warning missing a ca-key.pem").Findings[0], "would then make a new CA; set cert_management: none", fix)
	}
	lacks("certwright apply")
	c.Vars["force_etcd_cert_refresh"] = false
	lacks("var=cert_management")
	cert := c.Read("b", "member-b.pem")
	c.Write("b", "member-b.pem", []byte("damaged"))
	says(t, c.audit("critical unreadable b member-b.pem", "warning missing a ca-key.pem").Findings[0], "site mends nothing", "var=cert_management")
	c.Write("b", "member-b.pem", cert)
	c.Vars["cert_management"] = "none"
	c.audit()

	c = served(t, "kubespray")
	for _, host := range []string{"a", "b"} {
		for _, key := range []string{"ca-key.pem", "../../../kubernetes/ssl/ca.key", "../../../kubernetes/ssl/front-proxy-ca.key"} {
			c.check(os.RemoveAll(c.Path(host, key)))
		}
	}
	c.Vars["pki_ca_keys_on_nodes"] = false
	lacks("var=cert_management")
}

func TestAgentsThatHoldTheServersPassword(t *testing.T) {
	t.Parallel()
	for token, held := range map[string]string{"": "w held the agents' join token", "one for all": "w held the servers' password"} {
		c := cluster{sitetest.New(t, t.TempDir(), "k3s", "control_plane:a", "workers:w"), t}
		c.Vars["pki_endpoints"], c.Vars["pki_token"] = []string{}, token
		c.Site()
		noted := false
		for _, note := range c.audit().Notes {
			noted = noted || strings.Contains(note.Message, "pki_agent_token")
		}
		if noted != (token != "") {
			t.Errorf("pki_token %q: noted is %v", token, noted)
		}
		c.Vars["pki_retired_hosts"] = "w"
		sitetest.Warned(t, c.Site(), held)
	}
}
