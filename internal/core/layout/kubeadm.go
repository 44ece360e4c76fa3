package layout

import (
	"slices"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
)

// AdminConf is the administrator's kubeconfig.
const AdminConf = "admin.conf"

// KubeletClientFile is the link to the pair that a kubelet renews by itself.
const KubeletClientFile = "kubelet-client-current.pem"

func init() {
	Register(&Layout{
		Name: "kubeadm", Root: "/etc/kubernetes", ServiceCIDR: "10.96.0.0/12", KeyType: pki.RSA2048, ValidFor: pki.Year, Discovery: "ca",
		CAs:     kubeadmCAs("pki/"),
		Secrets: kubeadmSecrets("pki/", "encryption-config.yaml"),
		Signs:   Purposes{EtcdServer: "etcd/ca", EtcdPeer: "etcd/ca", APIServer: "ca", APIClient: "ca", FrontProxy: "front-proxy-ca"},
		Traits:  Traits{Kubernetes: true, StaticPods: true, EtcdInPod: true, NoEd25519: true},
	}, func(h *Host) Table {
		// "kubeadm join" refuses an apiserver.crt without the endpoint, even if that is another node's address.
		var endpoint []string
		if host := h.endpointHost(); host != "" {
			endpoint = []string{host}
		}
		return Table{
			Folders:   openFolders(".", "pki", "pki/etcd", inKubelet),
			Items:     slices.Concat(kubeadmFiles(h, "", "pki/", "encryption-config.yaml", endpoint), kubeadmEtcd(h, "pki/"), []Item{kubeletServing(h)}),
			Listeners: kubeadmListeners(h, "pki/"),
			// Where they are not among the items, these two are the way in to an external etcd.
			Foreign: append(kubeletsOwn(), trust(ControlPlane, "", "pki/etcd/ca.crt"), leaf(ControlPlane, "", "pki/apiserver-etcd-client", nil)),
		}
	})
}

func kubeadmCAs(dir string) []CA {
	return []CA{
		pair(dir, "ca", "kubernetes", pki.RSA2048),
		pair(dir, "front-proxy-ca", "front-proxy-ca", pki.RSA2048),
		pair(dir, "etcd/ca", "etcd-ca", pki.RSA2048),
	}
}

func kubeadmSecrets(dir, encryption string) []Secret {
	return []Secret{
		{Name: ServiceAccountKey, Format: secret.PrivateKeys, Path: dir + "sa.key"},
		{Name: ServiceAccountPub, Format: secret.PublicKeys, Path: dir + "sa.pub", From: ServiceAccountKey},
		{Name: EncryptionConfig, Format: secret.Encryption, Path: dir + encryption, OnRequest: true},
	}
}

// signingKey is a CA's key on the hosts that sign with it, unless the CA is to be external.
func signingKey(h *Host, who Role, ca, path string, restart ...string) Item {
	if h.Cluster.ExternalCA {
		return caKey(who, ca, path).when(Observed)
	}
	return caKey(who, ca, path, restart...)
}

func embedded(who Role, path, server string, cert *Cert, restart ...string) Item {
	return Item{
		Kind: Kubeconfig, For: who, CA: "ca", Path: path, Cert: cert, Access: private, Restart: restart,
		Client: &Client{Server: server, Trusts: "ca", Cluster: "kubernetes", User: cert.CommonName, Context: cert.CommonName + "@kubernetes"},
	}
}

// kubeadmFiles has its kubeconfigs in conf and the rest in dir.
func kubeadmFiles(h *Host, conf, dir, encryption string, optionalNames []string) []Item {
	endpoint := h.Cluster.Endpoint

	kubelet := embedded(ControlPlane|Worker, conf+"kubelet.conf", endpoint, client("system:node:"+h.NodeName(), "system:nodes"), ServiceKubelet)
	kubelet.Client.SelfRotating = true
	kubelet.Client.OtherServers = h.only(ControlPlane, "https://"+localAPI)

	superAdmin := embedded(ControlPlane, conf+"super-admin.conf", endpoint, client("kubernetes-super-admin", Masters)).when(IfPresent)
	if h.First && (h.Cluster.Version == 0 || h.Cluster.Version >= adminsSince) {
		superAdmin.Presence = Optional
	}

	admin := embedded(ControlPlane, conf+AdminConf, endpoint, privileged(h, "kubernetes-admin", OverCluster))
	kubelet.Client.AtEndpoint, superAdmin.Client.AtEndpoint, admin.Client.AtEndpoint = true, true, true

	// The controller manager signs only with a file of one certificate, so a rotation gives it this one.
	signer := trust(ControlPlane, "ca", dir+"ca-signer.crt", ServiceControllerManager).when(IfPresent).unless(h.Cluster.ExternalCA)
	signer.SignerOnly = true

	return []Item{
		trust(ControlPlane|Worker, "ca", dir+"ca.crt", append(h.only(ControlPlane, ServiceAPIServer, ServiceControllerManager), ServiceKubelet)...),
		signingKey(h, ControlPlane, "ca", dir+"ca.key", ServiceControllerManager),
		signer,
		trust(ControlPlane, "front-proxy-ca", dir+"front-proxy-ca.crt", ServiceAPIServer, ServiceControllerManager),
		signingKey(h, ControlPlane, "front-proxy-ca", dir+"front-proxy-ca.key"),

		leaf(ControlPlane, "ca", dir+"apiserver", named("kube-apiserver", pki.ServerAuth, append(h.apiNames(), h.ownNames()...), optionalNames...), ServiceAPIServer).reloads(atOnce),
		leaf(ControlPlane, "ca", dir+"apiserver-kubelet-client", privileged(h, "kube-apiserver-kubelet-client", OverKubelets), ServiceAPIServer).reloads(byClientGo),
		leaf(ControlPlane, "front-proxy-ca", dir+"front-proxy-client", client("front-proxy-client"), ServiceAPIServer).reloads(byClientGo),

		shared(ControlPlane, ServiceAccountKey, dir+"sa.key", ServiceAPIServer, ServiceControllerManager),
		shared(ControlPlane, ServiceAccountPub, dir+"sa.pub", ServiceAPIServer),
		shared(ControlPlane, EncryptionConfig, dir+encryption, ServiceAPIServer),

		admin,
		superAdmin,
		embedded(ControlPlane, conf+"controller-manager.conf", "https://"+localAPI, client("system:kube-controller-manager"), ServiceControllerManager),
		embedded(ControlPlane, conf+"scheduler.conf", "https://"+localAPI, client("system:kube-scheduler"), ServiceScheduler),
		kubelet,
	}
}

