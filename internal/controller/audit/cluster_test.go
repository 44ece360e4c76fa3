package audit_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/probe"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type cluster struct {
	*sitetest.Cluster
	t *testing.T
}

// served returns a cluster after the site playbook: a and b are members, and w is a client or worker.
func served(t *testing.T, name string) cluster {
	groups := []string{"etcd:a,b", "etcd_clients:w"}
	if must(layout.Get(name)).ServiceCIDR != "" {
		groups = []string{"control_plane:a,b", "etcd:a,b", "workers:w"}
	}
	c := cluster{sitetest.New(t, t.TempDir(), name, groups...), t}
	maps.Copy(c.Vars, sitetest.Vars{"pki_endpoints": []string{}, "pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256"})
	if name == "openshift" {
		c.Vars["pki_owner"] = fmt.Sprint(os.Getuid())
	}
	c.Site()
	return c
}

// untouched takes away all that shows that certwright has been there.
func (c cluster) untouched() cluster {
	for _, name := range []string{"pki_ca_host", "pki_ca_dir", "pki_layout", "pki_key_type"} {
		delete(c.Vars, name)
	}
	for _, vars := range c.HostVars {
		c.check(os.RemoveAll(vars["pki_state_dir"].(string)))
	}
	return c
}

func (c cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) audit(want ...string) *finding.Report {
	c.t.Helper()
	return c.auditJob(c.Job(), want...)
}

// auditJob compares the findings with lines of "severity reason host file", and checks that nothing was written.
func (c cluster) auditJob(job *site.Job, want ...string) *finding.Report {
	c.t.Helper()
	before := c.Snapshot()
	r, err := audit.Examine(c.t.Context(), job, audit.Caller{})
	c.check(err)
	var got []string
	for _, f := range r.Findings {
		got = append(got, strings.TrimSuffix(fmt.Sprint(f.Severity, " ", f.Reason, " ", f.Host, " ", filepath.Base(f.Path)), " ."))
	}
	audit.CheckFixes(c.t, r)
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		c.t.Fatalf("findings are %q, want %q\n%s", got, want, strings.Join(report.Brief(r, 50), "\n"))
	}
	if touched := c.Differences(before); len(touched) > 0 || bytes.Contains(c.Output, []byte("PRIVATE KEY")) {
		c.t.Errorf("the audit touched %q, or showed a key", touched)
	}
	return r
}

// follow does what a finding's "certwright apply" says.
func (c cluster) follow(fix string) {
	c.t.Helper()
	words, ok := strings.CutPrefix(fix, "certwright apply")
	if !ok {
		c.t.Fatalf("the fix is %s", fix)
	}
	var limit []string
	saved := maps.Clone(c.Vars)
	for pair := range slices.Chunk(strings.Fields(words), 2) {
		if name, value, isVariable := strings.Cut(pair[1], "="); isVariable {
			c.Vars[name] = value
		} else {
			limit = pair[1:]
		}
	}
	c.Site(limit...)
	c.Vars = saved
}

func (c cluster) cert(host, file string) *x509.Certificate {
	return must(pki.ParseCerts(c.Read(host, file)))[0]
}

func (c cluster) ca(base string) *pki.CA {
	read := func(ending string) []byte { return must(os.ReadFile(filepath.Join(c.CADir, base+ending))) }
	return must(pki.LoadCA(must(pki.ParseCerts(read(".crt"))), must(pki.ParseKey(read(".key"), ""))))
}

func newCA(name string) *pki.CA {
	return must(pki.NewCA(name, must(pki.GenerateKey(pki.ECDSAP256)), pki.Year*5, nil, time.Now().Add(-pki.Year)))
}

// resign gives a leaf another issuer or end, and keeps the rest.
func (c cluster) resign(host, file string, ca *pki.CA, left time.Duration) {
	cert := c.cert(host, file)
	cert.NotBefore, cert.NotAfter, cert.AuthorityKeyId = time.Now().Add(-300*pki.Day), time.Now().Add(left), nil
	der := must(x509.CreateCertificate(nil, cert, ca.Cert, cert.PublicKey, ca.Key))
	c.Write(host, file, pki.EncodeCerts(must(x509.ParseCertificate(der))))
}

