package roll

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

// Ask sends a host a message, and records what that changed. The reply is never nil.
func Ask[A any](ctx context.Context, f *Fleet, m *Member, message wire.ServiceMessage[A]) (*wire.Reply[A], error) {
	return askExpecting(ctx, f, m, wire.Expect{}, message)
}

// askExpecting is Ask for a message that judges running services by a rotation's phase.
func askExpecting[A any](ctx context.Context, f *Fleet, m *Member, expect wire.Expect, message wire.ServiceMessage[A]) (*wire.Reply[A], error) {
	// A client of etcd's CA can read all of the cluster, so it goes only where that CA has a listener.
	expect.Probes = maps.Clone(expect.Probes)
	maps.DeleteFunc(expect.Probes, func(ca string, _ []byte) bool {
		return !m.Vital() || !slices.ContainsFunc(m.Want.Items, func(it layout.Item) bool { return it.CA == ca && it.Kind == layout.Leaf })
	})
	if len(expect.Probes) == 0 {
		expect.ProbeKey = nil
	}
	c := wire.Context{Host: m.Want.Host, View: &plan.View{}, ServiceSettings: m.Settings, Expect: expect, Visible: f.history.visible}
	// A run that has not read the CA directory leaves the host to its own files.
	if f.CA != nil && m.Vital() {
		c.View = f.CA.View.Brief()
	} else if f.CA != nil {
		c.View.CAs = f.CA.View.CAs
	}
	reply, err := site.AskServices(ctx, f.Job, c, message)
	if len(reply.Changes)+len(reply.Warnings) > 0 {
		f.HostResult(m.Name).Record(reply.Changes)
		f.HostResult(m.Name).Warn(reply.Warnings...)
	}
	return reply, err
}

// AskEach asks the members at once, and returns the answers and the failures by host.
func AskEach[M wire.ServiceMessage[A], A any](ctx context.Context, f *Fleet, stage string, members Members, message func(*Member) M) (map[string]A, map[string]error) {
	return askEach(ctx, f, stage, members, wire.Expect{}, message)
}

func askEach[M wire.ServiceMessage[A], A any](ctx context.Context, f *Fleet, stage string, members Members, expect wire.Expect, message func(*Member) M) (map[string]A, map[string]error) {
	byName := map[string]*Member{}
	for _, m := range members {
		byName[m.Name] = m
	}
	return site.Gather(f.Run, stage, members.Names(), func(name string) (A, error) {
		reply, err := askExpecting(ctx, f, byName[name], expect, message(byName[name]))
		return reply.Answer, err
	})
}

// Plain is AskEach's message if that has no fields.
func Plain[M any](*Member) (message M) { return message }

// errNoAPI means that provably no API server runs.
var errNoAPI = errors.New("no API server listens")

// AskAPI asks the first control-plane host that can reach an API server.
func AskAPI[A any](ctx context.Context, f *Fleet, message wire.ServiceMessage[A]) (answer A, err error) {
	var failure error
	for _, m := range f.Where(func(m *Member) bool { return m.Want.Host.Is(layout.ControlPlane) && m.Want.Layout.Kubernetes }) {
		reply, err := Ask(ctx, f, m, message)
		if err == nil {
			return reply.Answer, nil
		}
		if !reply.Absent {
			failure = cmp.Or(failure, fmt.Errorf("host %s: %w", m.Name, err))
		}
	}
	return answer, cmp.Or(failure, errNoAPI)
}

// AskAnyAPI is AskAPI for a question whose answer is empty where no API server runs.
func AskAnyAPI[A any](ctx context.Context, f *Fleet, message wire.ServiceMessage[A]) (A, error) {
	answer, err := AskAPI(ctx, f, message)
	if !errors.Is(err, errNoAPI) {
		return answer, err
	}
	if f.Cluster.Layout.Kubernetes {
		f.Warn("no API server listens, so neither Nodes, pods and tokens nor cluster-info were looked at")
	}
	return answer, nil
}
