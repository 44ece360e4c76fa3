package rotate_test

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/modules/kubeconfig"
)

// declare gives a host an entry whose files are in the folder of that name, under its root.
func declare(c *sitetest.Cluster, host, name, ca string, more vars) vars {
	file := func(base string) string { return c.Path(host, name+"/"+base) }
	entry := vars{"name": name, "ca": ca, "usage": "both", "sans": name + ".example", "cert": file("tls.crt"), "key": file("tls.key"), "ca_file": file("ca.crt")}
	maps.Copy(entry, more)
	before, _ := c.HostVars[host]["pki_certificates"].([]vars)
	c.HostVars[host]["pki_certificates"] = append(before, entry)
	return entry
}

// mesh has the hosts a and b, which each declare the entry app.
func mesh(t *testing.T) (c *sitetest.Cluster, a, b vars) {
	t.Parallel()
	c = sitetest.New(t, t.TempDir(), "none", "pki_hosts:a,b")
	c.Vars["pki_cas"] = []vars{{"name": "apps", "valid_for": "5y"}}
	return c, declare(c, "a", "app", "apps", nil), declare(c, "b", "app", "apps", nil)
}

func chainOf(c *sitetest.Cluster, host, file string) []*x509.Certificate {
	return must(pki.ParseCerts(c.Read(host, file)))
}

func changed(t *testing.T, c *sitetest.Cluster, r *site.Result, want ...string) {
	t.Helper()
	if got := c.Changes(r); !slices.Equal(got, want) {
		t.Fatalf("changed %q, want %q", got, want)
	}
}

func faults(t *testing.T, c *sitetest.Cluster) (found []string) {
	for _, f := range must(audit.Examine(t.Context(), c.Job(), audit.Caller{})).Findings {
		if f.Severity != finding.OK {
			found = append(found, f.Host+" "+filepath.Base(f.Path)+" "+string(f.Reason))
		}
	}
	return found
}

func TestDeclaredFilesLiveLikeALayoutsOwn(t *testing.T) {
	c, a, _ := mesh(t)
	c.Vars["pki_valid_for"], c.Vars["pki_ca_valid_for"], a["valid_for"], a["mode"] = "200d", "2y", "90d", "0640"
	check := c.Job()
	check.Check = true
	foreseen := c.Changes(must(sitetest.Try(site.Site, check)))
	changed(t, c, c.Site(), foreseen...)
	if len(foreseen) != 8 || len(c.Calls) != 6 {
		t.Fatalf("a first run changed %q in the calls %q", foreseen, c.Calls)
	}
	if c.Settled(); len(c.Calls) != 3 {
		t.Fatalf("a run with no change made the calls %q", c.Calls)
	}
	days := func(host, file string) int {
		return int(time.Until(chainOf(c, host, file)[0].NotAfter).Round(pki.Day) / pki.Day)
	}
	if got := fmt.Sprint(days("a", "app/tls.crt"), days("b", "app/tls.crt"), days("a", "app/ca.crt"), must(os.Stat(c.Path("a", "app/tls.key"))).Mode()); got != "90 200 1825 -rw-r-----" {
		t.Fatalf("lifetimes and mode: %s", got)
	}

	first := c.Read("a", "app/tls.crt")
	a["sans"] = "other.example"
	if got := faults(t, c); !slices.Equal(got, []string{"a tls.crt names"}) {
		t.Fatalf("the audit found %q", got)
	}
	changed(t, c, c.Site(), "a app/tls.crt names")
	if must(sitetest.Try(site.Undo, c.Job())); !bytes.Equal(first, c.Read("a", "app/tls.crt")) {
		t.Fatal("undo did not bring the certificate back")
	}
	c.Site()

	// A module has no inventory to tell it of the CA.
	s := must(store.Open(c.CADir, store.Options{Now: time.Now()}))
	must(authority.Revoke(s, wire.Selection{Serials: []string{pki.Serial(chainOf(c, "b", "app/tls.crt")[0])}}))
	must(0, s.Commit())
	s.Close()
	changed(t, c, c.Site(), "a app/ca.crl revoked", "b app/ca.crl revoked", "b app/tls.crt revoked", "b app/tls.key revoked")
	c.Vars["pki_retired_hosts"] = "b"
	changed(t, c, c.Site("a"), "a app/ca.crl revoked")
}

func TestNoKubeconfigComesFromADirectoryWithoutKubernetes(t *testing.T) {
	c, _, _ := mesh(t)
	c.Site()
	moduletest.Call(t, kubeconfig.Module, moduletest.Args{"ca_path": c.CADir, "user": "jo", "server": "https://api.example", "dest": filepath.Join(c.Dir, "config")}).Fails("the layout none")
}

func TestARemovedEntryIsOnlyLeftOver(t *testing.T) {
	c, a, _ := mesh(t)
	a["reload"] = "exit 0"
	c.Site()
	delete(c.HostVars["a"], "pki_certificates")
	r := c.Settled()
	if sitetest.Warned(t, r, "left over from the entry app", c.Path("a", "app/tls.key")); r.Hosts["a"].Facts["pki_restart_needed"] != false {
		t.Error("its reload is still pending")
	}
	declare(c, "a", "renamed", "apps", vars{"common_name": "app", "sans": a["sans"], "cert": a["cert"], "key": a["key"], "ca_file": a["ca_file"]})
	if warnings := c.Settled().Hosts["a"].Warnings; len(warnings) > 0 {
		t.Errorf("files that another entry has taken over gave %q", warnings)
	}
}

