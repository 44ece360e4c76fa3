package site_test

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
)

// orphan takes the CA directory away, and asks for adoption.
func orphan(c *sitetest.Cluster) {
	must(c.T, os.RemoveAll(c.CADir))
	c.Vars["pki_adopt"] = true
}

func TestAdoptionGetsEveryCAAndSecretBack(t *testing.T) {
	for _, name := range []string{"kubeadm", "k3s", "k3s-legacy", "rke2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, t.TempDir(), name)
			c.Vars["pki_encrypt_secrets"], c.Vars["pki_token"] = true, "the-join-password"
			c.Site()
			precious := c.Precious()
			orphan(c)
			delete(c.Vars, "pki_encrypt_secrets")
			delete(c.Vars, "pki_token")

			c.Down["b"] = true
			c.Refused(c.Job("a"), "b:", "cannot be asked")
			c.Down["b"] = false
			adopted := c.Adopts()
			if len(adopted.Changes) == 0 || bytes.Contains(c.Output, []byte("PRIVATE KEY")) || bytes.Contains(c.Output, []byte("the-join-password")) {
				t.Errorf("adoption changed %v, or printed a secret", adopted.Changes)
			}
			c.Keeps(precious)
			c.Sound()
		})
	}
}

func TestAdoptedNamesStayUntilTheyAreDropped(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubeadm")
	c.HostVars["a"]["pki_extra_sans"] = "old.example.com"
	c.Site()
	orphan(c)
	delete(c.HostVars["a"], "pki_extra_sans")
	sitetest.Warned(t, c.Adopts(), `pki_extra_sans: ["old.example.com"]`, "pki_drop_names")

	has := func() bool {
		return slices.Contains(pki.NamesOf(certOf(c, "a", "pki/apiserver.crt")), "old.example.com")
	}
	must(t, os.Remove(c.Path("a", "pki/apiserver.key")))
	if sitetest.Warned(t, c.Site(), "old.example.com"); !has() {
		t.Fatal("a reissue dropped the name")
	}
	c.Vars["pki_drop_names"] = true
	if c.Site(); has() || warnings(c.Settled()) != "" {
		t.Fatal("the name was not dropped")
	}
}

// adoptedBehindABalancer is a cluster whose endpoint and service network the inventory does not know.
func adoptedBehindABalancer(t *testing.T, prepare func(*sitetest.Cluster)) *sitetest.Cluster {
	t.Helper()
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_api_endpoint"], c.Vars["pki_service_cidr"] = "https://lb.example.com:8443", "10.200.0.0/16"
	c.HostVars["a"]["pki_extra_sans"] = "only-a.example.com"
	c.Site()
	delete(c.Vars, "pki_api_endpoint")
	delete(c.Vars, "pki_service_cidr")
	delete(c.HostVars["a"], "pki_extra_sans")
	orphan(c)
	prepare(c)
	c.Adopts()
	return c
}

func TestOwningKeptNamesReissuesNothing(t *testing.T) {
	c := adoptedBehindABalancer(t, func(*sitetest.Cluster) {})
	c.HostVars["a"]["pki_extra_sans"] = "10.200.0.1,lb.example.com,only-a.example.com"
	equal(t, c.Changes(c.Site()))
	c.Settled()

	// The default service address is still lacking, which matters once the inventory states it.
	c.Vars["pki_service_cidr"] = "10.96.0.0/12"
	equal(t, c.Changes(c.Site("a")), "a pki/apiserver.crt names")
}

func TestAdoptionKeepsTheServerOfAKubeletWhosePairIsGone(t *testing.T) {
	adoptedBehindABalancer(t, func(c *sitetest.Cluster) {
		pair := kubeconfig.Source{Path: c.Dir + "/kubelet-client-current.pem"}
		rotated, err := kubeconfig.UpdateOwn(c.Read("c", "kubelet.conf"), kubeconfig.Owner{Program: true}, kubeconfig.Config{Cert: pair, Key: pair})
		must(t, err)
		c.Write("c", "kubelet.conf", rotated)
	})
}

