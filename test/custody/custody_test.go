// Package custody_test keeps CA keys in a real Vault, and in SoftHSM behind a real ssh-agent.
package custody_test

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/test/lab"
)

// Clusters run in this process, which must reach no Vault and no agent but its own.
func TestMain(m *testing.M) {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "VAULT_") || name == "SSH_AUTH_SOCK" || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			_ = os.Unsetenv(name)
		}
	}
	m.Run()
}

// A cluster has folders for hosts, and no servers.
type cluster struct {
	*sitetest.Cluster
	lab *lab.Lab
	t   *testing.T
}

func newCluster(t *testing.T, l *lab.Lab, layout string, vars ...lab.Vars) *cluster {
	groups := "control_plane:a"
	if layout == "etcd" {
		groups = "etcd:a,b"
	}
	c := &cluster{sitetest.New(t, t.TempDir(), layout, groups), l.With(t), t}
	c.set(lab.Vars{
		"pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256",
		"pki_endpoints": []any{}, "pki_restart_command": "true", "pki_health_command": "true", "pki_accept_downtime": true,
	})
	c.set(vars...)
	return c
}

// set changes variables, and takes out those that are nil.
func (c *cluster) set(all ...lab.Vars) *cluster {
	for _, vars := range all {
		maps.Copy(c.Vars, vars)
	}
	maps.DeleteFunc(c.Vars, func(_ string, value any) bool { return value == nil })
	return c
}

// job is for one run with further variables.
func (c *cluster) job(vars ...lab.Vars) *site.Job {
	usual := maps.Clone(c.Vars)
	defer func() { c.Vars = usual }()
	return c.set(vars...).Job()
}

// run must succeed. It returns all that the operation said.
func (c *cluster) run(op site.Operation, job *site.Job) string {
	c.t.Helper()
	result, err := sitetest.Try(op, job)
	if err != nil {
		c.t.Fatal(err)
	}
	said := strings.Join(result.Warnings, "\n")
	for _, h := range result.Hosts {
		said += "\n" + strings.Join(h.Warnings, "\n")
	}
	return said
}

// fails runs an operation that must fail with the texts, and change no host.
func (c *cluster) fails(op site.Operation, job *site.Job, texts ...string) {
	c.t.Helper()
	before := c.Snapshot()
	_, err := sitetest.Try(op, job)
	contains(c.t, fmt.Sprint(err), texts...)
	for _, path := range c.Differences(before) {
		if !strings.HasPrefix(path, c.CADir) && path != c.Dir {
			c.t.Errorf("the run failed, but touched %s", path)
		}
	}
}

// module calls one with the cluster's login, and must succeed.
func (c *cluster) module(name string, options lab.Vars) {
	c.t.Helper()
	for variable, value := range c.Vars {
		if option, ok := strings.CutPrefix(variable, "pki_vault_"); ok {
			options["vault_"+option] = value
		}
	}
	if err := c.Module(name, options); err != nil {
		c.t.Fatalf("%s: %v", name, err)
	}
}

// renew has every leaf signed anew.
func (c *cluster) renew(vars ...lab.Vars) {
	c.t.Helper()
	old := c.Read("a", "peer.crt")
	if c.run(rotate.Renew, c.job(append(vars, force)...)); slices.Equal(old, c.Read("a", "peer.crt")) {
		c.t.Fatal("nothing was signed")
	}
}

// rotate replaces the CA, and returns what the run said.
func (c *cluster) rotate(vars ...lab.Vars) string {
	c.t.Helper()
	old := c.ca()
	said := c.run(rotate.CAs, c.job(vars...))
	if slices.Equal(c.ca().RawSubjectPublicKeyInfo, old.RawSubjectPublicKeyInfo) {
		c.t.Fatal("the CA has kept its key")
	}
	c.verified()
	return said
}

func (c *cluster) ca() *x509.Certificate {
	return c.lab.Certificates(filepath.Join(c.CADir, "ca.crt"))[0]
}

// verified has OpenSSL check an etcd host's certificate, and the revocation list beside it.
func (c *cluster) verified() {
	c.t.Helper()
	c.lab.Verify(c.Path("a", "ca.crt"), c.Path("a", "peer.crt"), "-partial_chain")
	c.lab.Run(c.lab.Tool("openssl"), "crl", "-inform", "DER", "-noout", "-in", c.Path("a", "ca.crl"), "-CAfile", c.Path("a", "ca.crt")).OK("verify OK")
}

type record struct {
	Signer    string
	Version   int
	PublicKey string `json:"public_key"`
}

func (c *cluster) record(name string) (r record) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.lab.ReadFile(filepath.Join(c.CADir, name))), &r); err != nil {
		c.t.Fatal(err)
	}
	return r
}

// holding lists the files below a folder that have the text.
func holding(l *lab.Lab, dir, text string) (names []string) {
	tree := l.Snapshot(dir)
	return slices.DeleteFunc(tree.Files(), func(name string) bool { return !strings.Contains(tree[name].Content, text) })
}

func contains(t *testing.T, said string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Fatalf("%q is missing from: %s", text, said)
		}
	}
}

func signer(address any) lab.Vars { return lab.Vars{"pki_ca_signer": address} }

var (
	force   = lab.Vars{"pki_force": true}
	noLogin = lab.Vars{"pki_vault_addr": nil, "pki_vault_role_id": nil, "pki_vault_secret_id": nil, "pki_ssh_agent_socket": nil}
)