func TestAMistypedPathIsNeverCalledLeftOver(t *testing.T) {
	c, a, _ := mesh(t)
	c.Site()
	c.Write("a", "company/ca.crt", must(os.ReadFile(filepath.Join(c.CADir, "cas/apps.crt"))))
	c.Write("a", "company/ca.key", must(os.ReadFile(filepath.Join(c.CADir, "cas/apps.key"))))
	right := maps.Clone(a)
	for _, slip := range []vars{
		{"key": filepath.Join(c.CADir, "cas/apps.key")},
		{"ca_file": filepath.Join(c.CADir, "cas/apps.crt")},
		{"cert": c.Path("a", "company/ca.crt"), "key": c.Path("a", "company/ca.key")},
	} {
		maps.Copy(a, slip)
		if r, err := sitetest.Try(site.Site, c.Job()); err == nil && !r.Hosts["a"].Failed {
			t.Errorf("%v was accepted", slip)
		}
		maps.Copy(a, right)
		if warnings := c.Settled().Hosts["a"].Warnings; len(warnings) > 0 {
			t.Errorf("after %v: %q", slip, warnings)
		}
	}
}

func TestWhatIsAtAnEntrysPathsStaysOnlyIfItIsRight(t *testing.T) {
	c, _, _ := mesh(t)
	put := func(host string, ca *pki.CA, p pki.Profile) {
		key := must(pki.GenerateKey(pki.ECDSAP256))
		own := &x509.Certificate{NotAfter: time.Now().Add(pki.Year)}
		cert := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, own, own, key.Public(), key))))
		if p.Usage, p.ValidFor, p.Names = pki.ServerAuth|pki.ClientAuth, pki.Year, []string{"app.example"}; ca != nil {
			cert = must(ca.Issue(p, key.Public(), time.Now()))
		}
		c.Write(host, "app/tls.crt", pki.EncodeCerts(cert))
		c.Write(host, "app/tls.key", must(pki.EncodeKey(key)))
		must(0, os.Chmod(c.Path(host, "app/tls.crt"), 0o644))
	}
	put("a", nil, pki.Profile{})
	changed(t, c, c.Site("a"), "a app/ca.crl missing", "a app/ca.crt missing", "a app/tls.crt issuer", "a app/tls.key issuer")

	ca := must(pki.LoadCA(chainOf(c, "a", "app/ca.crt"), must(pki.ParseKey(must(os.ReadFile(filepath.Join(c.CADir, "cas/apps.key"))), ""))))
	c.Add("pki_hosts", "c")
	declare(c, "c", "app", "apps", nil)
	put("b", ca, pki.Profile{CommonName: "app"})
	put("c", ca, pki.Profile{CommonName: "app", Groups: []string{"system:masters"}})
	changed(t, c, c.Site(), "b app/ca.crl missing", "b app/ca.crt missing", "c app/ca.crl missing", "c app/ca.crt missing", "c app/tls.crt subject", "c app/tls.key subject")

	c.Write("c", "app/ca.crt", pki.EncodeCerts(must(pki.NewCA("more", must(pki.GenerateKey(pki.ECDSAP256)), pki.Year, nil, time.Now())).Cert))
	c.Refused(c.Job(), "in the way of the entry app")
	must(0, os.RemoveAll(c.CADir))
	c.Refused(c.Job(), "no second one is made")
}

func TestAnEntryCannotReachALayoutsFileThroughALink(t *testing.T) {
	t.Parallel()
	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a")
	c.Site()
	must(0, os.Symlink(c.Path("a", ""), c.Path("a", "app")))
	declare(c, "a", "app", "etcd", vars{"cert": c.Path("a", "app/server.crt"), "ca_file": nil})
	c.Refused(c.Job(), "entry app", "is a file of the layout etcd")
}

// reloading has the entries share a command, which fails while the returned file exists. count says how often it has run since it was last asked.
func reloading(t *testing.T, entries ...vars) (broken string, count func() int) {
	log := filepath.Join(t.TempDir(), "log")
	for _, e := range entries {
		e["reload"] = fmt.Sprintf("test ! -e %[1]s.broken && echo >> %[1]s", log)
	}
	return log + ".broken", func() int {
		data, _ := os.ReadFile(log)
		_ = os.Remove(log)
		return len(data)
	}
}

