package layout

import (
	"cmp"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
)

const (
	kubesprayLifetime   = 36500 * pki.Day
	kubesprayEncryption = "secrets_encryption.yaml"
	// kubesprayBalancer is the name that releases up to 2.29 give a balancer that has none.
	kubesprayBalancer = "lb-apiserver.kubernetes.local"
)

func init() {
	Register(&Layout{
		Name: "kubespray", Root: "/etc/ssl/etcd/ssl", Config: "/etc/kubernetes", ServiceCIDR: "10.233.0.0/18",
		KeyType: pki.RSA2048, ValidFor: pki.Year, Discovery: "ca",
		CAs: append([]CA{{
			Name: "etcd-ca", Cert: "ca.pem", Key: "ca-key.pem", CommonName: "etcd-ca", KeyType: pki.RSA2048, ValidFor: kubesprayLifetime,
		}}, kubeadmCAs("ssl/")[:2]...),
		Secrets:    kubeadmSecrets("ssl/", kubesprayEncryption),
		Encryption: &secret.Shape{Provider: "secretbox", KeyName: "key", Resources: []string{"secrets"}},
		Signs:      Purposes{EtcdServer: "etcd-ca", EtcdPeer: "etcd-ca", APIServer: "ca", APIClient: "ca", FrontProxy: "front-proxy-ca"},
		Traits:     Traits{Kubernetes: true, StaticPods: true, NoEd25519: true},
	}, func(h *Host) Table {
		return Table{
			Folders:   append(openFolders(InConfig+".", inCerts, inCerts+"etcd", inKubelet), Folder{Path: ".", Access: Access{Mode: 0o700, Owner: kubesprayOwner(h)}}),
			Items:     kubesprayItems(h),
			Listeners: kubesprayListeners(h),
			Foreign:   kubeletsOwn(),
		}
	})
}

func kubesprayItems(h *Host) []Item {
	if !h.Cluster.KubeadmEtcd {
		return append(kubesprayEtcd(h), kubesprayKubernetes(h)...)
	}
	items := with(func(it *Item) { it.CA = "etcd-ca" }, kubeadmEtcd(h, inCerts)...)
	trust, pair := items[0], items[len(items)-1]
	if len(h.Cluster.PluginDirs) > 0 && !h.Is(trust.For) {
		// A node gets the API server's pair when it joins.
		items = append(items, with(func(it *Item) { it.For, it.Presence, it.Restart = Worker, IfPresent, nil }, trust, pair)...)
	}
	return slices.Concat(kubesprayKubernetes(h), items, pluginCopies(h, trust, pair))
}

func kubesprayListeners(h *Host) []Listener {
	member, admin := "member-"+h.Name+".pem", "admin-"+h.Name+".pem"
	all := etcdListeners(ServiceEtcd, member, admin, member)
	if h.Cluster.EtcdEvents {
		events := etcdListeners(ServiceEtcdEvents, member, admin, member)
		events[0].Address, events[1].Address = address+":2383", address+":2382"
		all = append(all, events...)
	}
	return append(all, kubeadmListeners(h, "config/ssl/")...)
}

// peers are the control-plane hosts, for one of them. No other host's files name them.
func (h *Host) peers() []Peer {
	if h.Is(ControlPlane) {
		return h.Cluster.ControlPlanes
	}
	return nil
}

