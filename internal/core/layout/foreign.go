package layout

import (
	"cmp"
	"path"
	"slices"
)

// Foreign returns the host's certificates that other programs keep, as Observed items with
// no Cert. A pair in one file has the same Path and KeyPath. An empty kubeletDir is the default.
func (w *Want) Foreign(kubeletDir string) []Item {
	h := &w.Host
	var items []Item
	add := func(kind Kind, ca, file, key string, restart ...string) {
		if !slices.ContainsFunc(slices.Concat(w.Items, items), func(it Item) bool { return it.Path == file }) {
			items = append(items, Item{Kind: kind, Presence: Observed, ID: file, Path: file, KeyPath: key, CA: ca, Restart: restart})
		}
	}
	addPair := func(ca, base string, restart ...string) { add(Leaf, ca, base+".crt", base+".key", restart...) }

	switch program := w.Layout.Program; {
	case w.Layout.ServiceCIDR == "" || !h.Is(ControlPlane|Worker):
	case program != "":
		// At each start the agent fetches all these from a server.
		dir, service := w.Abs("../agent")+"/", ServiceAgent
		if h.Is(ControlPlane) {
			service = ServiceServer
			add(Kubeconfig, "client-ca", w.Abs(InConfig+program+".yaml"), "", service)
			add(Leaf, "server-ca", w.Abs(DynamicCert), w.Abs(DynamicCert), service)
		}
		add(Trust, "client-ca", dir+"client-ca.crt", "", service)
		add(Trust, "server-ca", dir+"server-ca.crt", "", service)
		addPair("server-ca", dir+"serving-kubelet", service)
		for _, user := range []string{"kubelet", "kube-proxy", program + "-controller"} {
			addPair("client-ca", dir+"client-"+user, service)
		}
	default:
		dir := path.Clean(cmp.Or(kubeletDir, w.KubeletDir())) + "/"
		add(Leaf, "ca", dir+KubeletClientFile, dir+KubeletClientFile, ServiceKubelet)
		// Any signer may answer a kubelet's request for a serving certificate.
		add(Leaf, "", dir+"kubelet-server-current.pem", dir+"kubelet-server-current.pem", ServiceKubelet)
		addPair("", dir+"kubelet", ServiceKubelet)
		if h.Found.API != nil {
			for _, pair := range h.Found.API.Pairs {
				add(Leaf, "", pair[0], pair[1])
			}
		}
		if w.Layout == kubeadm && h.Is(ControlPlane) {
			// The way in to an external etcd.
			add(Trust, "", w.Abs("pki/etcd/ca.crt"), "")
			addPair("", w.Abs("pki/apiserver-etcd-client"))
		}
	}
	return items
}

// KubeletClientFile is the link to the pair that a kubelet renews by itself.
const KubeletClientFile = "kubelet-client-current.pem"
