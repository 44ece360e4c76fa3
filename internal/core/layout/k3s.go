package layout

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
)

// A rancher is one of the programs built on k3s's control plane.
type rancher struct {
	program string
	// legacy is k3s up to v1.21.1.
	legacy bool
	// staticPods is RKE2: the API server has the public port to itself, secrets are always
	// encrypted, and a hardened etcd runs as its own user.
	staticPods bool
}

var (
	k3s       = rancher{program: "k3s"}.layout("k3s", 120)
	k3sLegacy = rancher{program: "k3s", legacy: true}.layout("k3s-legacy", 90)
	rke2      = rancher{program: "rke2", staticPods: true}.layout("rke2", 120)
)

func (r rancher) layout(name string, reissueDays int) *Layout {
	l := &Layout{
		Name: name, Program: r.program, Root: "/var/lib/rancher/" + r.program + "/server", Config: "/etc/rancher/" + r.program,
		ServiceCIDR: "10.43.0.0/16", KeyType: pki.ECDSAP256, ValidFor: pki.Year, ReissuesBelow: time.Duration(reissueDays) * pki.Day,
		NoEd25519: true, WholeChain: true,
		StartMarks: []string{"db", DynamicCert, "tls/server-ca.nochain.crt", "tls/service.current.key", "../agent/client-kubelet.crt"},
		Signs:      Purposes{EtcdServer: "etcd/server-ca", EtcdPeer: "etcd/peer-ca", APIServer: "server-ca", APIClient: "client-ca"},
		CAs:        r.cas(),
		Secrets: []Secret{
			{Name: ServiceAccountKey, Format: secret.PrivateKeys, Path: "tls/service.key"},
			{Name: Passwd, Format: secret.Passwd, Path: "cred/passwd"},
			{Name: IPsecKey, Format: secret.PreShared, Path: "cred/ipsec.psk"},
			{Name: EncryptionConfig, Format: secret.Encryption, Path: "cred/encryption-config.json", OnRequest: !r.staticPods},
			{Name: ServerToken, Format: secret.ServerToken, From: Passwd, Pins: "server-ca"},
			{Name: AgentToken, Format: secret.AgentToken, From: Passwd, Pins: "server-ca"},
		},
		folders: func(*Host) []Folder {
			closed := Access{Mode: 0o700}
			return append([]Folder{{".", closed}, {"tls", closed}, {"cred", closed}},
				openFolders("tls/etcd", "tls/kube-scheduler", "tls/kube-controller-manager", InConfig+"config.yaml.d")...)
		},
	}
	if !r.legacy {
		l.Secrets = append(l.Secrets, Secret{
			Name: EncryptionState, Format: secret.EncryptionState, Path: "cred/encryption-state.json", From: EncryptionConfig, OnRequest: !r.staticPods,
		})
	}
	l.items = func(h *Host) []Item {
		return append(with(func(it *Item) { r.finish(h, it) }, slices.Concat(r.bootstrap(l), r.leaves(h), r.kubeconfigs(h))...), r.tokens(h)...)
	}
	return l
}

func (r rancher) cas() []CA {
	var cas []CA
	for _, name := range []string{"client-ca", "server-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca"} {
		commonName := r.program + "-" + name
		if rest, ok := strings.CutPrefix(name, "etcd/"); ok {
			commonName = "etcd-" + rest
		}
		ca := pair("tls/", name, commonName, pki.ECDSAP256)
		if ca.Stamped = true; name == "server-ca" {
			ca.Former = "tls/token-ca"
		}
		cas = append(cas, ca)
	}
	return cas
}

// bootstrap is what the first server copies into the datastore.
func (r rancher) bootstrap(l *Layout) []Item {
	var items []Item
	for _, ca := range l.CAs {
		cert, key := trust(ControlPlane, ca.Name, ca.Cert), caKey(ControlPlane, ca.Name, ca.Key)
		if ca.Former != "" {
			cert.Former, key.Former = ca.Former+".crt", ca.Former+".key"
		}
		cert.Access.OtherModes = []fs.FileMode{0o600} // As restored from the datastore.
		items = append(items, cert, key)
	}
	for _, s := range l.Secrets {
		if s.Path != "" {
			items = append(items, shared(ControlPlane, s.Name, s.Path))
		}
	}
	return with(func(it *Item) { it.Bootstrap = true }, items...)
}

func (r rancher) cloudController() string {
	if r.legacy {
		return "cloud-controller"
	}
	return r.program + "-cloud-controller"
}