func TestHostsThatDisagreeAreListed(t *testing.T) {
	c, other := ready(t, "kubeadm"), ready(t, "kubeadm")
	rewind := c.Checkpoint()
	for _, files := range [][]string{{"pki/ca.crt", "pki/ca.key"}, {"pki/sa.key"}} {
		rewind()
		orphan(c)
		for _, file := range files {
			c.Write("b", file, other.Read("b", file))
		}
		c.HostVars["b"]["pki_overwrite"] = false
		c.Refused(c.Job(), "disagree about "+files[0], "\n  a", "\n  b: ", "pki_overwrite")

		c.HostVars["b"]["pki_overwrite"] = true
		c.Site()
		if !bytes.Equal(c.Read("b", files[0]), c.Read("a", files[0])) {
			t.Fatalf("%s was not overwritten", files[0])
		}
		kept, _ := filepath.Glob(c.HostVars["b"]["pki_state_dir"].(string) + "/*/replaced/*/*-" + filepath.Base(files[len(files)-1]))
		if len(kept) != 1 {
			t.Fatalf("the replaced key is in %q", kept)
		}
	}
}

func TestAnOlderCopyOfTheDirectoryStopsTheRun(t *testing.T) {
	c := ready(t, "kubeadm")
	older := t.TempDir()
	must(t, os.CopyFS(older, os.DirFS(c.CADir)))
	c.Vars["pki_encrypt_secrets"] = true
	c.Site()
	precious := c.Precious()
	must(t, os.RemoveAll(c.CADir))
	must(t, os.CopyFS(c.CADir, os.DirFS(older)))

	c.Refused(c.Job(), "pki_adopt")
	delete(c.Vars, "pki_encrypt_secrets")
	c.Refused(c.Job(), "older copy", "pki_adopt")
	c.Vars["pki_adopt"] = true
	sitetest.Warned(t, c.Adopts(), "repeat any revocation")
	c.Keeps(precious)
}

func TestAKeyThatWasRotatedByHandIsKept(t *testing.T) {
	c, other := ready(t, "kubeadm"), ready(t, "kubeadm")
	old := c.Read("a", "pki/sa.key")
	for _, host := range []string{"a", "b"} {
		c.Write(host, "pki/sa.key", other.Read("a", "pki/sa.key"))
		c.Write(host, "pki/sa.pub", other.Read("a", "pki/sa.pub"))
	}
	c.Refused(c.Job(), "sa.key", "pki_adopt")
	c.Vars["pki_adopt"] = true
	c.Adopts()
	retired, _ := filepath.Glob(c.CADir + "/retired/*/pki/sa.key")
	if len(retired) != 1 {
		t.Fatalf("retired: %q", retired)
	}
	if data, _ := os.ReadFile(retired[0]); !bytes.Equal(data, old) {
		t.Fatal("the old key was not retired")
	}
}

func TestAnUnreadableEncryptionConfigurationIsLeftAlone(t *testing.T) {
	const file = "pki/encryption-config.yaml"
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_encrypt_secrets"] = true
	c.Site()
	whole := c.Read("a", file)
	c.Write("a", file, whole[:len(whole)-20])
	c.Refused(c.Job(), file, "may exist nowhere else")
	c.Write("a", file, whole)
	must(t, os.WriteFile(filepath.Join(c.CADir, file), whole[:len(whole)-20], 0o600))
	c.Refused(c.Job(), file, "No new one is made")
	c.Write("a", file, nil)
	orphan(c)
	c.Refused(c.Job(), "cannot adopt a:", file)
}

func TestAdoptionMakesNoCAThatTheClusterLacks(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_external_etcd"] = true
	c.Site()
	orphan(c)
	delete(c.Vars, "pki_external_etcd")
	sitetest.Warned(t, c.Adopts(), "etcd/ca", "pki_external_etcd")
	c.Vars["pki_external_etcd"] = true
	if w := warnings(c.Settled()); w != "" {
		t.Errorf("warned: %s", w)
	}
	c.Vars["pki_external_etcd"], c.Vars["pki_drop_adopted"] = false, true
	if got := c.Changes(c.Site()); !slices.Contains(got, "a pki/etcd/server.crt missing") {
		t.Fatalf("changes: %q", got)
	}
	delete(c.Vars, "pki_drop_adopted")
	c.Settled()
}

func TestAdoptionSaysWhatIsMissing(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.Vars["pki_adopt"] = true
	c.Refused(c.Job(), "no host has a CA", "pki_root")

	c = ready(t, "etcd")
	orphan(c)
	c.Refused(c.Job(), "no host has its key", "import_from", "pki_ca_key_lost")

	c = ready(t, "kubeadm")
	orphan(c)
	c.Write("a", "pki/front-proxy-ca.crt", nil)
	c.Write("b", "pki/front-proxy-ca.crt", nil)
	c.Refused(c.Job(), "cannot adopt a:", "front-proxy-ca.crt: it is empty")
}

