package site_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/pki"
)

// apiServer writes a host's manifest, in which the host's /etc/kubernetes/enc is the container's /enc.
func apiServer(c *sitetest.Cluster, host, version string, flags ...string) {
	c.Write(host, "manifests/kube-apiserver.yaml", fmt.Appendf(nil, `spec:
  containers:
  - name: kube-apiserver
    image: registry.example.com:5000/kube-apiserver:%s
    command: [kube-apiserver, --tls-cert-file=/etc/kubernetes/pki/apiserver.crt, %s]
    volumeMounts: [{name: enc, mountPath: /enc}]
  volumes: [{name: enc, hostPath: {path: /etc/kubernetes/enc}}]
`, version, strings.Join(flags, ", ")))
}

func groupsOf(c *sitetest.Cluster, host string) string {
	return fmt.Sprint(embeddedIn(c.T, configOf(c, host, "admin.conf")).Subject.Organization, certOf(c, host, "pki/apiserver-kubelet-client.crt").Subject.Organization)
}

func TestGroupsFollowTheRelease(t *testing.T) {
	const old, usual, groupless = "[system:masters] [system:masters]", "[kubeadm:cluster-admins] [kubeadm:cluster-admins]", "[kubeadm:cluster-admins] []"
	c := ready(t, "kubeadm")
	rewind := c.Checkpoint()
	for _, row := range []struct{ stated, seen, want string }{
		{"", "", usual}, {"1.28", "", old}, {"1.36", "", usual}, {"v1.36.0", "", usual}, {"v1.36.1", "", groupless}, {"1.37", "", groupless},
		{"", "v1.28.15", old}, {"", "v1.36.1", groupless}, {"1.29", "v1.28.15", old}, {"1.37", "v1.35.2", usual},
	} {
		rewind()
		c.Vars["pki_kubernetes_version"] = row.stated
		must(t, os.RemoveAll(c.Path("a", "")))
		if row.seen != "" {
			apiServer(c, "a", row.seen)
		}
		c.Site("a")
		if equal(t, c.Changes(c.Site("a"))); groupsOf(c, "a") != row.want {
			t.Errorf("%+v gave %s", row, groupsOf(c, "a"))
		}
	}

	// A file that is lost follows its fellow.
	rewind()
	c.Vars["pki_kubernetes_version"] = "1.28"
	c.Site()
	delete(c.Vars, "pki_kubernetes_version")
	must(t, os.Remove(c.Path("b", "admin.conf")))
	c.Site()
	equal(t, []string{groupsOf(c, "b")}, old)

	// What kubeadm's upgrade has issued stays, and goes to a new host after adoption.
	rewind()
	for _, host := range []string{"a", "b"} {
		resign(c, c.CADir+"/pki/ca", host, "pki/apiserver-kubelet-client", time.Now(), func(p *pki.Profile) { p.Groups = nil })
	}
	c.Settled()
	orphan(c)
	c.Adopts()
	c.Add("control_plane", "d")
	c.Vars["pki_key_type"] = "ecdsa-p384"
	c.Site()
	equal(t, []string{groupsOf(c, "a"), groupsOf(c, "d")}, groupless, groupless)
}

func TestTheAPIServersFlagsSayWhichFilesCount(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_encrypt_secrets"], c.Vars["pki_endpoints"] = true, []string{}
	c.Site()
	apiServer(c, "a", "v1.34.0")
	sitetest.Warned(t, c.Settled(), "Secrets are stored in the clear")

	moved := map[string]string{"pki/encryption-config.yaml": "enc/at-rest.yaml", "pki/sa.key": "enc/signer.key", "pki/sa.pub": "enc/signer.pub"}
	for _, host := range []string{"a", "b"} {
		for from, to := range moved {
			c.Write(host, to, c.Read(host, from))
			must(t, os.Remove(c.Path(host, from)))
		}
		apiServer(c, host, "v1.34.0", "--encryption-provider-config", "/enc/at-rest.yaml",
			"--service_account_signing_key_file=/enc/signer.key", "--service-account-key-file=/etc/kubernetes/enc/signer.pub")
	}
	delete(c.Vars, "pki_encrypt_secrets")
	orphan(c)
	c.Adopts()
	// A manifest that is away for a restart changes nothing, and a new host has none yet.
	must(t, os.Remove(c.Path("b", "manifests/kube-apiserver.yaml")))
	c.Settled()
	c.Add("control_plane", "d")
	c.Site()
	c.Settled()
	for usual, file := range moved {
		kept, err := os.ReadFile(filepath.Join(c.CADir, usual))
		if must(t, err); !bytes.Equal(kept, c.Read("a", file)) || !bytes.Equal(kept, c.Read("d", file)) {
			t.Errorf("the CA directory's %s is not the hosts' %s", usual, file)
		}
	}
}

