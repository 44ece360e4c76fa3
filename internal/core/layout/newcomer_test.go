package layout

import "github.com/certwright/certwright/internal/core/pki"

// This file is all that it takes to add a layout. TestANewLayoutIsOneTable runs the engine on it.
func init() {
	Register(&Layout{
		Name: "queue", Root: "/etc/queue/tls", KeyType: pki.ECDSAP256, ValidFor: 90 * pki.Day,
		CAs: []CA{pair("", "queue-ca", "queue", pki.ECDSAP256)},
	}, func(h *Host) Table {
		return Table{
			Folders: openFolders("."),
			Items: []Item{
				trust(ControlPlane|Worker, "queue-ca", "queue-ca.crt", h.only(ControlPlane, "broker")...),
				leaf(ControlPlane, "queue-ca", "broker", named(h.Name, pki.ServerAuth, h.ownNames()), "broker"),
				leaf(Worker, "queue-ca", "consumer", client(h.Name, "consumers")),
			},
			Services:  []Service{{Name: "broker", Unit: "queue-broker"}},
			Listeners: []Listener{{Address: address + ":5671", Service: "broker", Leaf: "broker.crt", Optional: true}},
		}
	})
}
