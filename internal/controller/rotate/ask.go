package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// ask sends a host a message, and records what that changed. The reply is never nil.
func ask[A any](ctx context.Context, r *run, m *member, message wire.ServiceMessage[A]) (*wire.Reply[A], error) {
	return askExpecting(ctx, r, m, wire.Expect{}, message)
}

// askExpecting is ask for a message that judges running services by a rotation's phase.
func askExpecting[A any](ctx context.Context, r *run, m *member, expect wire.Expect, message wire.ServiceMessage[A]) (*wire.Reply[A], error) {
	// A client of etcd's CA can read all of the cluster, so it goes only where that CA has a listener.
	expect.Probes = maps.Clone(expect.Probes)
	maps.DeleteFunc(expect.Probes, func(ca string, _ []byte) bool {
		return !m.vital() || !slices.ContainsFunc(m.want.Items, func(it layout.Item) bool { return it.CA == ca && it.Kind == layout.Leaf })
	})
	if len(expect.Probes) == 0 {
		expect.ProbeKey = nil
	}
	c := wire.Context{Host: m.want.Host, View: r.CA.View.Brief(), ServiceSettings: m.settings, Expect: expect, Visible: r.visible}
	if !m.vital() {
		c.View = &plan.View{CAs: r.CA.View.CAs}
	}
	reply, err := site.AskServices(ctx, r.Job, c, message)
	if len(reply.Changes)+len(reply.Warnings) > 0 {
		r.HostResult(m.name).Record(reply.Changes)
		r.HostResult(m.name).Warn(reply.Warnings...)
	}
	return reply, err
}

// errNoAPI means that provably no API server runs.
var errNoAPI = errors.New("no API server listens")

// askAPI asks the first control-plane host that can reach an API server.
func askAPI[A any](ctx context.Context, r *run, message wire.ServiceMessage[A]) (answer A, err error) {
	var failure error
	for _, m := range r.where(func(m *member) bool { return m.want.Host.Is(layout.ControlPlane) && m.want.Layout.ServiceCIDR != "" }) {
		reply, err := ask(ctx, r, m, message)
		if err == nil {
			return reply.Answer, nil
		}
		if !reply.Absent {
			failure = cmp.Or(failure, fmt.Errorf("host %s: %w", m.name, err))
		}
	}
	return answer, cmp.Or(failure, errNoAPI)
}

// askAnyAPI is askAPI for a question whose answer is empty where no API server runs.
func askAnyAPI[A any](ctx context.Context, r *run, message wire.ServiceMessage[A]) (A, error) {
	answer, err := askAPI(ctx, r, message)
	if !errors.Is(err, errNoAPI) {
		return answer, err
	}
	if r.Cluster.Layout.ServiceCIDR != "" {
		r.Warn("no API server listens, so neither Nodes, pods and tokens nor cluster-info were looked at")
	}
	return answer, nil
}
