package layout

import (
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/core/pki"
)

func TestListenersNameTheRightItems(t *testing.T) {
	ports := map[string]string{
		"etcd": "2379 2380", "openshift": "2379 2380", "kubeadm": "2379 2380 6443 10250", "kubespray": "2379 2380 6443 10250",
		"k3s": "2379 2380 6444 6443 10250", "k3s-legacy": "2379 2380 6444 6443 10250", "rke2": "2379 2380 6443 9345 10250",
	}
	for name := range ports {
		l, _ := Get(name)
		w := For(l.Resolve(Host{Name: "a", Roles: Etcd | ControlPlane, Addresses: []string{"10.0.0.1"}}))
		var got []string
		for _, l := range w.Listeners() {
			got = append(got, l.Address[strings.LastIndex(l.Address, ":")+1:])
			if client := w.Item(l.Client); client == nil || client.Kind != Leaf || client.Cert.Usage&pki.ClientAuth == 0 {
				t.Errorf("%s: %s has no client pair", name, l.Address)
			}
			if leaf := w.Item(l.Leaf); !l.SelfManaged && (leaf.Cert.Usage&pki.ServerAuth == 0 || !slices.Contains(leaf.Restart, l.Service)) {
				t.Errorf("%s: %s cannot serve %s", name, l.Service, l.Leaf)
			}
		}
		if strings.Join(got, " ") != ports[name] {
			t.Errorf("%s: ports %v, want %s", name, got, ports[name])
		}
	}
}

func TestEndpointsReplaceTheDefaults(t *testing.T) {
	w := For(All()[0].Resolve(Host{Name: "a", Roles: Etcd}))
	w.Host.Endpoints = []string{"a.example:2380", "[fd00::1]:99"}
	got := w.Listeners()
	if len(got) != 2 || got[0].Address != "a.example:2380" || got[0].Leaf != "peer.crt" || got[1] != (Listener{Address: "[fd00::1]:99", Named: true}) {
		t.Errorf("got %+v", got)
	}
	if w.Host.Endpoints = []string{}; len(w.Listeners()) != 0 {
		t.Error("an empty list left listeners")
	}
}
