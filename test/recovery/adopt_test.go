// Package recovery tests adoption, company PKIs, backups, crashes and recoveries against
// the real kubeadm, openssl, age, Ansible and etcd.
package recovery

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/test/lab"
)

func must(t lab.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// module runs a module without Ansible.
func module(t *testing.T, l *lab.Lab, name string, args lab.Vars) *lab.Result {
	t.Helper()
	data, err := json.Marshal(args)
	must(t, err)
	return l.Certwright("module", name, l.WriteFile("args.json", string(data)))
}

// madeBy has a script of testdata make the PKI of a cluster's hosts a and b.
func madeBy(t *testing.T, script, layout string, groups ...string) (*lab.Lab, *sitetest.Cluster) {
	t.Helper()
	l := lab.New(t)
	c := sitetest.New(t, l.Path("cluster"), layout, groups...)
	args := []string{l.Checkout("test/recovery/testdata", script)}
	for _, name := range []string{"a", "b"} {
		args = append(args, name, fmt.Sprint(c.HostVars[name]["ansible_host"]), c.Path(name, ""))
	}
	cmd := l.Command("/bin/sh", args...)
	cmd.Env = append(cmd.Env, "LAYOUT="+layout, "PATH="+filepath.Dir(l.Tool("openssl"))+":"+os.Getenv("PATH"))
	l.Exec(cmd).OK()
	c.Vars["pki_adopt"] = true
	return l, c
}

// reissues removes a leaf's key, and checks that the new certificate has all that the old one had.
func reissues(t *testing.T, l *lab.Lab, c *sitetest.Cluster, ca, cert, key string) {
	t.Helper()
	old := l.Certificates(c.Path("b", cert))[0]
	must(t, os.Remove(c.Path("b", key)))
	if got, want := c.Changes(c.Site()), []string{"b " + cert + " missing", "b " + key + " missing"}; !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("changes: %q", got)
	}
	l.Run(l.Tool("openssl"), "verify", "-CAfile", c.Path("a", ca), c.Path("b", cert)).OK()
	now := l.Certificates(c.Path("b", cert))[0]
	if now.Subject.String() != old.Subject.String() {
		t.Errorf("the subject %s became %s", old.Subject, now.Subject)
	}
	names := old.DNSNames
	for _, ip := range old.IPAddresses {
		names = append(names, ip.String())
	}
	for _, name := range names {
		must(t, now.VerifyHostname(name))
	}
	c.Settled()
}

func TestAdoptOpenShift(t *testing.T) {
	t.Parallel()
	l, c := madeBy(t, "openshift.sh", "openshift", "etcd:a,b")
	c.Adopts()
	c.Sound()

	// Its leaves name the CA's serial number, which a renewal must keep for OpenSSL.
	c.Vars["pki_renew_ca"] = true
	if got := c.Changes(c.Site()); !slices.Equal(got, []string{"a ca.crt content", "b ca.crt content"}) {
		t.Fatalf("renewal changed %q", got)
	}
	if left := time.Until(l.Certificates(c.Path("b", "ca.crt"))[0].NotAfter); left < 4*365*24*time.Hour {
		t.Errorf("the CA has %v left", left)
	}
	l.Verify(c.Path("b", "ca.crt"), c.Path("b", "peer.crt"))
	reissues(t, l, c, "ca.crt", "server.crt", "server.key")
}

func TestAdoptKubespray(t *testing.T) {
	t.Parallel()
	l, c := madeBy(t, "kubespray.sh", "kubespray", "etcd:a,b", "kube_control_plane:a,b", "kube_node:c")
	// Kubespray has kubeadm make the rest in /etc/kubernetes/ssl.
	k := kubeadm{l, lab.KubeNewest, "ssl", "etcd: {external: {endpoints: ['https://192.0.2.1:2379'], caFile: /ca.pem, certFile: /node.pem, keyFile: /node-key.pem}}"}
	root := func(host string) string { return c.Path(host, "../../../kubernetes") }
	k.cluster([]string{root("a"), root("b")}, root("c"))
	for _, host := range []string{"a", "b", "c"} {
		must(t, os.Symlink(root(host)+"/ssl", root(host)+"/pki"))
	}
	sitetest.Warned(t, c.Adopts(), "pki_extra_sans")
	reissues(t, l, c, "ca.pem", "member-b.pem", "member-b-key.pem")

	// With only etcd installed so far, no Kubernetes CA is made.
	_, c = madeBy(t, "kubespray.sh", "kubespray", "etcd:a,b", "kube_control_plane:a,b", "kube_node:c")
	sitetest.Warned(t, c.Adopts(), "front-proxy-ca", "pki_drop_adopted")
}