func TestFilesThatCertwrightDoesNotKeepAreFindings(t *testing.T) {
	c, other := ready(t, "kubeadm"), cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_endpoints"], other.Vars["pki_encrypt_secrets"] = []string{}, true
	other.Site()
	c.Write("a", "enc/late.yaml", other.Read("a", "pki/encryption-config.yaml"))
	c.Write("a", "enc/signer.key", other.Read("a", "pki/sa.key"))
	c.Write("a", "enc/etcd.crt", c.Read("a", "pki/apiserver-etcd-client.crt"))
	c.Write("a", "enc/etcd.key", c.Read("a", "pki/apiserver-etcd-client.key"))
	resign(c, c.CADir+"/pki/etcd/ca", "a", "enc/etcd", time.Now(), func(p *pki.Profile) { p.ValidFor = pki.Day })
	apiServer(c, "a", "v1.34.0", "--encryption-provider-config=/enc/late.yaml", "--service-account-signing-key-file=/enc/signer.key",
		"--etcd-certfile=/enc/etcd.crt", "--etcd-keyfile=/enc/etcd.key")
	for _, file := range []string{"late.yaml", "sa.key", "etcd.crt"} {
		if len(findings(c, file)) == 0 {
			t.Errorf("the audit says nothing of %s", file)
		}
	}
	for subject, file := range map[string]string{"": "late.yaml", "service-account": "signer.key"} {
		c.Vars["pki_rotate_secrets"] = subject
		if _, err := sitetest.Try(rotate.Secrets, c.Job()); err == nil || !strings.Contains(err.Error(), file) {
			t.Errorf("rotate_secrets passed over %s: %v", file, err)
		}
	}
	c.Vars["pki_adopt"] = true
	c.Site()
	if found := findings(c, "late.yaml"); len(found) > 0 {
		t.Errorf("after its fix: %+v", found)
	}
}

func TestK3sAnsiblesVariables(t *testing.T) {
	const token = "c2FtcGxlIG9mIGEgdG9rZW4gdGhhdCBvcGVuc3NsIHByaW50cyBpbiB0d28gbGlu\nZXMsIGFzIGl0IGlzIGxvbmc="
	c := sitetest.New(t, t.TempDir(), "k3s", "server:a", "agent:b")
	data := filepath.Join(c.Dir, "data")
	c.Vars["token"], c.HostVars["a"]["pki_config_root"] = token+"\n", c.Dir+"/config"
	c.Vars["server_config_yaml"] = "service-cidr: 10.77.0.0/16\ncluster-domain: wrong.example\ntls-san:\n  - one.example.com\ntls-san+: three.example.com\ni: 127.0.9.8\nsecrets-encryption: true\n"
	c.HostVars["a"]["extra_server_args"] = `--disable traefik --cluster-domain=shop.example --tls-san "two.example.com" --node-name node-7 --node-ip 127.0.9.9 -d ` + data
	c.Refused(c.Job("a"), "data-dir", "pki_root")

	delete(c.HostVars["a"], "pki_root")
	c.Site("a")
	c.HostVars["a"]["pki_root"] = data + "/server"
	c.Site()
	names := pki.NamesOf(certOf(c, "a", "tls/serving-kube-apiserver.crt"))
	for _, name := range []string{"10.77.0.1", "kubernetes.default.svc.shop.example", "one.example.com", "two.example.com", "three.example.com", "node-7", "127.0.9.8", "127.0.9.9", "127.0.1.1"} {
		if !slices.Contains(names, name) {
			t.Errorf("the API server lacks %s: %q", name, names)
		}
	}
	if !bytes.HasSuffix(c.Read("a", "token"), []byte("::server:"+token+"\n")) || len(c.Read("a", "cred/encryption-config.json")) == 0 {
		t.Error("the token is another, or Secrets are not encrypted")
	}

	// What only Ansible can fill in stops a new host, and not one that is set up.
	c.Add("server", "c")
	job := c.Job()
	for _, h := range job.Inventory.Hosts {
		h.Unresolved = map[string]string{"extra_server_args": "it needs facts"}
	}
	job.Check = true
	if result, _ := sitetest.Try(site.Site, job); result == nil || result.Hosts["a"].Failed || !strings.Contains(result.Hosts["c"].Msg, "extra_server_args") {
		t.Errorf("got %+v", result)
	}
}