func TestAdoptionAddsTheKeyThatVerifiesTokens(t *testing.T) {
	c := ready(t, "kubeadm")
	right := c.Read("a", "pki/sa.pub")
	wrong, err := pki.EncodePublicKeys(certOf(c, "a", "pki/apiserver.crt").PublicKey)
	must(t, err)
	orphan(c)
	c.Write("a", "pki/sa.pub", wrong)
	c.Write("b", "pki/sa.pub", wrong)
	equal(t, c.Changes(c.Site()), "a pki/sa.pub content", "b pki/sa.pub content")
	delete(c.Vars, "pki_adopt")
	c.Add("control_plane", "new")
	c.Site()
	for _, host := range []string{"a", "b", "new"} {
		equal(t, []string{string(c.Read(host, "pki/sa.pub"))}, string(right)+string(wrong))
	}
	c.Settled()
}

func TestALostKeyThatTurnsUpIsTakenBack(t *testing.T) {
	c := ready(t, "kubeadm")
	key := c.Read("a", "pki/ca.key")
	for _, path := range []string{c.Path("a", "pki/ca.key"), c.Path("b", "pki/ca.key"), c.CADir + "/pki/ca.key"} {
		must(t, os.Remove(path))
	}
	c.Vars["pki_ca_key_lost"] = true
	sitetest.Warned(t, c.Site(), "rotate_ca")
	delete(c.Vars, "pki_ca_key_lost")
	c.Settled()
	must(t, os.Remove(c.Path("c", "kubelet.conf")))
	c.Refused(c.Job(), "declared lost", "rotate_ca")

	c.Write("b", "pki/ca.key", key)
	c.Vars["pki_adopt"] = true
	equal(t, c.Changes(c.Site()), "a pki/ca.key missing", "c kubelet.conf missing")
	c.Settled()
}

func TestUndo(t *testing.T) {
	c := ready(t, "kubeadm")
	undo := func(hosts ...string) *site.Result {
		t.Helper()
		r, err := sitetest.Try(site.Undo, c.Job(hosts...))
		must(t, err)
		return r
	}
	onHosts := func(paths []string) []string {
		return slices.DeleteFunc(paths, func(p string) bool { return strings.HasPrefix(p, c.CADir) })
	}
	good := c.Snapshot()
	sitetest.Warned(t, undo(), "no change to undo")

	c.Vars["pki_key_type"], c.Vars["pki_api_endpoint"] = "ecdsa-p384", "https://wrong.example.com:6443"
	c.Site()
	bad, job := c.Snapshot(), c.Job()
	job.Check = true
	preview, err := sitetest.Try(site.Undo, job)
	must(t, err)
	equal(t, c.Differences(bad))
	c.Down["localhost"] = true
	done := undo()
	equal(t, c.Changes(done), c.Changes(preview)...)
	equal(t, onHosts(c.Differences(good)))
	if done.Hosts["a"].Facts["pki_restart_needed"] != true || bytes.Contains(c.Output, []byte("PRIVATE KEY")) {
		t.Errorf("facts %v, or a key was printed", done.Hosts["a"].Facts)
	}
	equal(t, c.Changes(undo()))

	// A change that only adds a file must not uncover the one before it.
	c.Down["localhost"] = false
	c.Site()
	must(t, os.Remove(c.Path("a", "admin.conf")))
	c.Site()
	last := undo("a")
	sitetest.Warned(t, last, "replaced no file")
	equal(t, c.Changes(last))
}

func TestAClusterThatExpiredBeforeItsAdoption(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubeadm")
	c.HostVars["a"]["pki_extra_sans"] = "old.example.com"
	synctest.Test(t, func(*testing.T) { c.Site() }) // The clock there says 2000.
	orphan(c)
	precious := c.Precious()
	delete(c.HostVars["a"], "pki_extra_sans")
	c.Refused(c.Job(), "expired", "pki_renew_ca")

	c.Vars["pki_renew_ca"] = true
	c.Site()
	c.Settled()
	c.Keeps(precious)
	c.Sound()
	config, err := kubeconfig.Parse(c.Read("c", "kubelet.conf"))
	must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.CA.Data)
	_, err = certOf(c, "a", "pki/apiserver.crt").Verify(x509.VerifyOptions{Roots: roots, DNSName: "old.example.com"})
	must(t, err)
}
