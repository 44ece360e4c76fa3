package site_test

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
)

func certOf(c *sitetest.Cluster, host, file string) *x509.Certificate {
	c.T.Helper()
	certs, err := pki.ParseCerts(c.Read(host, file))
	must(c.T, err)
	return certs[0]
}

// resign replaces a host's certificate with one that the CA in dir made for the same key at another time or to another profile.
func resign(c *sitetest.Cluster, caBase, host, base string, at time.Time, edit func(*pki.Profile)) {
	c.T.Helper()
	certFile, err := os.ReadFile(caBase + ".crt")
	must(c.T, err)
	keyFile, err := os.ReadFile(caBase + ".key")
	must(c.T, err)
	certs, err := pki.ParseCerts(certFile)
	must(c.T, err)
	key, err := pki.ParseKey(keyFile, "")
	must(c.T, err)
	old := certOf(c, host, base+".crt")
	profile := pki.Profile{CommonName: old.Subject.CommonName, Groups: old.Subject.Organization, Names: pki.NamesOf(old), Usage: pki.UsageOf(old), ValidFor: pki.Year}
	if edit != nil {
		edit(&profile)
	}
	longLived := *certs[0]
	longLived.NotBefore = at.Add(-pki.Day)
	cert, err := (&pki.CA{Cert: &longLived, Key: key}).Issue(profile, old.PublicKey, at)
	must(c.T, err)
	c.Write(host, base+".crt", pki.EncodeCerts(cert))
}

func TestDrift(t *testing.T) {
	pair := func(reason string) []string { return []string{"a server.crt " + reason, "a server.key " + reason} }
	aged := func(age time.Duration, edit func(*pki.Profile)) func(*sitetest.Cluster) {
		return func(c *sitetest.Cluster) { resign(c, c.CADir+"/ca", "a", "server", time.Now().Add(-age), edit) }
	}
	set := func(name string, value any) func(*sitetest.Cluster) {
		return func(c *sitetest.Cluster) { c.HostVars["a"][name] = value }
	}
	write := func(file, content string) func(*sitetest.Cluster) {
		return func(c *sitetest.Cluster) { c.Write("a", file, []byte(content)) }
	}
	renamed := []string{"a peer.crt names", "a server.crt names"}
	for name, tc := range map[string]struct {
		damage func(*sitetest.Cluster)
		want   []string
	}{
		"address changed":     {set("ansible_host", "127.0.9.9"), renamed},
		"name removed":        {set("pki_extra_sans", "one.example"), renamed},
		"names respelled":     {set("pki_extra_sans", []any{"DNS:Two.Example.", []any{"", " one.example,ONE.example "}, "A"}), nil},
		"ten days left":       {aged(355*pki.Day, nil), pair("expiring")},
		"half a year left":    {aged(180*pki.Day, nil), nil},
		"expired":             {aged(400*pki.Day, nil), pair("expired")},
		"not yet valid":       {aged(-pki.Day, nil), pair("not_yet_valid")},
		"other subject":       {aged(0, func(p *pki.Profile) { p.CommonName = "root" }), pair("subject")},
		"other usage":         {aged(0, func(p *pki.Profile) { p.Usage = pki.ServerAuth }), []string{"a server.crt usage"}},
		"key deleted":         {func(c *sitetest.Cluster) { must(c.T, os.Remove(c.Path("a", "server.key"))) }, pair("missing")},
		"key of another":      {func(c *sitetest.Cluster) { c.Write("a", "server.key", c.Read("a", "peer.key")) }, pair("key_mismatch")},
		"key readable by all": {func(c *sitetest.Cluster) { must(c.T, os.Chmod(c.Path("a", "server.key"), 0o644)) }, []string{"a server.key mode"}},
		"certificate empty":   {write("server.crt", ""), pair("unreadable")},
		"certificate garbage": {write("server.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n"), pair("unreadable")},
		"CA file garbage":     {write("ca.crt", "oops"), []string{"a ca.crt unreadable"}},
		"other CA, same subject": {func(c *sitetest.Cluster) {
			other := cluster(c.T, filepath.Join(c.Dir, "other"), "etcd")
			other.Site()
			resign(c, other.CADir+"/ca", "a", "server", time.Now(), nil)
		}, pair("issuer")},
		"another host's pair": {func(c *sitetest.Cluster) {
			c.Write("a", "server.crt", c.Read("b", "server.crt"))
			c.Write("a", "server.key", c.Read("b", "server.key"))
		}, pair("names")},
		"other key type": {set("pki_key_type", "ecdsa-p384"), []string{
			"a client.crt key_type", "a client.key key_type", "a peer.crt key_type", "a peer.key key_type", "a server.crt key_type", "a server.key key_type",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, t.TempDir(), "etcd")
			c.HostVars["a"]["pki_extra_sans"] = []any{"one.example", "two.example"}
			c.Site()
			tc.damage(c)
			r := c.Site()
			equal(t, c.Changes(r), tc.want...)
			rewritten := len(tc.want) > 0 && !strings.HasSuffix(tc.want[0], "mode")
			if facts := r.Hosts["a"].Facts; facts["pki_changed"] != (len(tc.want) > 0) || facts["pki_restart_needed"] != rewritten {
				t.Errorf("facts: %v", facts)
			}
			if facts := c.Settled().Hosts["a"].Facts; facts["pki_restart_needed"] != rewritten {
				t.Errorf("the pending restart was forgotten: %v", facts)
			}
			if names := pki.NamesOf(certOf(c, "a", "server.crt")); slices.Contains(names, "b") || slices.Contains(names, "two.example") == (name == "name removed") {
				t.Errorf("names: %q", names)
			}
		})
	}
}

