package site

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/wire"
)

// Strangers returns the Nodes that are neither members nor retired.
func (r *Run) Strangers(nodes []wire.Node) []wire.Node {
	known := map[string]bool{}
	for _, name := range r.Cluster.Members {
		h, _ := r.Host(name) // One whose settings are wrong is still known by its name.
		for _, name := range append([]string{strings.ToLower(name), h.NodeName()}, h.Addresses...) {
			known[name] = true
		}
	}
	for _, name := range r.Cluster.Settings.Retired {
		known[strings.ToLower(name)] = true
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n wire.Node) bool {
		return known[n.Name] || slices.ContainsFunc(n.Addresses, func(a string) bool { return known[a] })
	})
}

// Ask sends a message to a host's services. The reply is never nil.
func Ask[A any](ctx context.Context, job *Job, c wire.Context, message wire.Message[A]) (*wire.Reply[A], error) {
	envelope, err := wire.Wrap(message, c)
	if err != nil {
		return &wire.Reply[A]{}, err
	}
	got, err := Call[struct{ Reply *wire.Reply[A] }](ctx, job, c.Host.ID, "cert_service", map[string]any{"request": envelope})
	if got == nil || got.Reply == nil {
		return &wire.Reply[A]{}, cmp.Or(err, errors.New("its answer is empty"))
	}
	return got.Reply, err
}