func TestAReloadRunsOnceForEachChange(t *testing.T) {
	c, a, _ := mesh(t)
	broken, count := reloading(t, a, declare(c, "a", "second", "apps", nil))
	pending := func(r *site.Result) string { return fmt.Sprint(r.Hosts["a"].Facts["pki_restart_services"]) }
	if got := pending(c.Site()); got != "[reload:app reload:second]" || count() != 0 {
		t.Fatalf("site left %s pending, or ran the reload", got)
	}
	moduletest.Write(t, broken, nil)
	if r, err := sitetest.Try(rotate.Renew, c.Job()); err == nil || !strings.Contains(err.Error(), "app") || pending(r) != "[reload:app reload:second]" {
		t.Fatalf("a reload that fails gave %v, and left %s pending", err, pending(r))
	}
	must(0, os.Remove(broken))
	for _, want := range []int{1, 0} {
		if r := must(sitetest.Try(rotate.Renew, c.Job())); count() != want || pending(r) != "[]" {
			t.Fatalf("renew did not reload %d times, or left %s pending", want, pending(r))
		}
	}
}

// rotateInPhases replaces all CAs. After each phase, and with either host a phase ahead, a and b accept each other.
func rotateInPhases(t *testing.T, c *sitetest.Cluster, run func(vars), entry string) {
	t.Helper()
	files := func(host, base string) []*x509.Certificate { return chainOf(c, host, entry+"/"+base) }
	old := files("a", "ca.crt")[0]
	for _, phase := range []cadir.Phase{cadir.Trust, cadir.Switch, ""} {
		leaf, trusted := files("a", "tls.crt"), files("a", "ca.crt")
		run(pauseAfter(phase))
		lists := pki.PEMCRLs(c.Read("b", entry+"/ca.crl"))
		for _, ca := range files("b", "ca.crt") {
			if len(lists) != len(files("b", "ca.crt")) || !slices.ContainsFunc(lists, func(l *x509.RevocationList) bool { return l.CheckSignatureFrom(ca) == nil }) {
				t.Fatalf("after the phase %q, the lists are not those of the trusted CAs", phase)
			}
		}
		_, oldLeaf := chains(leaf[0], files("b", "ca.crt"), leaf[1:])
		_, oldTrust := chains(files("b", "tls.crt")[0], trusted, files("b", "tls.crt")[1:])
		if oldLeaf != nil || oldTrust != nil || pki.IssuedBy(files("b", "tls.crt")[0], old) != (phase == cadir.Trust) {
			t.Fatalf("after the phase %q: %v, %v, or the leaf has the wrong issuer", phase, oldLeaf, oldTrust)
		}
	}
	if now := files("b", "ca.crt"); len(now) != 1 || now[0].Equal(old) || len(files("b", "tls.crt")) != 1 {
		t.Fatal("the old CA is not gone")
	}
}

func TestADeclaredCAIsTrustedFirstAndReloadedInEachPhase(t *testing.T) {
	c, a, _ := mesh(t)
	_, count := reloading(t, a)
	c.Site()
	must(sitetest.Try(rotate.Renew, c.Job()))
	count()
	rotateInPhases(t, c, func(extra vars) {
		maps.Copy(c.Vars, extra)
		if must(sitetest.Try(rotate.CAs, c.Job())); count() != 1 {
			t.Fatalf("%v: not one reload", extra)
		}
	}, "app")
	c.Settled()
}

func TestDeclaredCertificatesRotateBesideADatastore(t *testing.T) {
	t.Parallel()
	k := rancherWorld(t, "k3s", nil)
	k.set(vars{"pki_cas": []vars{{"name": "apps"}}})
	k.Add("pki_hosts", "x")
	for _, host := range []string{"a", "b", "x"} {
		declare(k.Cluster, host, "app", "apps", nil)
		declare(k.Cluster, host, "job", "kubernetes", vars{"usage": "client", "kubeconfig": k.Path(host, "job/kubeconfig")})
	}
	k.Site()
	rotateInPhases(t, k.Cluster, func(extra vars) { k.ok(rotate.CAs, extra) }, "app")
	if !pki.IssuedBy(chainOf(k.Cluster, "x", "job/tls.crt")[0], k.certs("b", "tls/client-ca.crt")[0]) || !bytes.Equal(k.Read("x", "job/ca.crt"), k.Read("b", "tls/server-ca.crt")) {
		t.Fatal("the client of Kubernetes has not followed its CAs")
	}
	old := k.Read("x", "app/ca.crt")
	k.ok(rotate.CAs, pauseAfter(cadir.Trust))
	if k.ok(rotate.CAs, abandon, "is abandoned"); !bytes.Equal(old, k.Read("x", "app/ca.crt")) {
		t.Fatal("the old CA's file did not come back")
	}
	k.Settled()
}

func TestADeclaredCAThatCannotBeAdoptedSaysWhatHelps(t *testing.T) {
	t.Parallel()
	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a")
	c.Vars["pki_cas"], c.HostVars["localhost"] = []vars{{"name": "apps"}}, vars{}
	declare(c, "a", "app", "apps", vars{"ca_file": nil})
	declare(c, "localhost", "app", "apps", nil)
	if warnings := c.Site().Warnings; len(warnings) > 0 {
		t.Errorf("what localhost inherits gave %q", warnings)
	}
	must(0, os.RemoveAll(c.CADir))
	c.Vars["pki_adopt"], c.Vars["pki_ca_key_lost"] = true, true
	c.Refused(c.Job(), "move these files away")
	must(0, os.RemoveAll(c.Path("a", "app")))
	c.Site()
}
