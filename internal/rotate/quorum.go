package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/fleet"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/service"
)

const (
	// settling is how long a service that was healthy may be unwell after another's restart.
	settling = time.Minute
	// doubt is how long one that answers may fail its health check before that is believed.
	// A busy server does so for a moment, and must not pass for one that is free to restart.
	doubt = 5 * time.Second
)

// examine asks how the hosts' services are.
func (r *run) examine(ctx context.Context, members []*member) {
	r.each("health", members, func(m *member) error {
		reply, err := askExpecting(ctx, r, m, r.expect, service.Look{})
		if m.status, m.silence = reply.Answer, err; err == nil && m.status == nil {
			m.silence = errors.New("its answer is empty")
		}
		return nil
	})
	for _, m := range members {
		for _, s := range m.services {
			if m.condition(s).Seen && m.want.Host.Endpoints == nil {
				r.visible = layout.InOrder(r.visible, []string{s})
			}
		}
	}
	for _, m := range members {
		for _, s := range m.services {
			// A health command that passes does not make up for a port that the host's peers have open.
			if c := m.condition(s); c.State == service.Healthy && !c.Seen && m.want.Host.Endpoints == nil && slices.Contains(r.visible, s) {
				c.State, c.Why = service.Ailing, "its usual port is closed"
			}
		}
	}
}

// condition is how a service was at the last look. One that could not be asked may be in any state.
func (m *member) condition(s string) *service.Condition {
	if m.status == nil || m.status.Services[s] == nil {
		return &service.Condition{State: service.Ailing, Why: fmt.Sprint(m.silence)}
	}
	return m.status.Services[s]
}

// calm looks at all vital hosts, until those that are unwell have had their time.
func (r *run) calm(ctx context.Context) {
	r.examine(ctx, r.where((*member).vital))
	r.settle(ctx)
}

func (r *run) settle(ctx context.Context) {
	for begun := time.Now(); ctx.Err() == nil; r.examine(ctx, r.where((*member).vital)) {
		var unwell []string
		var patience time.Duration
		for _, m := range r.where(func(m *member) bool { return m.status != nil }) {
			for _, s := range m.services {
				switch c, key := m.condition(s), m.name+" "+s; {
				case c.State == service.Healthy:
					r.wasHealthy[key] = true
				case layout.Vital(s) && r.wasHealthy[key]:
					unwell, patience = append(unwell, key), settling
				case layout.Vital(s) && c.Seen && !r.doubted[key]:
					unwell, patience = append(unwell, key), max(patience, doubt)
				}
			}
		}
		if time.Since(begun) >= patience {
			for _, key := range unwell {
				r.doubted[key], r.wasHealthy[key] = true, false
			}
			return
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// A pool is the hosts that keep one thing alive together.
type pool struct {
	service string
	members []*member
	// size may be more than the inventory has. need is how many must work.
	size, need int
	voting     bool
}

func (r *run) pool(s string) pool {
	p := pool{service: s, members: r.where(func(m *member) bool { return slices.Contains(m.services, s) }), need: 1}
	etcd := func(m *member) bool { return m.status != nil && m.status.Etcd }
	healthy := func(m *member) bool { return m.condition(s).State == service.Healthy }
	// A k3s server that works without an etcd port has its datastore elsewhere.
	if p.voting = layout.IsEtcd(s); s == layout.ServiceServer && (slices.ContainsFunc(p.members, etcd) || !slices.ContainsFunc(p.members, healthy)) {
		p.voting, p.members = true, slices.DeleteFunc(p.members, func(m *member) bool { return healthy(m) && !etcd(m) })
	}
	p.size = len(p.members)
	if p.voting {
		for _, m := range p.members {
			if m.status != nil {
				p.size = max(p.size, m.status.Voters)
			}
		}
		p.need = p.size/2 + 1
	}
	return p
}

// spare says whether a host's services may restart now, and whether they will lack the quorum to become healthy.
func (r *run) spare(m *member, services []string) (alone bool, err error) {
	for _, s := range slices.DeleteFunc(slices.Clone(m.services), func(s string) bool { return !layout.Vital(s) }) {
		p := r.pool(s)
		asked := slices.Contains(services, s)
		// The user's command may restart more than it is asked to. That counts where the cluster is built to bear it.
		if !slices.Contains(p.members, m) || (!asked && (m.settings.RestartCommand == "" || p.size <= p.need)) {
			continue
		}
		others, alive, unwell := 0, p.size, map[string]error{}
		for _, other := range p.members {
			switch c := other.condition(s); {
			case c.State != service.Healthy:
				if unwell[other.name] = errors.New(c.Why); c.State == service.Down {
					alive--
				}
			case other != m:
				others++
			}
		}
		alone = alone || (asked && p.voting && others+1 < p.need)
		state := m.condition(s).State
		if others < p.need && state != service.Down && (state == service.Healthy || alive >= p.need) && !r.acceptDowntime {
			return false, p.refusal(m, others, unwell)
		}
	}
	return alone, nil
}

func (p pool) refusal(m *member, others int, unwell map[string]error) error {
	loss := "leave no API server"
	if p.voting {
		loss = fmt.Sprintf("cost etcd its quorum, which is %d of %d members, with %d others healthy", p.need, p.size, others)
	}
	if extra := p.size - len(p.members); extra > 0 {
		loss += fmt.Sprintf(" and %d not in the inventory", extra)
	}
	if len(unwell) == 0 {
		return fmt.Errorf("restarting %s on %s would %s; set pki_accept_downtime: true to restart it all the same", p.service, m.name, loss)
	}
	return fmt.Errorf("restarting %s on %s would %s. These are not healthy:\n%sBring them back, or set pki_accept_downtime: true", p.service, m.name, loss, fleet.Explain(unwell))
}
