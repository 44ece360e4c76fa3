package layout

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/secret"
)

const (
	kubesprayLifetime   = 36500 * pki.Day
	kubesprayEncryption = "secrets_encryption.yaml"
)

var kubespray = &Layout{
	Name: "kubespray", Root: "/etc/ssl/etcd/ssl", Config: "/etc/kubernetes", ServiceCIDR: "10.233.0.0/18",
	KeyType: pki.RSA2048, ValidFor: pki.Year, NoEd25519: true, Discovery: "ca",
	CAs: append([]CA{{
		Name: "etcd-ca", Cert: "ca.pem", Key: "ca-key.pem", CommonName: "etcd-ca", KeyType: pki.RSA2048, ValidFor: kubesprayLifetime,
	}}, kubeadmCAs("ssl/")[:2]...),
	Secrets:    kubeadmSecrets("ssl/", kubesprayEncryption),
	Encryption: &secret.Shape{Provider: "secretbox", KeyName: "key", Resources: []string{"secrets"}},
	Signs:      Purposes{EtcdServer: "etcd-ca", EtcdPeer: "etcd-ca", APIServer: "ca", APIClient: "ca"},
	folders: func(h *Host) []Folder {
		return append(openFolders(InConfig+".", InConfig+"ssl", InConfig+"ssl/etcd", inKubelet), Folder{".", Access{Mode: 0o700, Owner: kubesprayOwner(h)}})
	},
	items: func(h *Host) []Item {
		const dir = InConfig + "ssl/"
		items := with(func(it *Item) {
			// Kubespray takes a worker's kubelet.conf to mean that it has joined.
			if !h.Is(ControlPlane) {
				it.Presence = IfPresent
			}
		}, kubeadmFiles(h, InConfig, dir, kubesprayEncryption, loopback)...)
		items = append(items, link(ControlPlane, InConfig+"pki", "ssl"), kubeletServing(h))
		if h.Cluster.KubeadmEtcd {
			return append(items, with(func(it *Item) { it.CA = "etcd-ca" }, kubeadmEtcd(h, dir)...)...)
		}
		return append(kubesprayEtcd(h), items...)
	},
}

// kubesprayOwner is etcd on members. Elsewhere that user need not exist.
func kubesprayOwner(h *Host) string {
	if h.Is(Etcd) {
		return cmp.Or(h.EtcdOwner, "etcd") + ":" + cmp.Or(h.EtcdGroup, "root")
	}
	return ""
}

func kubesprayEtcd(h *Host) []Item {
	const clients = ControlPlane | EtcdClient
	short, _, _ := strings.Cut(h.Name, ".")
	optional := slices.Concat(loopback, []string{"etcd", "etcd.kube-system", "etcd.kube-system.svc", "etcd.kube-system.svc." + h.domain()})
	pem := func(who Role, kind string, names []string, restart ...string) Item {
		it := leaf(who, "etcd-ca", "", named("etcd-"+kind+"-"+short, bothUsages, names, slices.Concat(optional, h.ownNames(), h.Cluster.EtcdNames)...), restart...)
		it.Path, it.KeyPath = kind+"-"+h.Name+".pem", kind+"-"+h.Name+"-key.pem"
		it.Cert.ValidFor, it.Cert.DefaultKeyType = cmp.Or(h.Cluster.EtcdValidFor, kubesprayLifetime), h.Cluster.EtcdKeyType
		return it.reloads(atOnce)
	}
	items := with(func(it *Item) {
		// Kubespray's modes and owners differ from host to host and from release to release.
		it.KeyAccess = Access{
			Mode: 0o640, OtherModes: []fs.FileMode{0o600, 0o700},
			Owner: kubesprayOwner(h), OtherOwners: []string{":", cmp.Or(h.EtcdOwner, "etcd") + ":" + cmp.Or(h.EtcdGroup, "root")},
		}
		if it.Access = it.KeyAccess; it.Kind != CAKey {
			it.Access.OtherModes = []fs.FileMode{0o600, 0o644, 0o700}
		}
		it.Unless = h.Cluster.ExternalEtcd
	},
		trust(Etcd|clients, "etcd-ca", "ca.pem", append(h.only(Etcd, ServiceEtcd), h.only(ControlPlane, ServiceAPIServer)...)...),
		caKey(Etcd, "etcd-ca", "ca-key.pem").when(Observed),
		pem(Etcd, "member", slices.Concat(h.ownNames(), h.Cluster.EtcdNames), ServiceEtcd),
		pem(Etcd, "admin", nil),
		pem(clients, "node", nil, h.only(ControlPlane, ServiceAPIServer)...),
	)
	// kubeadm's configuration names the first control-plane host's pair for all of them.
	if first := h.Cluster.FirstControlPlane; first != "" && first != h.Name && !h.Cluster.ExternalEtcd {
		for _, suffix := range []string{".pem", "-key.pem"} {
			items = append(items, link(ControlPlane, "node-"+first+suffix, "node-"+h.Name+suffix))
		}
	}
	return items
}
