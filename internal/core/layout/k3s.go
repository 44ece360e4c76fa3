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

func init() {
	rancher{program: "k3s"}.register("k3s", 120)
	rancher{program: "k3s", legacy: true}.register("k3s-legacy", 90)
	rancher{program: "rke2", staticPods: true}.register("rke2", 120)
}

func (r rancher) register(name string, reissueDays int) {
	l := &Layout{
		Name: name, Program: r.program, Sibling: r.program, Root: "/var/lib/rancher/" + r.program + "/server", Config: "/etc/rancher/" + r.program,
		ServiceCIDR: "10.43.0.0/16", KeyType: pki.ECDSAP256, ValidFor: pki.Year,
		Traits: Traits{
			Kubernetes: true, Datastore: true, NoEd25519: true, WholeChain: true, ReissuesBelow: time.Duration(reissueDays) * pki.Day,
			StartMarks: []string{"db", DynamicCert, "tls/server-ca.nochain.crt", "tls/service.current.key", "../agent/client-kubelet.crt"},
		},
		Signs: Purposes{EtcdServer: "etcd/server-ca", EtcdPeer: "etcd/peer-ca", APIServer: "server-ca", APIClient: "client-ca", FrontProxy: "request-header-ca"},
		CAs:   r.cas(),
		Secrets: []Secret{
			{Name: ServiceAccountKey, Format: secret.PrivateKeys, Path: "tls/service.key"},
			{Name: Passwd, Format: secret.Passwd, Path: "cred/passwd"},
			{Name: IPsecKey, Format: secret.PreShared, Path: "cred/ipsec.psk"},
			{Name: EncryptionConfig, Format: secret.Encryption, Path: "cred/encryption-config.json", OnRequest: !r.staticPods},
			{Name: ServerToken, Format: secret.ServerToken, From: Passwd, Pins: "server-ca"},
			{Name: AgentToken, Format: secret.AgentToken, From: Passwd, Pins: "server-ca"},
		},
	}
	if r.staticPods {
		l.JoinPort, l.Hardens = 9345, true
	}
	if !r.legacy {
		l.Secrets = append(l.Secrets, Secret{
			Name: EncryptionState, Format: secret.EncryptionState, Path: "cred/encryption-state.json", From: EncryptionConfig, OnRequest: !r.staticPods,
		})
	}
	Register(l, func(h *Host) Table {
		if !h.Is(ControlPlane | Worker) {
			return Table{}
		}
		service, closed := r.service(h), Access{Mode: 0o700}
		return Table{
			Folders: append([]Folder{{Path: ".", Access: closed}, {Path: "tls", Access: closed}, {Path: "cred", Access: closed}},
				openFolders("tls/etcd", "tls/kube-scheduler", "tls/kube-controller-manager", InConfig+"config.yaml.d")...),
			Items:     append(with(func(it *Item) { r.finish(h, it) }, slices.Concat(r.bootstrap(l), r.leaves(h), r.kubeconfigs())...), r.tokens(h)...),
			Services:  []Service{service},
			Listeners: r.listeners(h, l),
			Foreign:   r.ownFiles(service.Name),
		}
	})
}

// service is the host's one process. An agent gets its certificates from a server, so no item names it.
func (r rancher) service(h *Host) Service {
	switch {
	case !h.Is(ControlPlane):
		return Service{Name: ServiceAgent, Unit: r.program + "-agent"}
	case r.staticPods:
		return Service{Name: ServiceServer, Unit: r.program + "-server"}
	}
	return Service{Name: ServiceServer, Unit: r.program}
}

// ownFiles are what a server writes for itself, and what the agent fetches from one at each start.
func (r rancher) ownFiles(service string) []Item {
	const nodes, dir = ControlPlane | Worker, "../agent/"
	return with(func(it *Item) { it.Restart = []string{service} },
		Item{Kind: Kubeconfig, For: ControlPlane, CA: "client-ca", Path: InConfig + r.program + ".yaml"},
		pairInOne(ControlPlane, "server-ca", DynamicCert),
		trust(nodes, "client-ca", dir+"client-ca.crt"),
		trust(nodes, "server-ca", dir+"server-ca.crt"),
		leaf(nodes, "server-ca", dir+"serving-kubelet", nil),
		leaf(nodes, "client-ca", dir+"client-kubelet", nil),
		leaf(nodes, "client-ca", dir+"client-kube-proxy", nil),
		leaf(nodes, "client-ca", dir+"client-"+r.program+"-controller", nil),
	)
}

