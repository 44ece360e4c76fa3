package layout

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/pki"
)

// A Listener is a TLS port that shows which certificate a process has loaded.
type Listener struct {
	// Address is host:port.
	Address string `json:"address"`
	// Service is spelled as in Item.Restart. It is empty for a port that the layout does not know.
	Service string `json:"service,omitempty"`
	// Leaf is the ID of the item that it should serve. Without one, and unless it is
	// SelfManaged, it should serve any of the host's server certificates.
	Leaf string `json:"leaf,omitempty"`
	// Client is the ID of a Leaf item on this host that it accepts, if there is one.
	Client string `json:"client,omitempty"`
	// SelfManaged is set where the process rightly serves a certificate that it gets by
	// itself. CA then names the signer, if that is known.
	SelfManaged bool   `json:"self_managed,omitempty"`
	CA          string `json:"ca,omitempty"`
	// Optional listeners are absent from some healthy hosts.
	Optional bool `json:"optional,omitempty"`
	// Peers is set for the port on which etcd's members talk to each other.
	Peers bool `json:"peers,omitempty"`
	// Named is set for those from pki_endpoints.
	Named bool `json:"named,omitempty"`
}

// Listeners returns the host's listeners: the layout's or, if the host names
// its own, those, each like the layout's listener on the same port.
func (w *Want) Listeners() []Listener {
	known := w.UsualListeners()
	if w.Host.Endpoints == nil {
		return known
	}
	var named []Listener
	for _, address := range w.Host.Endpoints {
		var l Listener
		port := address[strings.LastIndexByte(address, ':')+1:]
		if i := slices.IndexFunc(known, func(l Listener) bool { return strings.HasSuffix(l.Address, ":"+port) }); i >= 0 {
			l = known[i]
		}
		l.Address, l.Named, l.Optional = address, true, false
		named = append(named, l)
	}
	return named
}

// UsualListeners returns the layout's listeners for this host.
func (w *Want) UsualListeners() (known []Listener) {
	for _, l := range listenerTables[w.Layout.Name](&w.Host) {
		if w.Item(l.Client) == nil {
			l.Client = ""
		}
		if l.Service == ServiceKubelet && w.KubeletServing() != nil {
			l.Leaf, l.SelfManaged = kubeletServingID, false
		}
		if l.SelfManaged || w.Item(l.Leaf) != nil {
			known = append(known, l)
		}
	}
	return known
}

// ParseEndpoints reads pki_endpoints: host:port or https://host:port, in a list or with
// commas between. The result is nil only if the variable is unset; an empty list means none.
func ParseEndpoints(v any) ([]string, error) {
	endpoints := []string{}
	switch v := v.(type) {
	case nil:
		return nil, nil
	case []any:
		for _, entry := range v {
			more, err := ParseEndpoints(entry)
			if err != nil {
				return nil, err
			}
			endpoints = append(endpoints, more...)
		}
	default:
		for entry := range strings.SplitSeq(fmt.Sprint(v), ",") {
			if entry = strings.TrimSpace(entry); entry == "" {
				continue
			}
			host, port, _ := net.SplitHostPort(strings.TrimSuffix(strings.TrimPrefix(entry, "https://"), "/"))
			name, err := pki.ParseName(host)
			number, _ := strconv.Atoi(port)
			if err != nil || name == "" || name[0] == '*' || number < 1 || number > 65535 {
				return nil, fmt.Errorf("%q is not a listener; write host:port, as in 10.0.0.1:2379 or [fd00::1]:2379", entry)
			}
			endpoints = append(endpoints, hostPort(name, number))
		}
	}
	unique := []string{}
	for _, e := range endpoints {
		if !slices.Contains(unique, e) {
			unique = append(unique, e)
		}
	}
	return unique, nil
}

