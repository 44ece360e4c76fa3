package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// groups returns the services that have yet to restart, in the sets and the order in which they do.
func (t *Task) groups() (groups [][]string) {
	todo := plan.Without(t.stops(), slices.Concat(t.done, t.started))
	if t.Settings.RestartCommand != "" && len(todo) > 0 {
		return [][]string{todo}
	}
	pods := slices.DeleteFunc(slices.Clone(todo), func(s string) bool { return !t.Condition(s).Pod })
	groups = slices.Collect(slices.Chunk(plan.Without(todo, pods), 1))
	if len(pods) == 0 {
		return groups
	}
	// A kubelet that has just restarted starts the pods again at once, however often they were stopped before.
	first := slices.DeleteFunc(slices.Clone(groups), func(g []string) bool { return !layout.Vital(g[0]) && g[0] != layout.ServiceKubelet })
	last := slices.DeleteFunc(groups, func(g []string) bool { return layout.Vital(g[0]) || g[0] == layout.ServiceKubelet })
	return slices.Concat(first, [][]string{pods}, last)
}

// untold reports whether the health of one of the services could not be told at the last look.
func (m *Member) untold(services []string) bool {
	return slices.ContainsFunc(services, func(s string) bool { return m.Condition(s).Untold })
}

// restart takes a host through its restarts. With startOnly, it ends once the member runs again.
func (f *Fleet) restart(ctx context.Context, t *Task, startOnly bool, expect wire.Expect) error {
	result := f.HostResult(t.Name)
	var restarted []string
	defer func() {
		if len(restarted) > 0 {
			f.Say("%s: restarted %s", t.Name, list(restarted))
		}
	}()
	send := func(message wire.Restart) error {
		reply, err := askExpecting(ctx, f, t.Member, expect, message)
		if len(reply.Restarted) > 0 || err == nil {
			result.SetPending(reply.Pending)
		}
		if result.Changed = result.Changed || len(reply.Restarted) > 0; err == nil {
			restarted = layout.InOrder(restarted, reply.Restarted)
		}
		return err
	}
	if len(t.started) > 0 {
		f.Announce("%s: wait for %s", t.Name, list(t.started))
		if err := send(wire.Restart{AwaitOnly: true, Services: t.started, Later: slices.Concat(t.groups()...), Blind: t.untold(t.started)}); err != nil {
			return err
		}
		t.started, t.done = nil, append(t.done, t.started...)
	}
	groups := t.groups()
	for i, group := range groups {
		f.Announce("%s: restart %s", t.Name, list(group))
		message := wire.Restart{Services: group, Later: slices.Concat(groups[i+1:]...), StartOnly: startOnly && layout.Vital(group[0])}
		message.Blind, message.Linger = t.untold(group), message.StartOnly && f.mayHaveQuorum(t.Member, group[0])
		if err := send(message); err != nil {
			return err
		}
		if message.StartOnly {
			t.started = group
			return nil
		}
		if t.done = append(t.done, group...); t.Vital() && !message.Blind {
			f.Announce("%s: healthy again", t.Name)
		}
	}
	return nil
}

// cycle restarts a host's services. If they were well and do not come back, the host gets its old files again.
func (p *pass) cycle(ctx context.Context, t *Task, startOnly bool) error {
	err := p.restart(ctx, t, startOnly, p.expect)
	if err == nil {
		if len(t.started) == 0 {
			p.runReloads(ctx, t)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, s := range t.Restart {
			p.history.wasHealthy[t.Name+" "+s] = !startOnly
		}
		return nil
	}
	t.started, t.done = nil, nil
	// What became of the restart is unknown then, and the next run finds out.
	_, lost := errors.AsType[*transport.UnreachableError](err)
	switch {
	case ctx.Err() != nil, lost && (!p.Lenient || !t.Vital()):
		return p.stop(t, err)
	case p.Lenient && (lost || t.unwell()):
		// A member that is away must not keep the others from their files.
		_ = p.stop(t, fmt.Errorf("%w. It keeps its new files", err))
		return nil
	}
	result := p.HostResult(t.Name)
	before := len(result.Changes)
	if undoErr := p.UndoHost(ctx, t.Name, true); undoErr != nil {
		err = fmt.Errorf("%w. It keeps its new files: %w", err, undoErr)
	} else if len(result.Changes) == before {
		err = fmt.Errorf("%w. It has no old files to go back to", err)
	} else if againErr := p.restart(ctx, t, startOnly, wire.Expect{}); againErr != nil {
		err = fmt.Errorf("%w. It has its old files back, but is not healthy with those either: %w", err, againErr)
	} else {
		err = fmt.Errorf("%w. It has its old files back, and runs with them", err)
	}
	return p.stop(t, err)
}
