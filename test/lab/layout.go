package lab

import (
	"path/filepath"
	"strings"
)

var usualRoots = map[string]string{
	"etcd": "/etc/etcd/pki", "openshift": "/etc/etcd", "kubespray": "/etc/ssl/etcd/ssl", "kubeadm": "/etc/kubernetes", "none": "/etc/certwright",
	"k3s": "/var/lib/rancher/k3s/server", "k3s-legacy": "/var/lib/rancher/k3s/server", "rke2": "/var/lib/rancher/rke2/server",
}

// UseLayout sets the host's pki_layout, and moves its pki_root to the layout's usual place
// under [Host.FS]. A layout's second folder, such as kubespray's /etc/kubernetes, follows it there.
func (h *Host) UseLayout(layout string) {
	h.Root = h.FS(usualRoots[layout])
	h.Vars["pki_layout"], h.Vars["pki_root"] = layout, h.Root
}

// FS returns a path under the folder that stands for the host's "/" after [Host.UseLayout].
func (h *Host) FS(path string) string { return filepath.Join(h.Dir, "fs", path) }

// kubernetes returns the node with the root that holds its kubeconfigs.
func (n Node) kubernetes() Node {
	if prefix, ok := strings.CutSuffix(n.Root, usualRoots["kubespray"]); ok && n.Layout == "kubespray" {
		n.Root = prefix + usualRoots["kubeadm"]
	}
	return n
}