func TestHealthyClustersHaveNoFindings(t *testing.T) {
	for _, name := range sitetest.Layouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := served(t, name)
			c.check(filepath.WalkDir(c.CADir, func(path string, _ os.DirEntry, err error) error {
				if regexp.MustCompile(`ca(\.key|-key\.pem)$`).MatchString(path) {
					return os.Remove(path)
				}
				return err
			}))
			job := c.Job()
			job.Inventory.Hosts["a"].Unresolved = map[string]string{"pki_ca_passphrase": "it is in a vault"}
			managed := c.auditJob(job)
			if slices.Sort(c.Calls); !slices.Equal(c.Calls, []string{"a node.audit", "b node.audit", "localhost ca.describe", "w node.audit"}) {
				t.Errorf("calls: %q", c.Calls)
			}
			r := c.untouched().audit()
			if want := strings.Replace(name, "openshift", "etcd", 1); r.Layout != want || len(r.Certificates) < len(managed.Certificates)-5 || len(r.Certificates) < 7 {
				t.Errorf("detected %s, with %d of %d certificates", r.Layout, len(r.Certificates), len(managed.Certificates))
			}
		})
	}
}

func TestFaultsAndTheirFixes(t *testing.T) {
	for name, test := range map[string]struct {
		layout string
		spoil  func(c cluster)
		want   []string
	}{
		"dates": {"etcd", func(c cluster) {
			for file, left := range map[string]time.Duration{"server.crt": -time.Hour, "peer.crt": 3 * pki.Day, "client.crt": 20 * pki.Day} {
				c.resign("a", file, c.ca("ca"), left)
			}
			c.resign("b", "peer.crt", c.ca("ca"), 60*pki.Day)
		}, []string{"critical expired a server.crt", "critical expiring a peer.crt", "warning expiring a client.crt"}},
		"a wrong name on a certificate that is due": {"etcd", func(c cluster) {
			c.resign("w", "client.crt", c.ca("ca"), 60*pki.Day)
			c.HostVars["w"]["pki_name"], c.HostVars["b"]["pki_extra_sans"] = "other", "new.example"
		}, []string{"warning subject w client.crt", "warning names b server.crt", "warning names b peer.crt"}},
		"keys": {"etcd", func(c cluster) {
			c.Write("a", "server.key", c.Read("a", "peer.key"))
			c.check(os.Remove(c.Path("b", "peer.key")))
			c.check(os.Chmod(c.Path("w", "client.key"), 0o644))
			c.check(os.Chmod(c.Path("a", "peer.key"), 0o640))
			c.HostVars["w"]["pki_key_type"] = "ecdsa-p384"
		}, []string{"critical key_mismatch a server.crt", "critical missing b peer.key", "warning mode w client.key", "warning mode a peer.key", "warning key_type w client.crt"}},
		"damage": {"etcd", func(c cluster) {
			c.Write("a", "server.crt", nil)
			c.Write("a", "peer.key", []byte("junk"))
			c.Write("b", "ca.crt", c.Read("b", "ca.crt")[:100])
			c.check(os.RemoveAll(c.Path("w", "")))
		}, []string{"critical unreadable a server.crt", "critical unreadable a peer.key", "critical unreadable b ca.crt", "critical missing w ca.crl", "critical missing w ca.crt", "critical missing w client.crt"}},
		"a leaf from a CA of the same name": {"etcd", func(c cluster) { c.resign("a", "peer.crt", newCA("etcd-ca"), pki.Year) }, []string{"critical issuer a peer.crt"}},
		"a host with another CA": {"etcd", func(c cluster) { c.Write("w", "ca.crt", pki.EncodeCerts(newCA("etcd-ca").Cert)) },
			[]string{"critical issuer w ca.crt", "critical issuer w client.crt"}},
		"kubeconfigs": {"kubeadm", func(c cluster) {
			c.Write("a", "admin.conf", must(kubeconfig.UpdateOwn(c.Read("a", "admin.conf"), kubeconfig.Owner{Program: true}, kubeconfig.Config{Server: "https://elsewhere:1"})))
			c.Write("b", "scheduler.conf", []byte(":"))
			c.Write("a", "scheduler.conf", regexp.MustCompile(`client-certificate-data: .*`).ReplaceAll(c.Read("a", "scheduler.conf"), []byte("token: t")))
			c.Write("w", "kubelet.conf", regexp.MustCompile(`(authority-data: .{40}).*`).ReplaceAll(c.Read("w", "kubelet.conf"), []byte("$1")))
			c.check(os.Chmod(c.Path("b", "admin.conf"), 0o644))
		}, []string{"warning content a admin.conf", "warning content a scheduler.conf", "warning content w kubelet.conf", "critical unreadable b scheduler.conf", "warning mode b admin.conf"}},
		"a host with another secret": {"kubeadm", func(c cluster) { c.Write("b", "pki/sa.key", c.Read("b", "pki/apiserver.key")) },
			[]string{"critical content b sa.key", "critical key_mismatch b sa.pub"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := served(t, test.layout)
			test.spoil(c)
			var fixes []string
			for _, f := range c.audit(test.want...).Findings {
				fixes = append(fixes, f.Fix)
			}
			// The longest is the one that lifts a conflict, which stops all others.
			slices.SortFunc(fixes, func(a, b string) int { return len(b) - len(a) })
			for _, fix := range slices.Compact(fixes) {
				c.follow(fix)
			}
			c.audit()
		})
	}
}

