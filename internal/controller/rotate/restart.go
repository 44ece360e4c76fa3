package rotate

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
func (t *task) groups() (groups [][]string) {
	todo := plan.Without(t.restart, slices.Concat(t.done, t.started))
	if t.settings.RestartCommand != "" && len(todo) > 0 {
		return [][]string{todo}
	}
	pods := slices.DeleteFunc(slices.Clone(todo), func(s string) bool { return !t.condition(s).Pod })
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
func (m *member) untold(services []string) bool {
	return slices.ContainsFunc(services, func(s string) bool { return m.condition(s).Untold })
}

// restart takes a host through its restarts. With startOnly, it ends once the member runs again.
func (r *run) restart(ctx context.Context, t *task, startOnly bool, expect wire.Expect) error {
	result := r.HostResult(t.name)
	var restarted []string
	defer func() {
		if len(restarted) > 0 {
			r.say("%s: restarted %s", t.name, list(restarted))
		}
	}()
	send := func(message wire.ServiceMessage[wire.Done]) error {
		reply, err := askExpecting(ctx, r, t.member, expect, message)
		if len(reply.Restarted) > 0 || err == nil {
			result.SetPending(reply.Pending)
		}
		if result.Changed = result.Changed || len(reply.Restarted) > 0; err == nil {
			restarted = layout.InOrder(restarted, reply.Restarted)
		}
		return err
	}
	if len(t.started) > 0 {
		r.progress("%s: wait for %s", t.name, list(t.started))
		if err := send(wire.Await{Services: t.started, Later: slices.Concat(t.groups()...), Blind: t.untold(t.started)}); err != nil {
			return err
		}
		t.started, t.done = nil, append(t.done, t.started...)
	}
	groups := t.groups()
	for i, group := range groups {
		r.progress("%s: restart %s", t.name, list(group))
		message := wire.Restart{Services: group, Later: slices.Concat(groups[i+1:]...), StartOnly: startOnly && layout.Vital(group[0])}
		message.Blind, message.Linger = t.untold(group), message.StartOnly && r.mayHaveQuorum(t.member, group[0])
		if err := send(message); err != nil {
			return err
		}
		if message.StartOnly {
			t.started = group
			return nil
		}
		t.done = append(t.done, group...)
	}
	return nil
}

// cycle restarts a host's services. If they were well and do not come back, the host gets its old files again.
func (o *roll) cycle(ctx context.Context, t *task, startOnly bool) error {
	err := o.restart(ctx, t, startOnly, o.expect)
	if err == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		for _, s := range t.restart {
			o.wasHealthy[t.name+" "+s] = !startOnly
		}
		return nil
	}
	t.started, t.done = nil, nil
	// What became of the restart is unknown then, and the next run finds out.
	_, lost := errors.AsType[*transport.UnreachableError](err)
	switch {
	case ctx.Err() != nil, lost && (!o.lenient || !t.member.vital()):
		return o.stop(t, err)
	case o.lenient && (lost || t.unwell()):
		// A member that is away must not keep the others from their files.
		_ = o.stop(t, fmt.Errorf("%w. It keeps its new files", err))
		return nil
	}
	result := o.HostResult(t.name)
	before := len(result.Changes)
	if undoErr := o.UndoHost(ctx, t.name, true); undoErr != nil {
		err = fmt.Errorf("%w. It keeps its new files: %w", err, undoErr)
	} else if len(result.Changes) == before {
		err = fmt.Errorf("%w. It has no old files to go back to", err)
	} else if againErr := o.restart(ctx, t, startOnly, wire.Expect{}); againErr != nil {
		err = fmt.Errorf("%w. It has its old files back, but is not healthy with those either: %w", err, againErr)
	} else {
		err = fmt.Errorf("%w. It has its old files back, and runs with them", err)
	}
	return o.stop(t, err)
}
