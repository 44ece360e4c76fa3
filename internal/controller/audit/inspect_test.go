package audit

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/inspect"
)

type files map[string][]byte

func (f files) write(t *testing.T) string {
	dir := t.TempDir()
	for name, content := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func inspected(t *testing.T, paths ...string) *finding.Report {
	return must(inspect.Paths(t.Context(), paths, usual, now))
}

func TestInspect(t *testing.T) {
	ca, twin, short := mint("ca", 3650, nil, newKey()), mint("ca", 3650, nil, newKey()), mint("short", 100, nil, newKey())
	ending := mint("ending", 3, nil, newKey())
	leaf := func(days int) *pair { return mint("leaf", days, ca, newKey()) }
	good, gone := leaf(200), leaf(-1)
	weak := mint("weak", 200, ca, must(rsa.GenerateKey(rand.Reader, 1024)))
	config := func(trusted, cert, key *pair) []byte {
		return kubeconfig.Render(kubeconfig.Config{
			Server: "https://a", CA: kubeconfig.Source{Data: trusted.certPEM()},
			Cert: kubeconfig.Source{Data: cert.certPEM()}, Key: kubeconfig.Source{Data: key.keyPEM()},
		})
	}
	list := func(signer *pair) []byte {
		issuer := *signer.cert
		issuer.KeyUsage = x509.KeyUsageCRLSign
		revoked := []x509.RevocationListEntry{{SerialNumber: good.cert.SerialNumber, RevocationTime: now}}
		return pki.EncodeCRL(must((&pki.CA{Cert: &issuer, Key: signer.key}).SignCRL(revoked, 1, now)))
	}
	kubeletCA := mint("n-ca@1", -5, nil, newKey())
	for name, c := range map[string]struct {
		files files
		want  []string
	}{
		"healthy, among other files": {files: files{
			"ca.crt": ca.certPEM(), "ca.key": must(pki.EncryptKey(ca.key, "p")), "a.crt": good.certPEM(), "a.key": good.keyPEM(), "b.der": good.cert.Raw,
			"admin.conf": config(ca, good, good), "etcd.conf": []byte("A=b\n"), "manifests/etcd.yaml": []byte("kind: Pod\n"),
			"request.pem": must(pki.NewCSR(good.key, "a", "")), "sa.pub": must(pki.EncodePublicKeys(good.key.Public())),
			"other/no-issuer.crt": mint("x", 50, short, newKey()).certPEM(),
		}},
		"thresholds": {
			files{"31.crt": leaf(31).certPEM(), "30.crt": leaf(30).certPEM(), "8.crt": leaf(8).certPEM(), "7.crt": leaf(7).certPEM(), "gone.crt": gone.certPEM()},
			[]string{"warning expiring 30.crt", "warning expiring 8.crt", "critical expiring 7.crt", "critical expired gone.crt"},
		},
		"not yet": {
			files{"a.crt": mint("a", 99, ca, newKey(), func(c *x509.Certificate) { c.NotBefore = now.Add(pki.Day) }).certPEM()},
			[]string{"critical not_yet_valid a.crt"},
		},
		"chain ends first": {
			files{"short.crt": short.certPEM(), "a.crt": mint("a", 365, short, newKey()).certPEM(), "ending.crt": ending.certPEM(), "b.crt": mint("b", 365, ending, newKey()).certPEM()},
			[]string{"warning issuer a.crt", "critical expiring ending.crt", "critical expiring b.crt"},
		},
		"a renewed CA beside its old self": {files: files{"ca.crt": slices.Concat(mint("ca", -9, nil, ca.key).certPEM(), ca.certPEM()), "a.crt": good.certPEM()}},
		"keys": {
			files{"a.crt": good.certPEM(), "a.key": gone.keyPEM(), "b.pem": good.certPEM(), "b-key.pem": gone.keyPEM(), "c.pem": slices.Concat(good.certPEM(), gone.keyPEM()), "w.crt": weak.certPEM()},
			[]string{"critical key_mismatch a.crt", "critical key_mismatch b.pem", "critical key_mismatch c.pem", "warning key_type w.crt"},
		},
		"another CA of the same name": {files{"ca.crt": twin.certPEM(), "a.crt": good.certPEM(), "b/ca.crt": ca.certPEM(), "b/b.crt": good.certPEM()}, []string{"critical issuer a.crt"}},
		"damage": {
			files{"empty.crt": nil, "cut.pem": good.certPEM()[:200], "cut.key": good.keyPEM()[:99], "admin.conf": []byte("{"), "good.crt": good.certPEM()},
			[]string{"critical unreadable empty.crt", "critical unreadable cut.pem", "critical unreadable cut.key", "critical unreadable admin.conf"},
		},
		"kubeconfigs": {
			files{"old": config(ca, gone, gone), "mixed": config(ca, good, gone), "foreign": config(twin, good, good), "by-path": kubeconfig.Render(kubeconfig.Config{CA: kubeconfig.Source{Path: "no.crt"}})},
			[]string{"critical expired old", "critical key_mismatch mixed", "critical issuer foreign", "warning missing by-path"},
		},
		"a kubeconfig without its key": {
			files{"admin.conf": kubeconfig.Render(kubeconfig.Config{Server: "https://a", Cert: kubeconfig.Source{Data: good.certPEM()}})}, []string{"critical unreadable admin.conf"},
		},
		"service-account keys": {
			files{
				"a/sa.key": good.keyPEM(), "a/sa.pub": must(pki.EncodePublicKeys(gone.key.Public(), good.key.Public())),
				"b/sa.key": good.keyPEM(), "b/sa.pub": must(pki.EncodePublicKeys(gone.key.Public())), "c/sa.key": good.keyPEM(), "c/sa.pub": []byte("junk"),
			},
			[]string{"critical key_mismatch sa.pub", "critical unreadable sa.pub"},
		},
		"a list for each CA of a rotation": {
			files{"a.crt": good.certPEM(), "ca.crl": slices.Concat(list(short), list(ca))}, []string{"critical revoked a.crt"},
		},
		"a host's state folder": {
			files{"a/state.json": []byte("{}"), "a/sealing.key": make([]byte, 32), "a/replaced/1/server.crt": gone.certPEM(), "b/replaced/other.crt": gone.certPEM()},
			[]string{"critical expired other.crt"},
		},
		"what was replaced": {
			files{
				"kubelet-client-2029-01-01-00-00-00.pem": gone.certPEM(), "kubelet-client-current.pem": good.certPEM(), "certwright.json": []byte("{}"), "retired/ca.crt": gone.certPEM(),
				"kubelet.crt": slices.Concat(mint("n@1", -5, kubeletCA, newKey()).certPEM(), kubeletCA.certPEM()),
			},
			[]string{"warning expired kubelet.crt"},
		},
	} {
		t.Run(name, func(t *testing.T) { expect(t, inspected(t, c.files.write(t)), c.want...) })
	}
}

func TestInspectOddPaths(t *testing.T) {
	ca := mint("ca", 3650, nil, newKey())
	dir := files{"ssl/ca.crt": ca.certPEM(), "ssl/it's.key": ca.keyPEM(), "empty/notes.txt": []byte("hello")}.write(t)
	for _, err := range []error{
		os.Symlink("ssl", dir+"/pki"), os.Symlink("..", dir+"/ssl/loop"), os.Symlink("nothing", dir+"/dangling.crt"),
		syscall.Mkfifo(dir+"/pipe.crt", 0o600), os.Chmod(dir+"/ssl/it's.key", 0o644),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	r := inspected(t, dir, dir+"/pki/ca.crt")
	expect(t, r, "critical missing dangling.crt", "warning mode it's.key")
	if len(r.Certificates) != 1 || !strings.HasSuffix(r.Findings[1].Fix, `/ssl/it'"'"'s.key'`) {
		t.Errorf("%d certificates; fix %s", len(r.Certificates), r.Findings[1].Fix)
	}
	expect(t, inspected(t, dir+"/absent", dir+"/pipe.crt"), "unknown missing absent", "unknown unreadable pipe.crt")
	expect(t, inspected(t, dir+"/empty"), "unknown missing empty")
	expect(t, inspected(t, dir+"/empty/notes.txt"), "critical unreadable notes.txt")
}

func TestInspectNamesKubeadmsCommand(t *testing.T) {
	ca := mint("ca", 3650, nil, newKey())
	gone := mint("leaf", -1, ca, newKey()).certPEM()
	dir := files{"ca.key": ca.keyPEM(), "front-proxy-ca.key": ca.keyPEM(), "apiserver.crt": gone, "etcd/peer.crt": gone}.write(t)
	// Without its CA's key, kubeadm cannot renew etcd's.
	if f := inspected(t, dir).Findings; f[0].Fix != judge.Command("kubeadm", "certs", "renew", "apiserver", "--cert-dir", dir) || f[1].Fix != inspect.AnyAudit {
		t.Errorf("findings: %+v", f)
	}
}

func TestOneLimitAloneMovesTheOther(t *testing.T) {
	for given, want := range map[[2]string]judge.Limits{
		{"", ""}: usual, {"3d", "9d"}: {}, {"soon", ""}: {},
		{"3d", ""}: {Warning: 3 * pki.Day, Critical: 3 * pki.Day}, {"", "60"}: {Warning: 60 * pki.Day, Critical: 60 * pki.Day},
	} {
		if got, err := judge.ParseLimits(given[0], given[1]); (err != nil) != (want == judge.Limits{}) || err == nil && got != want {
			t.Errorf("%q: got %v, %v", given, got, err)
		}
	}
}

func TestKubeconfigEntriesThatNoContextNames(t *testing.T) {
	ca := mint("ca", 3650, nil, newKey())
	user := func(name string, days int) string {
		p := mint(name, days, ca, newKey())
		return fmt.Sprintf("- {name: %s, user: {client-certificate-data: %s, client-key-data: %s}}\n",
			name, base64.StdEncoding.EncodeToString(p.certPEM()), base64.StdEncoding.EncodeToString(p.keyPEM()))
	}
	ending := base64.StdEncoding.EncodeToString(mint("ending", 2, nil, newKey()).certPEM())
	r := inspected(t, files{
		"hook.kubeconfig": []byte("users:\n" + user("hook", 400)),
		"spare.yaml":      []byte("contexts:\n- {name: x, context: {cluster: c, user: daily}}\nusers:\n" + user("daily", 400) + user("spare", 2)),
		"discovery.yaml":  []byte("clusters:\n- {name: '', cluster: {certificate-authority-data: " + ending + "}}\n"),
		"cloud-init.yaml": []byte("users:\n- default\n"),
	}.write(t))
	expect(t, r, "critical expiring spare.yaml", "critical expiring discovery.yaml")
}
