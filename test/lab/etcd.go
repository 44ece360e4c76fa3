package lab

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Node is where a server runs: an address of the lab, and a pki_root in some layout.
type Node struct{ Name, Address, Layout, Root string }

// Node returns the host as a node of a layout.
func (h *Host) Node(layout string) Node { return Node{h.Name, h.Address, layout, h.Root} }

// Nodes returns the hosts as nodes of a layout.
func Nodes(layout string, hosts ...*Host) []Node {
	nodes := make([]Node, len(hosts))
	for i, h := range hosts {
		nodes[i] = h.Node(layout)
	}
	return nodes
}

func (n Node) file(name string) string { return filepath.Join(n.Root, name) }

// Credentials returns the files ca.crt, pair.crt and pair.key under the node's root.
func (n Node) Credentials(ca, pair string) Credentials {
	return Credentials{n.file(ca + ".crt"), n.file(pair + ".crt"), n.file(pair + ".key")}
}

func (n Node) kubesprayPair(kind string) Credentials {
	return Credentials{n.file("ca.pem"), n.file(kind + "-" + n.Name + ".pem"), n.file(kind + "-" + n.Name + "-key.pem")}
}

func (n Node) rancher() bool { return strings.HasPrefix(n.Layout, "k3s") || n.Layout == "rke2" }

// An EtcdConfig says where a member listens and which files it uses.
type EtcdConfig struct {
	Name, Address string
	// Client is what the lab itself presents to the member.
	Server, Peer, Client Credentials
	Flags                []string
	// Version is for [Lab.Tool].
	Version string
	// OnlyGRPC moves the HTTP pages to port 2382, as k3s and RKE2 do. It needs Etcd36.
	OnlyGRPC bool
}

// Etcd36 is the release of etcd that today's distributions have.
const Etcd36 = "3.6"

// Etcd returns the configuration that the node's layout gives an etcd member.
func (n Node) Etcd() EtcdConfig {
	c := EtcdConfig{Name: n.Name, Address: n.Address}
	switch {
	case n.rancher():
		c.Server = n.Credentials("tls/etcd/server-ca", "tls/etcd/server-client")
		c.Peer = n.Credentials("tls/etcd/peer-ca", "tls/etcd/peer-server-client")
		c.Client = n.Credentials("tls/etcd/server-ca", "tls/etcd/client")
	case n.Layout == "kubeadm":
		c.Server = n.Credentials("pki/etcd/ca", "pki/etcd/server")
		c.Peer = n.Credentials("pki/etcd/ca", "pki/etcd/peer")
		c.Client = n.Credentials("pki/etcd/ca", "pki/etcd/healthcheck-client")
	case n.Layout == "kubespray":
		c.Server, c.Peer, c.Client = n.kubesprayPair("member"), n.kubesprayPair("member"), n.kubesprayPair("admin")
	case n.Layout == "openshift":
		c.Server, c.Peer, c.Client = n.Credentials("ca", "server"), n.Credentials("ca", "peer"), n.Credentials("ca", "peer")
	default:
		c.Server, c.Peer, c.Client = n.Credentials("ca", "server"), n.Credentials("ca", "peer"), n.Credentials("ca", "client")
	}
	return c
}

// An Etcd is a running cluster that demands client certificates on both of its ports.
type Etcd struct{ Members []*EtcdMember }

// An EtcdMember listens on ports 2379 and 2380 of its address. It keeps its data over a restart.
type EtcdMember struct {
	*Process
	EtcdConfig
	URL string
}

// Etcd starts a member on each node and waits until all are healthy.
func (l *Lab) Etcd(nodes ...Node) *Etcd {
	l.t.Helper()
	configs := make([]EtcdConfig, len(nodes))
	for i, n := range nodes {
		configs[i] = n.Etcd()
	}
	return l.EtcdFrom(configs...)
}

// EtcdFrom is [Lab.Etcd] for any files and flags.
func (l *Lab) EtcdFrom(configs ...EtcdConfig) *Etcd {
	l.t.Helper()
	var peers []string
	for _, c := range configs {
		peers = append(peers, fmt.Sprintf("%s=https://%s:2380", c.Name, c.Address))
	}
	cluster := &Etcd{}
	for _, c := range configs {
		m := &EtcdMember{EtcdConfig: c, URL: "https://" + c.Address + ":2379"}
		peerURL := "https://" + c.Address + ":2380"
		pages := m.URL
		if c.OnlyGRPC {
			pages = "https://" + c.Address + ":2382"
			c.Flags = slices.Concat(c.Flags, []string{"--listen-client-http-urls", pages})
		}
		m.Process = l.newProcess("etcd-"+c.Name, c.Client.answers(pages+"/health"), l.Tool("etcd", c.Version), nil)
		m.grace = 10 * time.Second
		m.Args = []string{
			"--name", c.Name, "--data-dir", filepath.Join(m.dir, "data"), "--initial-cluster", strings.Join(peers, ","),
			"--listen-client-urls", m.URL, "--advertise-client-urls", m.URL,
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
			"--client-cert-auth", "--trusted-ca-file", c.Server.CA, "--cert-file", c.Server.Cert, "--key-file", c.Server.Key,
			"--peer-client-cert-auth", "--peer-trusted-ca-file", c.Peer.CA, "--peer-cert-file", c.Peer.Cert, "--peer-key-file", c.Peer.Key,
		}
		// etcd wants a peer's source address in its certificate, and on loopback that is always this one.
		if len(configs) > 1 && l.Certificates(c.Peer.Cert)[0].VerifyHostname("127.0.0.1") != nil {
			m.Args = append(m.Args, "--experimental-peer-skip-client-san-verification")
		}
		m.Args = append(m.Args, c.Flags...)
		m.Launch()
		cluster.Members = append(cluster.Members, m)
	}
	for _, m := range cluster.Members {
		m.Wait()
	}
	return cluster
}

// Endpoints returns the members' client URLs, joined by commas.
func (e *Etcd) Endpoints() string {
	var urls []string
	for _, m := range e.Members {
		urls = append(urls, m.URL)
	}
	return strings.Join(urls, ",")
}

// Etcdctl runs etcdctl against a cluster with the given files.
func (l *Lab) Etcdctl(e *Etcd, as Credentials, args ...string) *Result {
	l.t.Helper()
	return l.Run(l.Tool("etcdctl"), slices.Concat(etcdctlFlags(e.Endpoints(), as), args)...)
}

// HealthCommand returns a shell command for pki_health_command.
func (m *EtcdMember) HealthCommand() string { return m.Etcdctl() + " endpoint health" }

// Etcdctl returns the start of a shell command that talks to this member.
func (m *EtcdMember) Etcdctl() string {
	command := "ETCDCTL_API=3 " + Quote(m.lab.Tool("etcdctl"))
	for _, flag := range etcdctlFlags(m.URL, m.Client) {
		command += " " + Quote(flag)
	}
	return command
}

func etcdctlFlags(endpoints string, as Credentials) []string {
	flags := []string{"--endpoints=" + endpoints, "--cacert=" + as.CA}
	if as.Cert != "" {
		flags = append(flags, "--cert="+as.Cert, "--key="+as.Key)
	}
	return flags
}
