package audit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// kubeadm makes whatever files the host lacks. The names that it gives are not the
// inventory's, and the address that it advertises is never called: it refuses a loopback one.
func kubeadm(l *lab.Lab, h *lab.Host, validity string) {
	config := l.WriteFile(h.Name+".yaml", fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.10}
nodeRegistration: {name: %[1]s.internal, criSocket: "unix:///none"}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.0
controlPlaneEndpoint: api.internal:6443
encryptionAlgorithm: ECDSA-P256
certificatesDir: %[2]s/pki
certificateValidityPeriod: %[4]s
networking: {serviceSubnet: 10.200.0.0/16}
apiServer: {certSANs: [%[3]s]}
etcd: {local: {serverCertSANs: [%[3]s], peerCertSANs: [%[3]s]}}
`, h.Name, h.Root, h.Address, validity))
	l.Kubeadm(lab.KubeNewest, "init", "phase", "certs", "all", "--config", config).OK()
	l.Kubeadm(lab.KubeNewest, "init", "phase", "kubeconfig", "all", "--config", config, "--kubeconfig-dir", h.Root).OK()
}

func TestClusterMadeByKubeadm(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	planes, worker := l.Hosts("cp", 3), l.Host("worker1")
	first := planes[0]
	copyFiles := func(to *lab.Host, names ...string) {
		for _, name := range names {
			l.WriteFile(to.File(name), l.ReadFile(first.File(name)))
		}
	}
	for i, h := range append(planes[:3:3], worker) {
		h.UseLayout("kubeadm")
		delete(h.Vars, "pki_layout")
		h.Vars["pki_endpoints"] = []string{}
		if h == worker {
			copyFiles(h, "pki/ca.crt", "kubelet.conf")
			break
		}
		if h != first {
			copyFiles(h, "pki/ca.crt", "pki/ca.key", "pki/front-proxy-ca.crt", "pki/front-proxy-ca.key", "pki/etcd/ca.crt", "pki/etcd/ca.key", "pki/sa.key", "pki/sa.pub")
		}
		kubeadm(l, h, []string{"8760h", "5000h", "1900h"}[i])
	}
	l.APIServer(first.Node("kubeadm"), l.Etcd(first.Node("kubeadm")), lab.KubeOptions{})
	first.Vars["pki_endpoints"] = []string{first.Address + ":2379", first.Address + ":2380", first.Address + ":6443"}
	groups, untouched := lab.Groups{"control_plane": planes, "workers": {worker}}, lab.Vars{"pki_ca_host": nil, "pki_ca_dir": nil}

	r := audit(t, l, l.Inventory(groups, untouched), 0)
	// A control-plane host has 3 CAs, 7 leaves, and 5 kubeconfigs with 2 certificates each.
	if r.Layout != "kubeadm" || len(r.Certificates) != 3*20+3 || states(r) != "current current current" {
		t.Errorf("layout %s, %d certificates, listeners %s", r.Layout, len(r.Certificates), states(r))
	}
	if left := l.Snapshot(first.State); len(left) > 0 {
		t.Errorf("the audit left %q", left.Files())
	}
	l.Certwright("inspect", first.Root).OK("OK: no findings; 20 certificates")

	_, address := opensslServer(l, planes[1].File("pki/ca.crt"), planes[1].File("pki/apiserver"))
	planes[1].Vars["pki_endpoints"] = address
	reissue := func(h *lab.Host, base, validity string) {
		check(t, os.Remove(h.File(base+".crt")))
		check(t, os.Remove(h.File(base+".key")))
		kubeadm(l, h, validity)
	}
	reissue(planes[1], "pki/apiserver", "8760h")
	reissue(planes[2], "pki/etcd/peer", "100h")
	reissue(planes[2], "pki/front-proxy-client", "500h")
	check(t, os.Chmod(first.File("admin.conf"), 0o644))
	inventory := l.Inventory(groups, untouched)
	r = audit(t, l, inventory, 2, "warning not_served cp2 apiserver.crt", "critical expiring cp3 peer.crt", "warning expiring cp3 front-proxy-client.crt", "warning mode cp1 admin.conf")

	// The picture in the README is this page, with the lab's folders taken out of its paths.
	l.Certwright("audit", "-i", inventory, "--format", "html", "--output", "audit.html").Fails("CRITICAL: 1 critical, 3 warning")
	page := strings.NewReplacer(inventory, "hosts.yml", address, "10.0.0.12:6443").Replace(l.ReadFile("audit.html"))
	for _, h := range append(planes, worker) {
		page = strings.ReplaceAll(page, h.FS("/"), "")
	}
	b := newBrowser(t, l)
	for _, scheme := range []string{"light", "dark"} {
		b.open(l.WriteFile("audit.html", page), scheme, 1280, 1000)
		b.screenshot("kubeadm-" + scheme)
	}
	if tree := b.text("#tree"); len(b.errors) > 0 || !strings.Contains(tree, "front-proxy-ca") || strings.Contains(tree, "not found") {
		t.Errorf("errors %q; tree:\n%s", b.errors, tree)
	}

	t.Log("a fix can be pasted into a shell")
	paste := func(fix string) {
		path := filepath.Join(l.Checkout(), "bin") + ":" + filepath.Dir(l.Tool("ssh"))
		l.Run("/bin/sh", "-c", `PATH="$0:$PATH"; `+fix, path).OK()
	}
	if !strings.HasPrefix(r.Findings[1].Fix, "ssh ") {
		t.Errorf("the command line's fix needs Ansible: %s", r.Findings[1].Fix)
	}
	paste(r.Findings[1].Fix)
	if mode := l.Snapshot(first.Root)["admin.conf"].Mode.Perm(); mode != 0o640 {
		t.Errorf("after %s the mode is %o", r.Findings[1].Fix, mode)
	}

	t.Log("the command that the finding gives adopts the cluster, overwrites the odd host's key and renews the certificate")
	l.WriteFile(planes[1].File("pki/ca.key"), l.ReadFile(planes[1].File("pki/sa.key")))
	// The default CA directory would be this machine's own, if the tests run as root.
	out := l.Certwright("audit", "-i", inventory, "--format", "json", "--warning", "7d", "-e", "pki_ca_dir="+l.CADir).Stdout
	fix := findings(t, out, "critical key_mismatch cp2 ca.key", "critical expiring cp3 peer.crt", "warning not_served cp2 apiserver.crt").Findings[0].Fix
	if !strings.Contains(fix, l.CADir) {
		t.Fatalf("the fix has lost pki_ca_dir: %s", fix)
	}
	paste(fix)
	audit(t, l, l.Inventory(groups, nil), 1, "warning not_served cp2 apiserver.crt")
}