// kubeletServing takes the place of the pair that a kubelet otherwise signs itself. The kubelet
// must restart for it: it reloads the pair only for callers that send a name, which the API server does not.
func kubeletServing(h *Host) Item {
	cert := client("system:node:"+h.NodeName(), "system:nodes")
	cert.Usage, cert.Names = pki.ServerAuth, []string{kubeletNames}
	return leaf(ControlPlane|Worker, "ca", inKubelet+"kubelet", cert, ServiceKubelet).unless(!h.KubeletServing)
}

// kubeadmEtcd is etcd on the hosts of the etcd group, or on the control plane if there is no such group.
func kubeadmEtcd(h *Host, dir string) []Item {
	members := Etcd
	if h.Cluster.NoEtcdGroup {
		members = ControlPlane
	}
	restart := append(h.only(members, ServiceEtcd), h.only(ControlPlane, ServiceAPIServer)...)
	key := signingKey(h, members, "etcd/ca", dir+"etcd/ca.key")
	if !h.Is(ControlPlane) {
		key.Presence = Observed
	}
	// On a control-plane host the extra names are above all the API server's.
	names := slices.Concat([]string{nodeNames}, loopback, h.Cluster.EtcdNames)
	if !h.Is(ControlPlane) {
		names = append(names, h.ExtraNames...)
	}
	return with(func(it *Item) { it.Unless = h.Cluster.ExternalEtcd },
		trust(members|ControlPlane|EtcdClient, "etcd/ca", dir+"etcd/ca.crt", restart...),
		key,
		leaf(members, "etcd/ca", dir+"etcd/server", named(h.NodeName(), bothUsages, names, h.ExtraNames...), ServiceEtcd).reloads(atOnce),
		leaf(members, "etcd/ca", dir+"etcd/peer", named(h.NodeName(), bothUsages, names, h.ExtraNames...), ServiceEtcd).reloads(atOnce),
		leaf(members|EtcdClient, "etcd/ca", dir+"etcd/healthcheck-client", byVersion(h, "kube-etcd-healthcheck-client")),
		leaf(ControlPlane, "etcd/ca", dir+"apiserver-etcd-client", byVersion(h, "kube-apiserver-etcd-client"), ServiceAPIServer).reloads(atOnce),
	)
}

// kubeletsOwn are the pairs that a kubelet gets by itself. Any signer may answer its request for one to serve.
func kubeletsOwn() []Item {
	const nodes = ControlPlane | Worker
	return []Item{
		pairInOne(nodes, "ca", inKubelet+KubeletClientFile, ServiceKubelet),
		pairInOne(nodes, "", inKubelet+"kubelet-server-current.pem", ServiceKubelet),
		leaf(nodes, "", inKubelet+"kubelet", nil, ServiceKubelet),
	}
}

// The controller manager and the scheduler make a certificate at each start and keep it
// in memory, so their ports tell nothing.
func kubeadmListeners(h *Host, dir string) []Listener {
	client := dir + "apiserver-kubelet-client.crt"
	all := append(etcdListeners(ServiceEtcd, dir+"etcd/server.crt", dir+"etcd/healthcheck-client.crt", dir+"etcd/peer.crt"),
		Listener{Address: localAPI, Service: ServiceAPIServer, Leaf: dir + "apiserver.crt", Client: client})
	if !h.Is(ControlPlane | Worker) {
		return all
	}
	kubelet := kubeletListener(ServiceKubelet, client)
	if h.KubeletServing {
		kubelet.Leaf, kubelet.SelfManaged = kubeletServingID, false
	}
	return append(all, kubelet)
}
