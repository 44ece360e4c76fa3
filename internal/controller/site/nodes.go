package site

import (
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/wire"
)

// Strangers returns the Nodes that are neither members nor retired.
func (r *Run) Strangers(nodes []wire.Node) []wire.Node {
	known := map[string]bool{}
	for _, name := range r.Cluster.Members {
		h, _ := r.Cluster.Host(name) // One whose settings are wrong is still known by its name.
		for _, name := range append([]string{strings.ToLower(name), h.NodeName()}, h.Addresses...) {
			known[name] = true
		}
	}
	for _, name := range r.Settings.Retired {
		known[strings.ToLower(name)] = true
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n wire.Node) bool {
		return known[n.Name] || slices.ContainsFunc(n.Addresses, func(a string) bool { return known[a] })
	})
}
