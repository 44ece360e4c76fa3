package site_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
)

// top leads from the usual root of k3s or RKE2 to the host's "/".
const top = "../../../../../"

// ranch has the server s and the agent n.
func ranch(t *testing.T, name string) (c *sitetest.Cluster, config string) {
	return sitetest.New(t, t.TempDir(), name, "server:s", "agent:n"), top + "etc/rancher/" + strings.TrimSuffix(name, "-legacy") + "/config.yaml"
}

func TestAgentsNeverHoldAPasswordThatWasMadeForServers(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"k3s", "k3s-legacy", "rke2"} {
		c, config := ranch(t, name)
		c.Site()
		passwords := moduletest.Must(secret.ReadPasswords(c.Read("s", "cred/passwd")))
		for path, content := range c.Snapshot() {
			if strings.HasPrefix(path, c.Path("n", top)) && strings.Contains(content, passwords.Server) {
				t.Errorf("%s: %s has the servers' password", name, path)
			}
		}
		if !bytes.HasSuffix(c.Read("n", "../agent-token"), []byte("::node:"+passwords.Node+"\n")) || disk.Exists(c.Path("n", ".")) {
			t.Errorf("%s: the agent lacks its token, or has a folder server", name)
		}
		// Without this option, the first start would give agents the servers' password again.
		if !bytes.Contains(c.Read("s", config+".d/50-certwright.yaml"), []byte("agent-token-file:")) {
			t.Errorf("%s: the server is not told of the agents' password", name)
		}
		orphan(c)
		c.Adopts()
	}
}

func TestAnAgentKeepsTheTokenFileThatItIsPointedAt(t *testing.T) {
	t.Parallel()
	c, config := ranch(t, "k3s")
	c.Site()
	c.Write("n", "agent-token", c.Read("n", "../agent-token"))
	c.Write("n", config+".d/50-certwright.yaml", fmt.Appendf(nil, "token-file: %q\n", c.Path("n", "agent-token")))
	must(t, os.Remove(c.Path("n", "../agent-token")))
	c.Settled()
}

func TestTheDataFolderOfTheDistributionIsFollowed(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"k3s", "rke2"} {
		c, config := ranch(t, name)
		for _, host := range []string{"s", "n"} {
			c.Write(host, config, []byte("data-dir: /certwright-test/data\nhttps-listen-port: 7443\nservice-cidr: fd00:43::/112,10.43.0.0/16\n"))
		}
		c.Vars["pki_encrypt_secrets"] = true
		c.Site()
		const data = top + "certwright-test/data/"
		server := map[string]string{"k3s": "https://[::1]:7444", "rke2": "https://[::1]:6443"}[name]
		if disk.Exists(c.Path("s", ".")) || !bytes.Contains(c.Read("s", data+"server/cred/admin.kubeconfig"), []byte(server)) ||
			!bytes.Contains(c.Read("n", config+".d/50-certwright.yaml"), []byte(c.Path("n", data+"agent-token"))) {
			t.Errorf("%s: the files are not where it looks, or not for its port", name)
		}
		if told := bytes.Contains(c.Read("s", config+".d/50-certwright.yaml"), []byte("secrets-encryption: true")); told != (name == "k3s") {
			t.Errorf("%s: told to encrypt is %v", name, told)
		}

		// The same cluster, as if another tool had made it.
		c.Write("s", data+"server/db/state.db", nil)
		must(t, os.RemoveAll(c.CADir))
		c.Refused(c.Job(), "no second one is made")
		c.Vars["pki_adopt"] = true
		c.Adopts()

		c.HostVars["s"]["pki_config_root"] = filepath.Dir(c.Path("s", config))
		c.HostVars["s"]["pki_root"] = c.Path("s", top+"elsewhere")
		if _, err := sitetest.Try(site.Site, c.Job()); !strings.Contains(fmt.Sprint(err), "by data-dir in") || disk.Exists(c.Path("s", ".")) {
			t.Errorf("%s: with another pki_root: %v", name, err)
		}
	}
}

func TestTheConfigurationOfK3sIsEvidence(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		server, agent string
		refusal       []string
		wayOut        sitetest.Vars
	}{
		"a password of the user's": {"token: hunter2", "", []string{"config.yaml (pki_token)"}, sitetest.Vars{"pki_token": "hunter2"}},
		"one for agents":           {"agent-token: hunter2", "", []string{"config.yaml (pki_agent_token)"}, sitetest.Vars{"pki_agent_token": "hunter2"}},
		"all join another":         {"server: https://old:6443", "server: https://old:6443", []string{"has its CAs elsewhere"}, nil},
		"a file that is not YAML":  {"token: [hunter2", "", []string{"config.yaml is not a map in YAML"}, nil},
		"the first of a new one":   {"server: https://vip:6443\ncluster-init: true", "server: https://vip:6443\ntoken: x", nil, nil},
	} {
		c, config := ranch(t, "k3s")
		c.Write("s", config, []byte(tc.server))
		c.Write("n", config, []byte(tc.agent))
		if tc.refusal != nil {
			c.Refused(c.Job(), tc.refusal...)
		}
		for variable, value := range tc.wayOut {
			c.Vars[variable] = value
		}
		if len(tc.wayOut) == 0 && bytes.Contains(c.Output, []byte("hunter2")) {
			t.Errorf("%s: the password was printed", name)
		}
		if tc.refusal == nil || tc.wayOut != nil {
			c.Site()
		}
	}
}

func TestAStartedServerThatWouldNotStartAgainIsLeftAlone(t *testing.T) {
	t.Parallel()
	c, config := ranch(t, "k3s")
	c.Vars["pki_api_sans"] = "lb.example.com"
	c.Site()
	c.Write("s", "db/state.db", nil)
	key, ca := moduletest.Must(pki.GenerateKey(pki.ECDSAP256)), moduletest.Must(pki.ParseCerts(c.Read("s", "tls/server-ca.crt")))[0]
	signer := &pki.CA{Cert: ca, Key: moduletest.Must(pki.ParseKey(c.Read("s", "tls/server-ca.key"), ""))}
	cert := moduletest.Must(signer.Issue(pki.Profile{CommonName: "k3s", Names: []string{"localhost"}, Usage: pki.ServerAuth, ValidFor: pki.Year}, key.Public(), time.Now()))
	c.Write("s", layout.DynamicCert, moduletest.Must(json.Marshal(map[string]any{"data": map[string][]byte{"tls.crt": pki.EncodeCerts(cert)}})))
	sitetest.Warned(t, c.Settled(), "lacks lb.example.com; add them to tls-san")

	c.Write("s", "token", []byte("another"))
	if _, err := sitetest.Try(site.Site, c.Job()); err == nil || !strings.Contains(err.Error(), "is not the one in") {
		t.Errorf("with another token: %v", err)
	}
	c.Write("s", top+"other/token", []byte("another"))
	c.Write("s", config+".d/50-certwright.yaml", []byte("token-file: "+c.Path("s", top+"other/token")))
	c.Refused(c.Job(), "50-certwright.yaml points k3s at the token of another PKI")
}
