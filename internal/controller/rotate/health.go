package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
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
		reply, err := askExpecting(ctx, r, m, r.expect, wire.Health{})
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
			if c := m.condition(s); c.State == wire.Healthy && !c.Seen && m.want.Host.Endpoints == nil && slices.Contains(r.visible, s) {
				c.State, c.Why = wire.Ailing, "its usual port is closed"
			}
		}
	}
}

// condition is how a service was at the last look. One that could not be asked may be in any state.
func (m *member) condition(s string) *wire.Condition {
	if m.status == nil || m.status.Services[s] == nil {
		return &wire.Condition{State: wire.Ailing, Why: fmt.Sprint(m.silence)}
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
				case c.State == wire.Healthy:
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
