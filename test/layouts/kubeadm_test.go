package layouts_test

import (
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// kubeadm will not advertise a loopback address. This one is only ever a name in certificates.
const advertised = "192.0.2.1"

// kubeadm runs the real program with a host's files as its "/".
func (c *cluster) kubeadm(h *lab.Host, version string, args ...string) *lab.Result {
	c.t.Helper()
	return c.Kubeadm(version, append([]string{"--rootfs", h.FS("/")}, args...)...)
}

// configureKubeadm writes the host's /kubeadm.yml, with more lines for its ClusterConfiguration.
func (c *cluster) configureKubeadm(h *lab.Host, version, more string) {
	c.t.Helper()
	c.WriteFile(h.FS("/etc/hosts"), h.Address+" "+h.Name+"\n")
	c.WriteFile(h.FS("/kubeadm.yml"), fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: %s}
nodeRegistration: {name: %s, criSocket: "unix:///no-runtime.sock"}
bootstrapTokens: [{token: %s}]
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: %s
controlPlaneEndpoint: %s:6443
%s
`, advertised, h.Name, bootstrapToken, strings.TrimSpace(c.Kubeadm(version, "version", "-o", "short").OK().Stdout), c.servers[0].Address, more))
}

const bootstrapToken = "abcdef.0123456789abcdef"

// kubeadmAccepts runs the phases that would make whatever is missing, and returns the table of expiry dates.
func (c *cluster) kubeadmAccepts(h *lab.Host, version, more string) string {
	c.t.Helper()
	c.configureKubeadm(h, version, more)
	var table string
	c.changesNothing("kubeadm "+version, func() {
		c.kubeadm(h, version, "init", "phase", "certs", "all", "--config", "/kubeadm.yml").OK("Using existing ca ", "Using existing apiserver ")
		c.kubeadm(h, version, "init", "phase", "kubeconfig", "all", "--config", "/kubeadm.yml").OK()
		table = c.kubeadm(h, version, "certs", "check-expiration", "--config", "/kubeadm.yml").OK("admin.conf", "front-proxy-ca").Stdout
	})
	if strings.Contains(table, "MISSING") || strings.Contains(table, "invalid") {
		c.t.Errorf("kubeadm %s is not content:\n%s", version, table)
	}
	return table
}

// matchesKubeadm has kubeadm make a PKI of its own, and compares each file's mode, subject, usages and names.
func (c *cluster) matchesKubeadm(h *lab.Host, version string) {
	c.t.Helper()
	reference := &lab.Host{Name: h.Name, Address: h.Address, Dir: c.Path("reference-" + version)}
	// Such keys are quick to make, and are not compared.
	c.configureKubeadm(reference, version, "featureGates: {PublicKeysECDSA: true}")
	for _, phase := range []string{"certs", "kubeconfig"} {
		c.kubeadm(reference, version, "init", "phase", phase, "all", "--config", "/kubeadm.yml").OK()
	}
	theirs, ours := c.Snapshot(reference.FS("/etc/kubernetes")), c.Snapshot(h.Root)
	sameSet(c.t, "files", without(ours.Files(), []string{"pki/encryption-config.yaml"}), theirs.Files())
	for _, name := range theirs.Files() {
		equal(c.t, "mode of "+name, ours[name].Mode, theirs[name].Mode)
		if ext := filepath.Ext(name); ext != ".crt" && ext != ".conf" {
			continue
		}
		got, want := c.certificateIn(ours[name].Content), c.certificateIn(theirs[name].Content)
		equal(c.t, "subject of "+name, got.Subject.String(), want.Subject.String())
		equal(c.t, "issuer of "+name, got.Issuer.String(), want.Issuer.String())
		equal(c.t, "usages of "+name, fmt.Sprint(slices.Sorted(slices.Values(got.ExtKeyUsage))), fmt.Sprint(slices.Sorted(slices.Values(want.ExtKeyUsage))))
		if !want.IsCA {
			sameSet(c.t, "names of "+name, without(names(got), []string{h.Address}), without(names(want), []string{h.Address}))
		}
	}
}

var embeddedCertificate = regexp.MustCompile(`client-certificate-data: (\S+)`)

// certificateIn reads the text of a certificate file or of a kubeconfig.
func (c *cluster) certificateIn(text string) *x509.Certificate {
	c.t.Helper()
	if match := embeddedCertificate.FindStringSubmatch(text); match != nil {
		decoded, err := base64.StdEncoding.DecodeString(match[1])
		must(c.t, err)
		text = string(decoded)
	}
	return c.Certificates(c.WriteFile("scratch.crt", text))[0]
}

func TestKubeadmControlPlane(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "kubeadm", 2, 1, lab.Vars{"pki_encrypt_secrets": true, "pki_extra_sans": []string{advertised}})
	first, second, worker := c.servers[0], c.servers[1], c.workers[0]
	play := c.Playbook(c.inventory(), c.WriteFile("play.yml", `
- import_playbook: certwright.kube.site
- {hosts: workers, gather_facts: false, tasks: [{debug: {var: pki_discovery_hash}}]}
`)).Changed(c.hosts...)
	hash := regexp.MustCompile(`"pki_discovery_hash": "(sha256:[0-9a-f]{64})"`).FindStringSubmatch(play.Stdout)
	if hash == nil {
		t.Fatalf("the worker has no discovery hash:\n%s", play.Output)
	}
	sameSet(t, "the worker's files", c.Snapshot(worker.Root).Files(), []string{"kubelet.conf", "pki/ca.crt"})
	sameSet(t, "the second node's files", append(c.Snapshot(second.Root).Files(), "super-admin.conf"), c.Snapshot(first.Root).Files())
	for _, name := range []string{"ca.crt", "ca.key", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key", "sa.key", "sa.pub", "encryption-config.yaml"} {
		equal(t, "pki/"+name+" is shared", c.ReadFile(first.File("pki/"+name)) == c.ReadFile(second.File("pki/"+name)), true)
	}
	c.kubeadmAccepts(first, lab.KubeNewest, "")
	c.matchesKubeadm(first, lab.KubeNewest)

	p := c.start(c.servers, lab.KubeNewest, "--enable-bootstrap-token-auth")
	p.authenticates(first.File("super-admin.conf"), "kubernetes-super-admin", "system:masters")
	// The second node's files against the first one's server show that both are of one cluster.
	p.authenticates(second.File("admin.conf"), "kubernetes-admin", "kubeadm:cluster-admins")
	p.authenticates(second.File("controller-manager.conf"), "system:kube-controller-manager")
	p.authenticates(second.File("scheduler.conf"), "system:kube-scheduler")
	for _, h := range c.hosts {
		p.authenticates(h.File("kubelet.conf"), "system:node:"+h.Name, "system:nodes")
	}
	p.runControllers()
	p.signsTokens()
	p.signsRequests(worker.File("pki/ca.crt"))
	p.encryptsSecrets()
	node := second.Node(c.layout)
	p.keepsCAsApart("kube-apiserver-kubelet-client", node.Credentials("pki/ca", "pki/apiserver-kubelet-client"),
		node.Credentials("pki/ca", "pki/front-proxy-client"), node.Credentials("pki/etcd/ca", "pki/apiserver-etcd-client"))
	p.joins(hash[1])

	// What kubeadm and the kubelet do to the files in their normal work is not drift.
	c.kubeadm(first, lab.KubeNewest, "certs", "renew", "all", "--config", "/kubeadm.yml").OK()
	c.rotateKubelet(worker)
	c.changesNothing("a run after kubeadm's renewal", func() { c.site().Unchanged() })
}

// joins takes "kubeadm join" as far as it goes without a kubelet, with the flags of docs/layouts/kubeadm.md.
func (p *controlPlane) joins(hash string) {
	p.t.Helper()
	first, second, worker := p.servers[0], p.servers[1], p.workers[0]
	for _, phase := range [][]string{{"upload-config", "all"}, {"bootstrap-token"}} {
		p.kubeadm(first, lab.KubeNewest, slices.Concat([]string{"init", "phase"}, phase, []string{"--config", "/kubeadm.yml"})...).OK()
	}
	p.Kubectl(p.api, first.File("admin.conf"), "get", "secrets").OK()

	// These checks are about this machine, which has no kubelet or runtime, and has the ports in use.
	const machine = "SystemVerification,CRI,ContainerRuntimeVersion,KubeletVersion,Swap,NumCPU,Mem,ImagePull,Port-6443,Port-2379,Port-2380," +
		"FileContent--proc-sys-net-ipv4-ip_forward,FileExisting-losetup,FileExisting-mount,FileExisting-cp,FileExisting-nsenter"
	const conf, ca = "FileAvailable--etc-kubernetes-kubelet.conf", "FileAvailable--etc-kubernetes-pki-ca.crt"
	join := func(h *lab.Host, hash, phase string, flags ...string) *lab.Result {
		return p.kubeadm(h, lab.KubeNewest, slices.Concat([]string{"join", "phase"}, strings.Fields(phase), flags, []string{
			first.Address + ":6443", "--token", bootstrapToken, "--discovery-token-ca-cert-hash", hash, "--node-name", h.Name,
		})...)
	}
	preflight := func(h *lab.Host, hash, ignored string, flags ...string) *lab.Result {
		return join(h, hash, "preflight", append(flags, "--cri-socket=unix:///no-runtime.sock", "--ignore-preflight-errors="+ignored)...)
	}
	p.configureKubeadm(worker, lab.KubeNewest, "")
	p.configureKubeadm(second, lab.KubeNewest, "")
	controlPlane := []string{"--control-plane", "--apiserver-advertise-address", advertised}
	p.changesNothing("kubeadm join", func() {
		preflight(worker, hash, machine).Fails("ERROR "+conf, "ERROR "+ca)
		preflight(worker, hash, machine+","+conf+","+ca).OK("Reading configuration from")
		preflight(worker, "sha256:"+strings.Repeat("0", 64), machine+","+conf+","+ca).Fails("pinned")
		// Once all checks have passed, a control-plane node pulls images, and no flag waives the runtime for that.
		preflight(second, hash, machine+","+conf, controlPlane...).Fails("Pulling images")
		join(second, hash, "control-plane-prepare certs", controlPlane...).OK(`Using the existing "apiserver" certificate`)
	})
}

// rotateKubelet does what a kubelet does once it runs: it keeps its pair in a file of its own.
func (c *cluster) rotateKubelet(h *lab.Host) {
	c.t.Helper()
	conf := c.ReadFile(h.File("kubelet.conf"))
	pair := h.FS("/var/lib/kubelet/pki/kubelet-client-current.pem")
	var text []byte
	for _, field := range []string{"client-certificate", "client-key"} {
		match := regexp.MustCompile(field + `-data: (\S+)`).FindStringSubmatch(conf)
		var err error
		text, err = base64.StdEncoding.AppendDecode(text, []byte(match[1]))
		must(c.t, err)
		conf = strings.Replace(conf, match[0], field+": "+pair, 1)
	}
	must(c.t, os.Symlink(c.WriteFile(filepath.Join(filepath.Dir(pair), "kubelet-client-2026.pem"), string(text)), pair))
	c.WriteFile(h.File("kubelet.conf"), conf)
}

// Nothing binds kubeadm:cluster-admins before 1.29, so the newer subject would lock the administrator out.
func TestKubeadmBefore129(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "kubeadm", 1, 0, lab.Vars{"pki_kubernetes_version": "v1.24.3", "pki_extra_sans": []string{advertised}})
	h := c.servers[0]
	c.apply().OK()
	c.kubeadmAccepts(h, lab.Kube124, "")
	c.matchesKubeadm(h, lab.Kube124)
	c.Kubectl(c.start(c.servers, lab.Kube124).api, h.File("admin.conf"), "get", "secrets").OK()

	c.vars["pki_kubernetes_version"] = "1.25"
	c.changesNothing("moving to 1.25", func() { c.apply().OK() })
	c.kubeadmAccepts(h, lab.Kube125, "")
	delete(c.vars, "pki_kubernetes_version")
	before := c.files()
	c.apply().OK()
	sameSet(t, "changes without the version", before.Diff(c.files()), []string{"cp1:/etc/kubernetes/super-admin.conf: added"})

	c.vars["pki_kubernetes_version"] = "1.29.0"
	c.apply().OK()
	c.matchesKubeadm(h, lab.KubeNewest)
}

func TestKubeadmWithExternalEtcdAndExternalCA(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "kubeadm", 1, 1, lab.Vars{"pki_ca_keys_on_nodes": false})
	server, member := c.servers[0], c.add("etcd", c.Hosts("etcd", 1))[0]
	c.apply().OK()

	for name := range c.files() {
		if strings.HasSuffix(name, "ca.key") {
			t.Errorf("%s is on a node", name)
		}
	}
	sameSet(t, "etcd's files on the control plane", c.Snapshot(server.File("pki/etcd")).Files(), []string{"ca.crt"})
	sameSet(t, "the member's files", c.Snapshot(member.File("pki")).Files(), []string{
		"etcd/ca.crt", "etcd/server.crt", "etcd/server.key", "etcd/peer.crt", "etcd/peer.key", "etcd/healthcheck-client.crt", "etcd/healthcheck-client.key",
	})
	table := c.kubeadmAccepts(server, lab.KubeNewest, `etcd: {external: {endpoints: ["https://`+member.Address+`:2379"], caFile: /etc/kubernetes/pki/etcd/ca.crt,
  certFile: /etc/kubernetes/pki/apiserver-etcd-client.crt, keyFile: /etc/kubernetes/pki/apiserver-etcd-client.key}}`)
	if !regexp.MustCompile(`(?m)^ca .* yes *$`).MatchString(table) {
		t.Errorf("kubeadm does not take the CA for an external one:\n%s", table)
	}
	c.start([]*lab.Host{member}, lab.KubeNewest).authenticates(c.workers[0].File("kubelet.conf"), "system:node:worker1", "system:nodes")
}
