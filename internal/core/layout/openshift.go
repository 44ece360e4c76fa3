package layout

import (
	"io/fs"

	"github.com/certwright/certwright/internal/core/pki"
)

func init() {
	const lifetime = 1825 * pki.Day
	Register(&Layout{
		Name: "openshift", Root: "/etc/etcd", KeyType: pki.RSA2048, ValidFor: lifetime, Signs: oneCA,
		CAs: []CA{{Name: "ca", Cert: "ca.crt", Key: "ca.key", CommonName: "etcd-signer", Stamped: true, KeyType: pki.RSA4096, ValidFor: lifetime}},
	}, func(h *Host) Table {
		var owner string
		if h.Is(Etcd) {
			owner = "etcd:etcd"
		}
		member := named(h.Name, bothUsages, []string{addresses}, h.ownNames()...).needing(h.ExtraNames, h.Cluster.EtcdNames)
		return Table{
			Folders: []Folder{{Path: ".", Access: Access{Mode: 0o700, Owner: owner}}},
			Items: with(func(it *Item) {
				// A containerized etcd leaves its files to root.
				it.KeyAccess = Access{Mode: 0o600, Owner: owner, OtherOwners: []string{":"}}
				if it.Access = it.KeyAccess; it.Kind != CAKey {
					it.Access.OtherModes = []fs.FileMode{0o644}
				}
			},
				trust(Etcd|EtcdClient, "ca", "ca.crt", h.only(Etcd, ServiceEtcd)...),
				caKey(Etcd|EtcdClient, "ca", "ca/ca.key").when(Observed),
				leaf(Etcd, "ca", "server", member, ServiceEtcd).reloads(atOnce),
				leaf(Etcd, "ca", "peer", member, ServiceEtcd).reloads(atOnce),
				leaf(EtcdClient, "ca", "client", named(h.Name, pki.ClientAuth, nil, h.ownNames()...)).when(Optional),
			),
			Listeners: etcdListeners(ServiceEtcd, "server.crt", "peer.crt", "peer.crt"),
		}
	})
}
