package layout

import "github.com/certwright/certwright/internal/core/pki"

var oneCA = Purposes{EtcdServer: "ca", EtcdPeer: "ca", APIServer: "ca", APIClient: "ca"}

func init() {
	Register(&Layout{
		Name: "etcd", Root: "/etc/etcd/pki", KeyType: pki.ECDSAP256, ValidFor: pki.Year, Signs: oneCA,
		CAs:    []CA{pair("", "ca", "etcd-ca", pki.ECDSAP256)},
		Traits: Traits{ListsFromStart: true},
	}, func(h *Host) Table {
		// etcd uses its server certificate as a client too. It looks for a peer's source
		// address in that peer's certificate, which on one machine is the loopback's.
		member := named(h.Name, bothUsages, h.ownNames(), loopback...).needing(h.Cluster.EtcdNames)
		return Table{
			Folders: openFolders("."),
			Items: []Item{
				trust(Etcd|EtcdClient, "ca", "ca.crt", h.only(Etcd, ServiceEtcd)...),
				caKey(Etcd|EtcdClient, "ca", "ca.key").when(Observed),
				leaf(Etcd, "ca", "server", member, ServiceEtcd).reloads(atOnce),
				leaf(Etcd, "ca", "peer", member, ServiceEtcd).reloads(atOnce),
				leaf(Etcd|EtcdClient, "ca", "client", named(h.Name, pki.ClientAuth, nil)).when(Optional),
			},
			// Members need not have a client pair, but their peer pair is from the same CA.
			Listeners: etcdListeners(ServiceEtcd, "server.crt", "peer.crt", "peer.crt"),
		}
	})
}