func (r rancher) leaves(h *Host) []Item {
	node := slices.Concat(loopback, h.ownNames(), h.serviceIPs(), h.PublicNames())
	etcdNames, apiNames, apiClient := slices.Concat(node, h.Cluster.EtcdNames, []string{"kine.sock"}), append(h.apiNames(), node...), client("system:apiserver", Masters)
	if r.legacy {
		etcdNames, apiClient = slices.Concat(node, h.Cluster.EtcdNames), client("kube-apiserver")
		apiNames = slices.DeleteFunc(apiNames, func(name string) bool { return name == "kubernetes.default.svc" })
	}
	user := func(name string, cert *Cert) Item { return leaf(ControlPlane, "client-ca", "tls/client-"+name, cert) }
	key := func(ca, name string) Item {
		return Item{Kind: BareKey, For: ControlPlane, CA: ca, Path: "tls/" + name + ".key", Access: private}
	}
	local := func(name string) Item {
		return leaf(ControlPlane, "server-ca", "tls/"+name+"/"+name, named(name, pki.ServerAuth, loopback)).when(Optional).unless(r.legacy)
	}
	return []Item{
		user("admin", client("system:admin", Masters)),
		user("supervisor", client("system:"+r.program+"-supervisor", Masters)).when(Optional).unless(r.legacy),
		user("controller", client("system:kube-controller-manager")),
		user("scheduler", client("system:kube-scheduler")),
		user("kube-apiserver", apiClient),
		user(r.cloudController(), client(r.program+"-cloud-controller-manager")),
		// Today's k3s deletes these two certificates at each start, and keeps their keys.
		user("kube-proxy", client("system:kube-proxy")).unless(!r.legacy),
		user(r.program+"-controller", client("system:"+r.program+"-controller")).unless(!r.legacy),
		key("client-ca", "client-kube-proxy").unless(r.legacy),
		key("client-ca", "client-"+r.program+"-controller").unless(r.legacy),
		key("client-ca", "client-kubelet"),
		key("server-ca", "serving-kubelet"),
		leaf(ControlPlane, "server-ca", "tls/serving-kube-apiserver", named("kube-apiserver", pki.ServerAuth, apiNames)),
		local("kube-scheduler"),
		local("kube-controller-manager"),
		leaf(ControlPlane, "request-header-ca", "tls/client-auth-proxy", client("system:auth-proxy")),
		leaf(ControlPlane, "etcd/server-ca", "tls/etcd/client", client("etcd-client")),
		leaf(ControlPlane, "etcd/server-ca", "tls/etcd/server-client", named("etcd-server", bothUsages, etcdNames)).when(Optional),
		leaf(ControlPlane, "etcd/peer-ca", "tls/etcd/peer-server-client", named("etcd-peer", bothUsages, etcdNames)),
	}
}

func (r rancher) kubeconfigs(h *Host) []Item {
	address, port := "127.0.0.1", h.APIPort()+1
	if r.staticPods {
		port = 6443
	}
	if !r.legacy {
		address = h.rancherLoopback()
	}
	config := func(name, user string) Item {
		return Item{Kind: Kubeconfig, For: ControlPlane, Path: "cred/" + name + ".kubeconfig", Access: private, Client: &Client{
			Server: URL(address, port), Trusts: "server-ca", Cluster: "local", User: "user", Context: "Default", Namespace: "default",
			CAPath: "tls/server-ca.crt", CertPath: "tls/client-" + user + ".crt", KeyPath: "tls/client-" + user + ".key",
		}}
	}
	// They hold only paths, and older releases write them for all to read.
	return with(func(it *Item) { it.Access.OtherModes = []fs.FileMode{0o644} },
		config("admin", "admin"),
		config("supervisor", "supervisor").when(Optional).unless(r.legacy),
		config("controller", "controller"),
		config("scheduler", "scheduler"),
		config("api-server", "kube-apiserver"),
		config("cloud-controller", r.cloudController()),
	)
}

// finish adds what holds for every file that a server loads.
func (r rancher) finish(h *Host, it *Item) {
	it.Restart = []string{ServiceServer}
	etcdFiles := []string{"tls/etcd/server-client.crt", "tls/etcd/peer-server-client.crt", "tls/etcd/server-ca.crt", "tls/etcd/peer-ca.crt"}
	if !r.staticPods || !slices.Contains(etcdFiles, it.Path) {
		return
	}
	for _, a := range []*Access{&it.Access, &it.KeyAccess} {
		if a.OtherOwners = []string{"etcd:"}; h.Cluster.Hardened {
			a.Owner = "etcd:"
		}
	}
}

// dropIn returns the configuration that points the program at its files.
func (r rancher) dropIn(h *Host, agentToken string, ownPassword, encrypt bool) string {
	option := func(name, file string) string { return fmt.Sprintf("%s: %q\n", name, path.Join(h.FilesRoot(), file)) }
	if !h.Is(ControlPlane) {
		return option("token-file", agentToken)
	}
	config := option("token-file", "token")
	if ownPassword {
		config += option("agent-token-file", agentToken)
	}
	// Without this, k3s ignores the key that it is given.
	if encrypt && !r.staticPods {
		config += "secrets-encryption: true\n"
	}
	return config
}

// tokens are the join tokens, and a configuration file that points the program at them.
func (r rancher) tokens(h *Host) []Item {
	agentToken := shared(ControlPlane|Worker, AgentToken, "agent-token")
	// "k3s certificate" takes any host with a folder server for one (pkg/cli/cert/cert.go).
	if agentToken.ID = agentToken.Path; !h.Is(ControlPlane) && path.Base(h.FilesRoot()) == "server" && !h.Rancher().OldAgentToken {
		agentToken.Path = "../agent-token"
	}
	dropIn := Item{
		Kind: Text, For: ControlPlane | Worker, Unless: h.Config == "" && !h.Rancher().Configured, Path: DropIn, Access: private,
		Content: r.dropIn(h, agentToken.Path, h.Cluster.AgentToken, h.Cluster.Encrypt),
	}
	for i := range 4 {
		dropIn.Variants = append(dropIn.Variants, r.dropIn(h, agentToken.Path, i&1 != 0, i&2 != 0))
	}
	sameToken := h.Is(ControlPlane) && !h.Cluster.AgentToken
	return with(func(it *Item) { it.Presence = Seed },
		shared(ControlPlane, ServerToken, "token"),
		link(ControlPlane, "node-token", "token"),
		link(ControlPlane, "agent-token", "token").unless(!sameToken),
		agentToken.unless(sameToken),
		dropIn,
	)
}
