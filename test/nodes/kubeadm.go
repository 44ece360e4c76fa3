package nodes

import (
	_ "embed"
	"fmt"
	"os"
	"strings"

	"github.com/certwright/certwright/test/lab"
)

var (
	//go:embed kubeadm.yaml
	kubeadmConfig string
	//go:embed workloads.yaml
	workloads string
)

// Up boots nodes, has kubeadm make a cluster of them, and starts the workloads.
func Up(t lab.TB, names ...string) *Cluster {
	t.Helper()
	c := Boot(t, names...)
	c.Form()
	return c
}

// Form runs "kubeadm init" on cp1, joins the other control planes and the workers, and starts
// the workloads. Each of settings is a line for kubeadm's ClusterConfiguration.
func (c *Cluster) Form(settings ...string) {
	c.t.Helper()
	etcd := fmt.Sprintf("etcd: {local: {imageTag: %s}}", etcdVersion)
	if members := c.Group("etcd"); len(members) > 0 {
		etcd = externalEtcd(members)
	}
	settings = append(settings, etcd, "kubernetesVersion: "+c.supplies.version, "controlPlaneEndpoint: "+Endpoint, "imageRepository: "+repository)
	first := c.Node("cp1")
	first.Write("/root/kubeadm.yaml", kubeadmConfig+strings.Join(settings, "\n"))
	first.Run("kubeadm init --config /root/kubeadm.yaml")
	for _, n := range append(c.Group("control_plane"), c.Group("workers")...) {
		if n != first {
			c.join(n)
		}
	}
	c.Apply(workloads)
	c.Settle()
}

// Join runs "kubeadm join" on a node, and waits until its pods run.
func (c *Cluster) Join(n *Node) {
	c.t.Helper()
	c.join(n)
	c.Settle()
}

// join follows the manual on a node that has its files from certwright, and kubeadm's on any other.
func (c *Cluster) join(n *Node) {
	c.t.Helper()
	first := c.Node("cp1")
	command := first.Run("kubeadm token create --print-join-command") + " --ignore-preflight-errors=SystemVerification,ImagePull"
	_, err := os.Stat(n.File("/etc/kubernetes/kubelet.conf"))
	prepared := err == nil
	if prepared {
		command += ",FileAvailable--etc-kubernetes-kubelet.conf"
	}
	switch controlPlane := n.group() == "control_plane"; {
	case controlPlane && prepared:
		command += " --control-plane"
	case controlPlane:
		command += " --control-plane --certificate-key " + first.Run("kubeadm init phase upload-certs --upload-certs --config /root/kubeadm.yaml | tail -1")
	case prepared:
		command += ",FileAvailable--etc-kubernetes-pki-ca.crt"
	}
	// kubeadm pulls no image that the node has, and knows the pause image by a tag of its own.
	n.Run("ctr -n k8s.io images tag --force " + repository + "/pause:1 $(kubeadm config images list --image-repository " + repository +
		" --kubernetes-version " + c.supplies.version + " | grep pause)\n" + command)
}

// Kubectl runs kubectl as the administrator on cp1. The arguments are shell words.
func (c *Cluster) Kubectl(args string) string {
	c.t.Helper()
	return c.Node("cp1").Run(Kubectl + args)
}

// Kubectl begins a command line on a control plane.
const Kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf "

// Apply creates or changes the objects in a YAML text.
func (c *Cluster) Apply(objects string) {
	c.t.Helper()
	c.Kubectl("apply --validate=false -f - <<<" + lab.Quote(objects))
}

// Settle waits until every node is ready, and all pods of the workloads and of kube-system are.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.Kubectl("wait --timeout=5m --for=condition=Ready nodes --all")
	c.awaitWorkloads()
	c.Kubectl("wait --timeout=5m --for=condition=Ready --namespace kube-system pods --selector tier=control-plane")
}

func (c *Cluster) awaitWorkloads() {
	c.t.Helper()
	c.Kubectl("rollout status --timeout=5m --namespace kube-system daemonset")
	c.Kubectl("rollout status --timeout=5m daemonset,deployment")
}

func externalEtcd(members []*Node) string {
	var urls []string
	for _, n := range members {
		urls = append(urls, "'https://"+n.Address+":2379'")
	}
	return fmt.Sprintf("etcd: {external: {endpoints: [%s], caFile: %[2]s/etcd/ca.crt, certFile: %[2]s/apiserver-etcd-client.crt, keyFile: %[2]s/apiserver-etcd-client.key}}",
		strings.Join(urls, ", "), "/etc/kubernetes/pki")
}

// StartEtcd runs etcd as a systemd unit on the group etcd, which must have its certificates.
func (c *Cluster) StartEtcd() {
	c.t.Helper()
	var peers []string
	for _, n := range c.Group("etcd") {
		peers = append(peers, n.Name+"=https://"+n.Address+":2380")
	}
	for _, n := range c.Group("etcd") {
		n.Write("/etc/systemd/system/etcd.service", fmt.Sprintf(`[Service]
Type=notify
Restart=always
ExecStart=/usr/local/bin/etcd --name=%[1]s --data-dir=/var/lib/etcd --initial-cluster=%[3]s \
  --listen-client-urls=https://%[2]s:2379,https://127.0.0.1:2379 --advertise-client-urls=https://%[2]s:2379 \
  --listen-peer-urls=https://%[2]s:2380 --initial-advertise-peer-urls=https://%[2]s:2380 \
  --client-cert-auth --trusted-ca-file=%[4]s/ca.crt --cert-file=%[4]s/server.crt --key-file=%[4]s/server.key \
  --peer-client-cert-auth --peer-trusted-ca-file=%[4]s/ca.crt --peer-cert-file=%[4]s/peer.crt --peer-key-file=%[4]s/peer.key

[Install]
WantedBy=multi-user.target
`, n.Name, n.Address, strings.Join(peers, ","), "/etc/kubernetes/pki/etcd"))
		n.Run("systemctl enable --now --no-block etcd")
	}
	for _, n := range c.Group("etcd") {
		n.Run("systemctl start etcd")
	}
}