func (c cluster) revoke(what wire.Selection) {
	s := must(store.Open(c.CADir, store.Options{Now: time.Now()}))
	defer s.Close()
	must(authority.Revoke(s, what))
	must(authority.UpdateCRLs(s, nil))
	c.check(s.Commit())
}

func TestRevokedAndStillInUse(t *testing.T) {
	t.Parallel()
	c := served(t, "etcd")
	c.Vars["pki_crl"] = true
	c.Site()
	c.HostVars["a"]["pki_endpoints"] = c.listen(must(tls.LoadX509KeyPair(c.Path("a", "server.crt"), c.Path("a", "server.key"))), c.ca("ca").Cert)
	c.audit()
	c.revoke(wire.Selection{Serials: []string{pki.Serial(c.cert("a", "server.crt"))}})
	c.audit("critical revoked a server.crt", "warning revoked a ca.crl", "warning revoked b ca.crl", "warning revoked w ca.crl")
	c.Site()
	c.audit("critical revoked a server.crt", "critical not_served a server.crt")
}

func TestKeysThatARevokedHostHeld(t *testing.T) {
	t.Parallel()
	c := served(t, "kubeadm")
	c.revoke(wire.Selection{Hosts: []string{"b"}})
	r := c.auditJob(c.Job("w"), slices.Repeat([]string{"warning revoked localhost ca"}, 4)...)
	if fix := r.Findings[0].Fix; !strings.HasPrefix(fix, "certwright rotate-ca -e pki_rotate_cas=") {
		t.Errorf("the fix is %s", fix)
	}
}

func TestACAThatEnds(t *testing.T) {
	t.Parallel()
	c := cluster{sitetest.New(t, t.TempDir(), "etcd", "etcd_clients:w"), t}
	c.Vars["pki_ca_valid_for"] = "20d"
	c.Site()
	delete(c.Vars, "pki_ca_valid_for")
	r := c.audit("warning expiring localhost ca.crt", "warning expiring w ca.crt", "warning expiring w client.crt")
	c.Vars["pki_audit_warning"] = "19d"
	c.audit()
	delete(c.Vars, "pki_audit_warning")
	c.follow(r.Findings[2].Fix)
	c.audit()
}