func TestAdoptK3s(t *testing.T) {
	t.Parallel()
	for _, layout := range []string{"k3s", "k3s-legacy", "rke2"} {
		t.Run(layout, func(t *testing.T) {
			l, c := madeBy(t, "k3s.sh", layout, "server:a,b", "agent:c")
			c.Write("c", "../agent/client-kubelet.crt", c.Read("a", "tls/client-admin.crt"))
			sitetest.Warned(t, c.Adopts(), "lb.example.com")
			reissues(t, l, c, "tls/server-ca.crt", "tls/serving-kube-apiserver.crt", "tls/serving-kube-apiserver.key")

			// The server compares these with its datastore, byte for byte.
			c.Add("server", "d")
			c.Site("d")
			for _, file := range []string{"tls/server-ca.crt", "tls/etcd/peer-ca.key", "tls/service.key", "cred/passwd", "cred/ipsec.psk", "token"} {
				if string(c.Read("d", file)) != string(c.Read("a", file)) {
					t.Errorf("a new server's %s differs", file)
				}
			}
		})
	}
}

func TestImportAHandMadeCA(t *testing.T) {
	t.Parallel()
	l, c := madeBy(t, "etcd.sh", "etcd", "etcd:a,b")
	c.Refused(c.Job(), "no host has its key", "import_from")
	args := lab.Vars{"path": c.CADir, "import_from": l.Path("offline")}
	module(t, l, "cluster_ca", args).Fails("no passphrase")
	args["passphrase"], c.Vars["pki_ca_passphrase"] = "hunter2", "hunter2"
	module(t, l, "cluster_ca", args).OK(`"changed":true`)
	module(t, l, "cluster_ca", args).OK(`"changed":false`)
	delete(c.Vars, "pki_adopt")
	sitetest.Warned(t, c.Adopts(), "etcd.example.com")
	reissues(t, l, c, "ca.crt", "peer.crt", "peer.key")

	other := l.Path("other")
	module(t, l, "cluster_ca", lab.Vars{"path": other}).OK()
	args["import_from"] = other
	module(t, l, "cluster_ca", args).Fails("another CA", "not overwritten")
}

// A kubeadm makes a cluster's files with the real program, which needs no running cluster for that.
type kubeadm struct {
	l *lab.Lab
	// certs is the folder of the certificates, and extra goes in the ClusterConfiguration.
	version, certs, extra string
}