func TestAnExistingKeyKeepsItsType(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.Vars["pki_key_type"] = "ed25519"
	c.Site()
	delete(c.Vars, "pki_key_type")
	c.Settled()
	must(t, os.Remove(c.Path("a", "peer.crt")))
	c.Site()
	if got := pki.TypeOf(certOf(c, "a", "peer.crt").PublicKey); got != pki.Ed25519 {
		t.Fatal(got)
	}
}

func TestKubeconfigDrift(t *testing.T) {
	c := ready(t, "kubeadm")
	before, err := kubeconfig.Parse(c.Read("c", "kubelet.conf"))
	must(t, err)
	c.Write("c", "kubelet.conf", []byte(strings.Replace(string(c.Read("c", "kubelet.conf")), before.Server, "https://elsewhere:1", 1)))
	must(t, os.Remove(c.Path("b", "admin.conf")))
	equal(t, c.Changes(c.Site()), "b admin.conf missing", "c kubelet.conf content")
	after, err := kubeconfig.Parse(c.Read("c", "kubelet.conf"))
	must(t, err)
	if after.Server != "https://127.0.1.1:6443" || string(after.Cert.Data) != string(before.Cert.Data) {
		t.Fatalf("server %s, or the certificate was reissued", after.Server)
	}

	k3s := ready(t, "k3s")
	must(t, os.Remove(k3s.Path("a", "cred/admin.kubeconfig")))
	equal(t, k3s.Changes(k3s.Site()), "a cred/admin.kubeconfig missing")
}

func TestOwners(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.HostVars["b"]["pki_owner"] = "no-such-user"
	c.Refused(c.Job(), "b: ", `"no-such-user" does not exist`, "pki_owner")

	delete(c.HostVars["b"], "pki_owner")
	c.Site()
	c.HostVars["b"]["pki_owner"] = os.Getuid() + 1
	if os.Getuid() != 0 {
		c.Refused(c.Job(), "only root", "ansible_become")
		return
	}
	key := c.Read("b", "peer.key")
	if got := c.Changes(c.Site()); len(got) != 8 || got[0] != "b ca.crl owner" || string(key) != string(c.Read("b", "peer.key")) {
		t.Fatalf("%q", got)
	}
	c.Settled()
}

func TestAnAddressThatIsOnNoInterfaceWarns(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.HostVars["a"]["pki_addresses"] = "203.0.113.7"
	r := c.Site()
	if !strings.Contains(strings.Join(r.Hosts["a"].Warnings, ""), "203.0.113.7") || len(r.Hosts["b"].Warnings) > 0 {
		t.Fatal(warnings(r))
	}
}

func TestALeafEndsWithItsCAAndIsNotReissuedOnEveryRun(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.Vars["pki_ca_valid_for"] = "20d"
	c.Site()
	if leaf, ca := certOf(c, "a", "server.crt"), certOf(c, "a", "ca.crt"); !leaf.NotAfter.Equal(ca.NotAfter) {
		t.Fatalf("the leaf ends %v, its CA %v", leaf.NotAfter, ca.NotAfter)
	}
	if w := warnings(c.Settled()); !strings.Contains(w, "cannot outlive its CA") {
		t.Fatalf("warnings: %q", w)
	}
}

func TestLinksAndUmask(t *testing.T) {
	for _, umask := range []int{0o000, 0o077} {
		old := syscall.Umask(umask)
		c := ready(t, "etcd")
		syscall.Umask(old)
		for file, want := range map[string]os.FileMode{"": 0o755, "ca.crt": 0o644, "peer.key": 0o600} {
			if info, err := os.Stat(c.Path("a", file)); err != nil || info.Mode().Perm() != want {
				t.Errorf("umask %o: %q is %v, %v", umask, file, info.Mode(), err)
			}
		}
		elsewhere := filepath.Join(c.Dir, "elsewhere.crt")
		must(t, os.Rename(c.Path("a", "peer.crt"), elsewhere))
		must(t, os.Symlink(elsewhere, c.Path("a", "peer.crt")))
		c.Settled()
		c.Vars["pki_extra_sans"] = "new.example"
		c.Site()
		if target, _ := os.Readlink(c.Path("a", "peer.crt")); target != elsewhere || !slices.Contains(certOf(c, "a", "peer.crt").DNSNames, "new.example") {
			t.Errorf("the link was replaced, or its target was not")
		}
	}
}