func TestHostsThatAllDifferAreNotOverwritten(t *testing.T) {
	t.Parallel()
	c := served(t, "kubeadm")
	key := must(pki.GenerateKey(pki.ECDSAP256))
	for _, host := range []string{"a", "b"} {
		c.Write(host, "pki/sa.key", must(pki.EncodeKey(key)))
		c.Write(host, "pki/sa.pub", must(pki.EncodePublicKeys(key.Public())))
	}
	c.follow(c.audit("critical content a sa.key", "critical content a sa.pub", "critical content b sa.key", "critical content b sa.pub").Findings[0].Fix)
	if c.audit(); !bytes.Equal(c.Read("a", "pki/sa.key"), must(pki.EncodeKey(key))) {
		t.Error("the fix replaced the hosts' key")
	}
}

func TestAKubeletThatLostItsPair(t *testing.T) {
	t.Parallel()
	c := served(t, "kubespray")
	const conf = "../../../kubernetes/kubelet.conf"
	config := must(kubeconfig.Parse(c.Read("a", conf)))
	config.Cert = kubeconfig.Source{Path: c.Dir + "/kubelet-client-current.pem"}
	config.Key = config.Cert
	c.Write("a", conf, kubeconfig.Render(config))
	fix := c.audit("critical missing a kubelet.conf").Findings[0].Fix
	c.check(exec.Command("sh", "-c", strings.Split(fix, "'")[1]).Run())
	c.Site()
	c.audit()
}

func TestWithoutACADirectory(t *testing.T) {
	t.Parallel()
	c := served(t, "kubeadm")
	ca := c.ca("pki/ca")
	c.untouched()
	// None of this is a fault in a cluster that someone else made.
	c.HostVars["a"]["ansible_host"], c.HostVars["b"]["pki_name"] = "127.9.9.9", "alias"
	for _, file := range []string{"pki/ca.key", "super-admin.conf"} {
		c.check(os.Remove(c.Path("a", file)))
	}
	c.check(os.Chmod(c.Path("a", "pki/apiserver.key"), 0o640))
	c.audit()

	const pem = "../../var/lib/kubelet/pki/kubelet-client-current.pem"
	config := must(kubeconfig.Parse(c.Read("w", "kubelet.conf")))
	c.Write("w", pem, config.Cert.Data)
	c.resign("w", pem, ca, 2*pki.Day)
	c.Write("w", pem, slices.Concat(c.Read("w", pem), config.Key.Data))
	config.Cert = kubeconfig.Source{Path: c.Path("w", pem)}
	config.Key = config.Cert
	c.Write("w", "kubelet.conf", kubeconfig.Render(config))
	c.HostVars["a"]["pki_extra_sans"] = "api.example"
	c.Write("b", "pki/front-proxy-ca.crt", pki.EncodeCerts(newCA("front-proxy-ca").Cert))
	c.Write("b", "pki/etcd/ca.crt", append(c.Read("b", "pki/etcd/ca.crt"), pki.EncodeCerts(newCA("next").Cert)...))
	c.Write("b", "pki/sa.key", c.Read("b", "pki/apiserver.key"))
	c.check(os.Remove(c.Path("b", "scheduler.conf")))
	c.audit(
		"critical expiring w kubelet-client-current.pem", "warning names a apiserver.crt",
		"critical issuer b front-proxy-ca.crt", "critical issuer b front-proxy-client.crt", "critical key_mismatch b front-proxy-ca.key",
		"warning rotation b ca.crt", "critical content b sa.key", "critical key_mismatch b sa.pub", "critical missing b scheduler.conf",
	)
}

func TestAdoptionIsTheFixWithoutACADirectory(t *testing.T) {
	t.Parallel()
	c := served(t, "k3s")
	c.resign("a", "tls/client-admin.crt", c.ca("tls/client-ca"), -time.Hour)
	c.untouched().Vars["pki_ca_dir"] = c.Dir + "/new"
	c.follow(c.audit("critical expired a client-admin.crt").Findings[0].Fix)
	c.audit()
}

