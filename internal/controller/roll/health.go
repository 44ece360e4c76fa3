package roll

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
)

const (
	// settling is how long a service that was healthy may be unwell after another's restart.
	settling = time.Minute
	// doubt is how long one that answers may fail its health check before that is believed.
	// A busy server does so for a moment, and must not pass for one that is free to restart.
	doubt = 5 * time.Second
)

// A history is what a run's earlier looks have shown.
type history struct {
	// visible are the services that some host has on the layout's own port.
	visible []string
	// wasHealthy holds "host service" for all that were seen healthy, and doubted for all that were given time to be.
	wasHealthy, doubted map[string]bool
}

// Examine asks how the hosts' services are.
func (r *Roller) Examine(ctx context.Context, members Members) {
	statuses, failures := askEach(ctx, r.Fleet, "health", members, r.expect, Plain[wire.Health])
	for _, m := range members {
		m.Status, m.silence = statuses[m.Name], failures[m.Name]
		for _, s := range m.Services {
			if m.Condition(s).Seen && m.Want.Host.Endpoints == nil && !r.expect.OnlyAPI {
				r.history.visible = layout.InOrder(r.history.visible, []string{s})
			}
		}
	}
	for _, m := range members {
		for _, s := range m.Services {
			// A health command that passes does not make up for a port that the host's peers have open.
			if c := m.Condition(s); c.State == wire.Healthy && !c.Seen && m.Want.Host.Endpoints == nil && slices.Contains(r.history.visible, s) {
				c.State, c.Why = wire.Ailing, "its usual port is closed"
			}
		}
	}
}

// Condition is how a service was at the last look. One that could not be asked may be in any state.
func (m *Member) Condition(s string) *wire.Condition {
	if m.Status == nil || m.Status.Services[s] == nil {
		return &wire.Condition{State: wire.Ailing, Why: fmt.Sprint(m.silence)}
	}
	return m.Status.Services[s]
}

// Calm looks at all vital hosts, until those that are unwell have had their time.
func (r *Roller) Calm(ctx context.Context) {
	r.Examine(ctx, r.Where((*Member).Vital))
	r.settle(ctx)
}

// settle follows a look. It looks at the vital hosts again until those that are unwell have had their time.
func (r *Roller) settle(ctx context.Context) {
	begun := clock.Now(ctx)
	for !r.history.settled(r.Members, clock.Since(ctx, begun)) && clock.Sleep(ctx, 250*time.Millisecond) {
		r.Examine(ctx, r.Where((*Member).Vital))
	}
}

// settled notes what the last look showed, and reports whether nobody is worth a longer wait.
func (h *history) settled(members Members, waited time.Duration) bool {
	var unwell []string
	var patience time.Duration
	for _, m := range members.Where(func(m *Member) bool { return m.Status != nil }) {
		for _, s := range m.Services {
			switch c, key := m.Condition(s), m.Name+" "+s; {
			case c.State == wire.Healthy:
				h.wasHealthy[key] = true
			case layout.Vital(s) && h.wasHealthy[key]:
				unwell, patience = append(unwell, key), settling
			case layout.Vital(s) && c.Seen && !h.doubted[key]:
				unwell, patience = append(unwell, key), max(patience, doubt)
			}
		}
	}
	if waited < patience {
		return false
	}
	for _, key := range unwell {
		h.doubted[key], h.wasHealthy[key] = true, false
	}
	return true
}
