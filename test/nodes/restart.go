package nodes

// What an administrator does by hand, for the tests and as the benchmark's peers.

const (
	controlPlane = `'etcd|kube-apiserver|kube-controller|kube-scheduler'` // The kernel cuts names at 15 letters.
	// awaitControlPlane waits until the processes in $old are gone, and the new ones are healthy.
	awaitControlPlane = `
for pid in $old; do while [ -e /proc/$pid ]; do sleep 0.1; done; done
for page in http://127.0.0.1:2381/readyz https://127.0.0.1:{6443/readyz,10257/healthz,10259/healthz}; do
	until curl --fail --silent --insecure --max-time 5 $page; do sleep 0.5; done
done`
)

// RenewWithKubeadm renews a control plane's certificates as kubeadm's manual says: it moves the
// manifests away for 20 seconds, and back. It returns when the four programs are healthy.
func (n *Node) RenewWithKubeadm() {
	n.cluster.t.Helper()
	n.Run(`kubeadm certs renew all
old=$(pgrep -x ` + controlPlane + `)
away=$(mktemp -d)
mv /etc/kubernetes/manifests/*.yaml $away
sleep 20
mv $away/* /etc/kubernetes/manifests` + awaitControlPlane)
}

// Restart restarts the kubelet and, on a control plane, the four static pods. It takes the
// quickest way, with no care for clients, and returns when all are healthy.
func (n *Node) Restart() {
	n.cluster.t.Helper()
	// A new kubelet has forgotten its back-off.
	script := "systemctl restart kubelet\n"
	if n.group() == "control_plane" {
		script += `old=$(pgrep -x ` + controlPlane + `)
kill $old
for pid in $old; do (timeout 3 tail --pid=$pid -s 0.1 -f /dev/null || kill -KILL $pid) & done; wait` + awaitControlPlane
	}
	n.Run(script + "\nuntil curl --fail --silent http://127.0.0.1:10248/healthz; do sleep 0.2; done")
}

// ReplacePods has Kubernetes replace kube-proxy and the workloads, all at the same time.
func (c *Cluster) ReplacePods() {
	c.t.Helper()
	c.Kubectl("rollout restart --namespace kube-system daemonset")
	c.Kubectl("rollout restart daemonset,deployment")
	c.awaitWorkloads()
}