// A slowClock is a transport on which one host's clock is off.
type slowClock struct {
	transport.Transport
	host string
	by   time.Duration
}

func (s slowClock) Call(ctx context.Context, host, module string, args []byte) ([]byte, error) {
	out, err := s.Transport.Call(ctx, host, module, args)
	if host == s.host {
		out = regexp.MustCompile(`"clock":"[^"]+"`).ReplaceAll(out, fmt.Appendf(nil, `"clock":%q`, time.Now().Add(-s.by).Format(time.RFC3339)))
	}
	return out, err
}

func TestHostsAndTheCADirectory(t *testing.T) {
	t.Parallel()
	c := served(t, "etcd")
	for by, want := range map[time.Duration]string{-time.Hour: "warning", 3 * time.Minute: "warning", time.Hour: "critical"} {
		job := c.Job()
		job.Transport = slowClock{c, "b", by}
		c.auditJob(job, want+" clock_skew b")
	}
	c.Down["a"], c.Down["localhost"] = true, true
	if r := c.audit("unknown unreachable a", "unknown unreachable localhost"); len(r.Certificates) != 6 || r.Status.ExitStatus() != 3 {
		t.Errorf("%d certificates, status %s", len(r.Certificates), r.Status)
	}
	clear(c.Down)

	c.check(os.Mkdir(filepath.Join(c.CADir, cadir.RotationDir), 0o700))
	c.check(os.WriteFile(filepath.Join(c.CADir, cadir.RotationDir, "ca.crt"), pki.EncodeCerts(newCA("next").Cert), 0o600))
	c.auditJob(c.Job("w"), "warning rotation localhost ca.crt", "warning content w ca.crt")

	c.check(os.RemoveAll(c.CADir))
	c.audit("critical missing localhost ca")
	for _, host := range c.untouched().Groups["all"] {
		c.check(os.RemoveAll(c.Path(host, "")))
	}
	c.auditJob(c.Job("a"), "unknown missing a pki")
}

// listen serves one of a host's pairs as it is now, to clients of the given CA.
func (c cluster) listen(pair tls.Certificate, clientCA *x509.Certificate) string {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	server.TLS.ClientCAs.AddCert(clientCA)
	server.StartTLS()
	c.t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestTheDynamicCertificateOfK3s(t *testing.T) {
	t.Parallel()
	c := served(t, "k3s")
	dynamic := func(ca *pki.CA, left time.Duration) string {
		key := must(pki.GenerateKey(pki.ECDSAP256))
		cert := must(ca.Issue(pki.Profile{CommonName: "k3s", Groups: []string{"k3s"}, Usage: pki.ServerAuth, ValidFor: left}, key.Public(), time.Now()))
		return c.listen(probe.Pair([]*x509.Certificate{cert}, key), ca.Cert)
	}
	const base = "tls/serving-kube-apiserver"
	api := c.listen(must(tls.LoadX509KeyPair(c.Path("a", base+".crt"), c.Path("a", base+".key"))), c.ca("tls/client-ca").Cert)
	c.HostVars["a"]["pki_endpoints"] = []string{api, dynamic(c.ca("tls/server-ca"), pki.Year)}
	c.HostVars["b"]["pki_endpoints"] = api // As through a load balancer.
	if r := c.audit(); r.Listeners[0].State != finding.Current || r.Listeners[1].State != finding.SelfManaged {
		t.Errorf("listeners: %+v", r.Listeners)
	}
	delete(c.HostVars["b"], "pki_endpoints")

	ending, foreign := dynamic(c.ca("tls/server-ca"), pki.Day), dynamic(newCA("former"), pki.Year)
	c.HostVars["a"]["pki_endpoints"], c.HostVars["a"]["pki_extra_sans"] = []string{api, ending, foreign}, "new.example"
	c.Site()
	c.audit("warning not_served a serving-kube-apiserver.crt", "critical expiring a "+ending, "warning not_served a "+foreign)
}
