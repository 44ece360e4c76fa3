package layout

import (
	"io/fs"
	"slices"

	"github.com/certwright/certwright/internal/core/pki"
)

// The services that items name in Restart.
const (
	ServiceEtcd = "etcd"
	// ServiceEtcdEvents is kubespray's second cluster, which has the same files.
	ServiceEtcdEvents        = "etcd-events"
	ServiceAPIServer         = "kube-apiserver"
	ServiceControllerManager = "kube-controller-manager"
	ServiceScheduler         = "kube-scheduler"
	ServiceKubelet           = "kubelet"
	// ServiceServer and ServiceAgent are the one process of k3s or RKE2.
	ServiceServer = "server"
	ServiceAgent  = "agent"
	// ServiceClient is whatever the restart command of an etcd client restarts.
	ServiceClient = "client"
)

var oneCA = Purposes{"ca", "ca", "ca", "ca"}

// etcd uses its server certificate as a client too, so members' certificates have both usages.
var etcd = &Layout{
	Name: "etcd", Root: "/etc/etcd/pki", KeyType: pki.ECDSAP256, ValidFor: pki.Year, Signs: oneCA,
	CAs:     []CA{pair("", "ca", "etcd-ca", pki.ECDSAP256)},
	folders: func(*Host) []Folder { return []Folder{{".", Access{Mode: 0o755}}} },
	items: func(h *Host) []Item {
		return []Item{
			trust(Etcd|EtcdClient, "ca", "ca.crt", h.only(Etcd, ServiceEtcd)...),
			caKey(Etcd|EtcdClient, "ca", "ca.key").when(Observed),
			leaf(Etcd, "ca", "server", named(h.Name, bothUsages, h.ownNames(), loopback...).needing(h.Cluster.EtcdNames), ServiceEtcd).reloads(atOnce),
			// etcd looks for a peer's source address in its certificate, which on one machine is the loopback's.
			leaf(Etcd, "ca", "peer", named(h.Name, bothUsages, h.ownNames(), loopback...).needing(h.Cluster.EtcdNames), ServiceEtcd).reloads(atOnce),
			leaf(Etcd|EtcdClient, "ca", "client", named(h.Name, pki.ClientAuth, nil)).when(Optional),
		}
	},
}

const openshiftLifetime = 1825 * pki.Day

var openshift = &Layout{
	Name: "openshift", Root: "/etc/etcd", KeyType: pki.RSA2048, ValidFor: openshiftLifetime, Signs: oneCA,
	CAs: []CA{{
		Name: "ca", Cert: "ca.crt", Key: "ca.key", CommonName: "etcd-signer", Stamped: true,
		KeyType: pki.RSA4096, ValidFor: openshiftLifetime,
	}},
	folders: func(h *Host) []Folder { return []Folder{{".", Access{Mode: 0o700, Owner: openshiftOwner(h)}}} },
	items: func(h *Host) []Item {
		return with(func(it *Item) {
			// A containerized etcd leaves its files to root.
			it.KeyAccess = Access{Mode: 0o600, Owner: openshiftOwner(h), OtherOwners: []string{":"}}
			if it.Access = it.KeyAccess; it.Kind != CAKey {
				it.Access.OtherModes = []fs.FileMode{0o644}
			}
		},
			trust(Etcd|EtcdClient, "ca", "ca.crt", h.only(Etcd, ServiceEtcd)...),
			caKey(Etcd|EtcdClient, "ca", "ca/ca.key").when(Observed),
			leaf(Etcd, "ca", "server", named(h.Name, bothUsages, h.Addresses, h.ownNames()...).needing(h.ExtraNames, h.Cluster.EtcdNames), ServiceEtcd).reloads(atOnce),
			leaf(Etcd, "ca", "peer", named(h.Name, bothUsages, h.Addresses, h.ownNames()...).needing(h.ExtraNames, h.Cluster.EtcdNames), ServiceEtcd).reloads(atOnce),
			leaf(EtcdClient, "ca", "client", named(h.Name, pki.ClientAuth, nil, h.ownNames()...)).when(Optional),
		)
	},
}

func openshiftOwner(h *Host) string {
	if h.Is(Etcd) {
		return "etcd:etcd"
	}
	return ""
}

// only returns the services if the host has the role.
func (h *Host) only(r Role, services ...string) []string {
	if h.Is(r) {
		return services
	}
	return nil
}

// needing adds names that the certificate must have.
func (c *Cert) needing(names ...[]string) *Cert {
	c.Names = slices.Concat(c.Names, slices.Concat(names...))
	return c
}