// A row whose Leaf a host does not have is dropped, so the tables need not repeat who gets what.
var listenerTables = map[string]func(*Host) []Listener{
	etcd.Name:      plainEtcdListeners,
	openshift.Name: plainEtcdListeners,
	kubeadm.Name:   func(h *Host) []Listener { return kubeadmListeners(h, "pki/") },
	kubespray.Name: func(h *Host) []Listener {
		member := "member-" + h.Name + ".pem"
		all := etcdListeners(h, ServiceEtcd, member, "admin-"+h.Name+".pem", member)
		if h.Cluster.EtcdEvents {
			events := etcdListeners(h, ServiceEtcdEvents, member, "admin-"+h.Name+".pem", member)
			events[0].Address, events[1].Address = hostPort(h.Address(), 2383), hostPort(h.Address(), 2382)
			all = append(all, events...)
		}
		return append(all, kubeadmListeners(h, "config/ssl/")...)
	},
	k3s.Name:       k3sListeners,
	k3sLegacy.Name: k3sListeners,
	// RKE2's API server has the public port, and its supervisor the dynamic certificate.
	rke2.Name: func(h *Host) []Listener { return rancherListeners(h, hostPort(h.Address(), 6443), 9345) },
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func etcdListeners(h *Host, service, server, client, peer string) []Listener {
	return []Listener{
		{Address: hostPort(h.Address(), 2379), Service: service, Leaf: server, Client: client},
		// A lone member may keep its peer port on loopback.
		{Address: hostPort(h.Address(), 2380), Service: service, Leaf: peer, Client: peer, Optional: true, Peers: true},
	}
}

// Members need not have a client pair, but their peer pair is from the same CA.
func plainEtcdListeners(h *Host) []Listener {
	return etcdListeners(h, ServiceEtcd, "server.crt", "peer.crt", "peer.crt")
}

// kubeletListener serves a certificate that the kubelet signs itself or asks the cluster for.
func kubeletListener(h *Host, service, client string) []Listener {
	if !h.Is(ControlPlane | Worker) {
		return nil
	}
	return []Listener{{Address: hostPort(h.Address(), 10250), Service: service, Client: client, SelfManaged: true, Optional: true}}
}

// kubeadm's controller manager and scheduler make a certificate at each start and keep it
// in memory, so their ports tell nothing.
func kubeadmListeners(h *Host, dir string) []Listener {
	client := dir + "apiserver-kubelet-client.crt"
	return slices.Concat(
		etcdListeners(h, ServiceEtcd, dir+"etcd/server.crt", dir+"etcd/healthcheck-client.crt", dir+"etcd/peer.crt"),
		[]Listener{{Address: strings.TrimPrefix(h.localAPI(), "https://"), Service: ServiceAPIServer, Leaf: dir + "apiserver.crt", Client: client}},
		kubeletListener(h, ServiceKubelet, client),
	)
}

// k3s keeps its API server on loopback, behind a port with the dynamic certificate.
func k3sListeners(h *Host) []Listener {
	return rancherListeners(h, hostPort(h.rancherLoopback(), h.APIPort()+1), h.APIPort())
}

func rancherListeners(h *Host, api string, dynamicPort int) []Listener {
	if !h.Is(ControlPlane) {
		return kubeletListener(h, ServiceAgent, "")
	}
	const admin = "tls/client-admin.crt"
	members := etcdListeners(h, ServiceServer, "tls/etcd/server-client.crt", "tls/etcd/client.crt", "tls/etcd/peer-server-client.crt")
	members[0].Optional = true // The datastore may be SQLite or external.
	// A server that lacks either part has a balancer on its port, which leads to other hosts.
	if h.Rancher().NoEtcd {
		members = nil
	}
	if !h.Rancher().NoAPI {
		members = append(members, Listener{Address: api, Service: ServiceServer, Leaf: "tls/serving-kube-apiserver.crt", Client: admin})
	}
	dynamic := Listener{Address: hostPort(h.Address(), dynamicPort), Service: ServiceServer, Client: admin, SelfManaged: true, CA: "server-ca"}
	return slices.Concat(members, []Listener{dynamic}, kubeletListener(h, ServiceServer, "tls/client-kube-apiserver.crt"))
}
