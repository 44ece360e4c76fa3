package layout

import (
	"slices"
	"strings"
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
	When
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
	for _, l := range w.Host.Table.Listeners {
		if l.holds(w.Host.facts()) {
			l.Address, l.When = w.fill(l.Address), When{}
			known = append(known, l)
		}
	}
	return known
}

func etcdListeners(service, server, client, peer string) []Listener {
	return []Listener{
		{Address: address + ":2379", Service: service, Leaf: server, Client: client},
		// A lone member may keep its peer port on loopback.
		{Address: address + ":2380", Service: service, Leaf: peer, Client: peer, Optional: true, Peers: true},
	}
}

// kubeletListener serves a certificate that the kubelet signs itself or asks the cluster for.
func kubeletListener(service, client string) Listener {
	return Listener{Address: address + ":10250", Service: service, Client: client, SelfManaged: true, Optional: true}
}