// cluster gives the nodes names, addresses and networks that no inventory of these tests mentions.
func (k kubeadm) cluster(controlPlanes []string, worker string) {
	l := k.l
	release := strings.TrimSpace(l.Kubeadm(k.version, "version", "-o", "short").OK().Stdout)
	var config string
	for i, root := range controlPlanes {
		config = l.WriteFile("kubeadm.yml", fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.%[1]d}
nodeRegistration: {name: ip-192-0-2-%[1]d.internal, criSocket: "unix://%[2]s/absent.sock"}
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: %[3]s
certificatesDir: %[2]s/%[4]s
controlPlaneEndpoint: api.example.com:8443
networking: {serviceSubnet: 10.100.0.0/16, dnsDomain: prod.local}
apiServer: {certSANs: [old.example.com]}
%[5]s
`, i+1, root, strings.Split(release, "-")[0], k.certs, k.extra))
		phases := []string{"all"}
		if i > 0 {
			// What "kubeadm join --control-plane" copies and makes.
			l.Run("/bin/sh", "-c", `mkdir -p "$2" && cd "$1" && find . -name '*ca.crt' -o -name '*ca.key' -o -name 'sa.*' | tar -cT - | tar -xC "$2"`,
				"sh", controlPlanes[0]+"/"+k.certs, root+"/"+k.certs).OK()
			phases = []string{"admin", "controller-manager", "scheduler", "kubelet"}
		}
		l.Kubeadm(k.version, "init", "phase", "certs", "all", "--config", config).OK()
		for _, phase := range phases {
			l.Kubeadm(k.version, "init", "phase", "kubeconfig", phase, "--config", config, "--kubeconfig-dir", root).OK()
		}
	}
	// A worker has the CA, and a kubeconfig that points at the pair which its kubelet renews.
	joined := l.WriteFile("joined.conf", l.Kubeadm(k.version, "kubeconfig", "user", "--config", config, "--client-name", "system:node:ip-192-0-2-9.internal", "--org", "system:nodes").OK().Stdout)
	l.Run("/bin/sh", "-c", `mkdir -p "$2/$3" "$2/../kubelet" && cd "$2" && cp "$4/$3/ca.crt" "$3" &&
for field in certificate key; do sed -n "s/.*client-$field-data: //p" "$1" | base64 -d; done >../kubelet/kubelet-client-1.pem &&
ln -s kubelet-client-1.pem ../kubelet/kubelet-client-current.pem &&
sed -E "s#(client-(certificate|key))-data: .*#\1: $2/../kubelet/kubelet-client-current.pem#" "$1" >kubelet.conf && chmod 600 kubelet.conf`,
		"sh", joined, worker, k.certs, controlPlanes[0]).OK()
}

func TestAdoptKubeadm(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	controlPlanes, worker := l.Hosts("cp", 3), l.Host("worker")
	all := append(controlPlanes[:3:3], worker)
	kubeadm{l, lab.KubeNewest, "pki", ""}.cluster([]string{all[0].Root, all[1].Root, all[2].Root}, worker.Root)
	untouched := watch(t, l, all)
	inventory := l.Inventory(lab.Groups{"control_plane": controlPlanes, "workers": {worker}}, lab.Vars{"pki_layout": "kubeadm"})

	l.Certwright("apply", "-i", inventory).Fails("already has a CA", "pki_adopt")
	l.Site(inventory, "-e", "pki_adopt=true", "--check").OK("old.example.com", "pki_extra_sans")
	if _, err := os.Stat(l.CADir); err == nil {
		t.Fatal("check mode made the CA directory")
	}
	if play := l.Site(inventory, "-e", "pki_adopt=true", "-vvv").Unchanged(all[1:]...); strings.Contains(play.Output, "PRIVATE KEY") {
		t.Error("a key was printed")
	}
	l.Certwright("plan", "-i", inventory, "--exit-code").OK()
	untouched()
	for _, file := range []string{"pki/ca.crt", "pki/ca.key", "pki/etcd/ca.key", "pki/front-proxy-ca.key", "pki/sa.key", "pki/sa.pub"} {
		if l.ReadFile(filepath.Join(l.CADir, file)) != l.ReadFile(all[1].File(file)) {
			t.Errorf("the CA directory has another %s", file)
		}
	}

	// New keys everywhere, and still every name, identity and server that kubeadm gave.
	l.Certwright("apply", "-i", inventory, "-e", "pki_key_type=ecdsa-p256").OK()
	l.Verify(all[0].File("pki/ca.crt"), all[2].File("pki/apiserver.crt"))
	for _, name := range []string{"api.example.com", "old.example.com", "10.100.0.1", "192.0.2.3", "kubernetes.default.svc.prod.local", "ip-192-0-2-3.internal"} {
		must(t, l.Certificates(all[2].File("pki/apiserver.crt"))[0].VerifyHostname(name))
	}
	l.Certwright("inspect", all[2].File("kubelet.conf"), "--format", "json").OK("system:node:ip-192-0-2-3.internal", "ecdsa-p256")
	if !strings.Contains(l.ReadFile(all[2].File("admin.conf")), "https://api.example.com:8443") {
		t.Error("admin.conf has lost its server")
	}
}

func TestAdoptAnOldKubeadm(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	c := sitetest.New(t, l.Path("cluster"), "kubeadm", "control_plane:b", "workers:a")
	kubeadm{l, lab.Kube124, "pki", ""}.cluster([]string{c.Path("b", "")}, c.Path("a", ""))
	module(t, l, "cluster_ca", lab.Vars{"path": c.CADir, "layout": "kubeadm", "import_from": c.Path("b", "")}).OK()
	c.Adopts()
	c.Sound()
	reissues(t, l, c, "pki/ca.crt", "pki/apiserver-kubelet-client.crt", "pki/apiserver-kubelet-client.key")
}

// watch returns a check that no host's files have changed since.
func watch(t *testing.T, l *lab.Lab, hosts []*lab.Host) (untouched func()) {
	before := map[*lab.Host]lab.Tree{}
	for _, h := range hosts {
		before[h] = l.Snapshot(h.Root)
	}
	return func() {
		t.Helper()
		for h, tree := range before {
			if diff := tree.Diff(l.Snapshot(h.Root)); len(diff) > 0 {
				t.Fatalf("%s changed: %q", h.Name, diff)
			}
		}
	}
}