func (r rancher) listeners(h *Host, l *Layout) []Listener {
	if !h.Is(ControlPlane) {
		return []Listener{kubeletListener(ServiceAgent, "")}
	}
	// k3s keeps its API server on loopback, behind a port with the dynamic certificate.
	// RKE2's API server has the public port, and its supervisor that certificate.
	api, dynamic := innerHost+":"+innerPort, address+":"+apiPort
	if r.staticPods {
		api, dynamic = address+":6443", fmt.Sprint(address, ":", l.JoinPort)
	}
	const admin = "tls/client-admin.crt"
	members := etcdListeners(ServiceServer, "tls/etcd/server-client.crt", "tls/etcd/client.crt", "tls/etcd/peer-server-client.crt")
	members[0].Optional = true // The datastore may be SQLite or external.
	// A server that lacks either part has a balancer on its port, which leads to other hosts.
	members[0].IfNot, members[1].IfNot = noEtcd, noEtcd
	return append(members,
		Listener{Address: api, Service: ServiceServer, Leaf: "tls/serving-kube-apiserver.crt", Client: admin, When: When{IfNot: noAPI}},
		Listener{Address: dynamic, Service: ServiceServer, Client: admin, SelfManaged: true, CA: "server-ca"},
		kubeletListener(ServiceServer, "tls/client-kube-apiserver.crt"),
	)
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

func (r rancher) kubeconfigs() []Item {
	host, port := innerHost, innerPort
	if r.staticPods {
		port = "6443"
	}
	if r.legacy {
		host = "127.0.0.1"
	}
	config := func(name, user string) Item {
		return Item{Kind: Kubeconfig, For: ControlPlane, Path: "cred/" + name + ".kubeconfig", Access: private, Client: &Client{
			Server: "https://" + host + ":" + port, Trusts: "server-ca", Cluster: "local", User: "user", Context: "Default", Namespace: "default",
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

// tokens are the join tokens, and a configuration file that points the program at them.
func (r rancher) tokens(h *Host) []Item {
	var items []Item
	dropIn := func(w When, content string) {
		if h.Config == "" {
			w.If |= configured
		}
		items = append(items, Item{Kind: Text, For: ControlPlane | Worker, When: w, Path: DropIn, Access: private, Content: content})
	}
	agentToken := shared(ControlPlane|Worker, AgentToken, "agent-token")
	switch agentToken.ID = agentToken.Path; {
	case h.Is(ControlPlane):
		items = []Item{
			shared(ControlPlane, ServerToken, "token"),
			link(ControlPlane, "node-token", "token"),
			link(ControlPlane, "agent-token", "token").provided(When{IfNot: agentPassword}),
			agentToken.provided(When{If: agentPassword}),
		}
		for _, holds := range []Fact{0, agentPassword, encrypted, agentPassword | encrypted} {
			content := "token-file: {file:token}\n"
			if holds&agentPassword != 0 {
				content += "agent-token-file: {file:agent-token}\n"
			}
			// Without this, k3s ignores the key that it is given.
			if holds&encrypted != 0 && !r.staticPods {
				content += "secrets-encryption: true\n"
			}
			dropIn(When{If: holds, IfNot: (agentPassword | encrypted) &^ holds}, content)
		}
	case path.Base(h.Root) == "server":
		// "k3s certificate" takes any host with a folder server for one (pkg/cli/cert/cert.go).
		beside := agentToken
		beside.Path = "../agent-token"
		items = []Item{agentToken.provided(When{If: oldAgentToken}), beside.provided(When{IfNot: oldAgentToken})}
		dropIn(items[0].When, "token-file: {file:agent-token}\n")
		dropIn(items[1].When, "token-file: {file:../agent-token}\n")
	default:
		items = []Item{agentToken}
		dropIn(When{}, "token-file: {file:agent-token}\n")
	}
	return with(func(it *Item) { it.Presence = Seed }, items...)
}