func kubesprayKubernetes(h *Host) []Item {
	// Kubespray remakes an apiserver.crt that lacks any of these, and "kubeadm join" refuses it.
	names := append([]string{kubesprayBalancer}, loopback...)
	for _, peer := range h.peers() {
		short, _, _ := strings.Cut(peer.Name, ".")
		if name, err := pki.ParseName(short); err == nil && strings.Trim(short, "0123456789") != "" {
			names = append(names, name)
		}
		names = append(names, peer.Names...)
	}
	// Its releases point a control-plane host's kubeconfigs at one or another of these.
	servers := []string{URL("127.0.0.1", h.APIPort()), URL("localhost", h.APIPort()), URL("::1", h.APIPort()), h.Cluster.Endpoint}
	if !h.Cluster.OwnEndpoint {
		servers = append(servers, strings.Replace(h.Cluster.Endpoint, h.endpointHost(), kubesprayBalancer, 1))
	}
	items := with(func(it *Item) {
		if it.Client != nil {
			it.Client.OtherServers = append(it.Client.OtherServers, h.only(ControlPlane, servers...)...)
		}
		// Kubespray takes a worker's kubelet.conf to mean that it has joined, and resets a control-plane host whose join fails on one.
		if !h.Is(ControlPlane) || (it.Client != nil && it.Client.SelfRotating && !h.First && !h.JoinsSeeded) {
			it.Presence = IfPresent
		}
		if it.Secret == EncryptionConfig {
			it.Access.OtherModes, it.Access.OtherOwners = []fs.FileMode{0o640}, []string{":" + cmp.Or(h.CertGroup, "kube-cert")}
		}
	}, kubeadmFiles(h, InConfig, inCerts, kubesprayEncryption, names)...)
	target := path.Clean(strings.TrimPrefix(cmp.Or(h.CertDir, inCerts), InConfig))
	return append(items, link(ControlPlane, InConfig+"pki", target).unless(target == "pki"), kubeletServing(h))
}

// pluginCopies are the hard links that kubespray makes for Calico and Cilium. Those keep
// the old content when a file is replaced, so they are kept right as files of their own.
func pluginCopies(h *Host, trust, pair Item) (items []Item) {
	for _, dir := range h.Cluster.PluginDirs {
		trust.Path, pair.Path, pair.KeyPath = outside+dir+"/ca_cert.crt", outside+dir+"/cert.crt", outside+dir+"/key.pem"
		items = append(items, trust, pair)
	}
	return with(func(it *Item) { it.For, it.Presence, it.Restart = ControlPlane|Worker, IfPresent, nil }, items...)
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
	members := []string{ServiceEtcd}
	if h.Cluster.EtcdEvents {
		members = append(members, ServiceEtcdEvents)
	}
	pem := func(who Role, kind string, names []string, restart ...string) Item {
		it := leaf(who, "etcd-ca", "", named("etcd-"+kind+"-"+short, bothUsages, names, slices.Concat(optional, h.ownNames(), h.Cluster.EtcdNames)...), restart...)
		it.Path, it.KeyPath = kind+"-"+h.Name+".pem", kind+"-"+h.Name+"-key.pem"
		it.Cert.ValidFor, it.Cert.DefaultKeyType = cmp.Or(h.Cluster.EtcdValidFor, kubesprayLifetime), cmp.Or(h.Cluster.EtcdKeyType, pki.RSA2048)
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
		trust(Etcd|clients, "etcd-ca", "ca.pem", slices.Concat(h.only(Etcd, members...), h.only(ControlPlane, ServiceAPIServer))...),
		kubesprayKey(h),
		pem(Etcd, "member", slices.Concat(h.ownNames(), h.Cluster.EtcdNames), members...),
		pem(Etcd, "admin", nil),
		pem(clients, "node", nil, h.only(ControlPlane, ServiceAPIServer)...),
	)
	node := items[len(items)-1]
	items = append(items, pluginCopies(h, items[0], node)...)
	// kubeadm's configuration names one control-plane host's pair for all of them, as a rule the first's.
	for i, peer := range h.peers() {
		for _, suffix := range []string{".pem", "-key.pem"} {
			it := link(ControlPlane, "node-"+peer.Name+suffix, "node-"+h.Name+suffix).unless(peer.Name == h.Name || h.Cluster.ExternalEtcd)
			if it.With = node.Path; i > 0 {
				it.Presence = IfPresent
			}
			items = append(items, it)
		}
	}
	return items
}

// kubesprayKey is the key of etcd's CA. Kubespray signs on the first member, which another may become.
func kubesprayKey(h *Host) Item {
	key := caKey(Etcd, "etcd-ca", "ca-key.pem").when(Optional)
	if h.Cluster.InstallerSigns && h.FirstEtcd {
		key.Presence, key.Demanded = Required, "kubespray's next run would then make a new CA; set cert_management: none"
	}
	if !h.Cluster.InstallerSigns || h.Cluster.ExternalCA {
		key.Presence = Observed
	}
	return key
}
