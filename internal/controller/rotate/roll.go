package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A roll is one pass through an agenda.
type roll struct {
	*run
	scope
	// waiting are the members that were started, and wait for others to make a quorum.
	waiting []*task
	// fresh is set while the health that the run last saw may be relied on.
	fresh bool
}

// roll works through an agenda: members one at a time, each with its files just before its
// restart, and then all other hosts. The first restart that harms a host ends it.
func (r *run) roll(ctx context.Context, tasks []*task, sc scope) error {
	// The health that the agenda saw is older than the lease, unless the run held that already.
	o := &roll{run: r, scope: sc, fresh: r.lease.held}
	var rest []*task
	for _, t := range tasks {
		if !t.member.vital() || !t.busy() {
			rest = append(rest, t)
		} else if err := o.member(ctx, t); err != nil {
			return err
		}
	}
	if err := cmp.Or(o.finish(ctx), ctx.Err()); err != nil {
		return err
	}
	return o.rest(ctx, rest)
}

// member serves a host that a quorum depends on.
func (o *roll) member(ctx context.Context, t *task) error {
	if err := o.hold(ctx); err != nil {
		return err
	}
	// Who is down is told before the install: an expired member that has taken new files only looks unwell.
	alone, refusal, err := o.clear(ctx, t)
	if err != nil {
		return err
	}
	foreseen := t.restart
	if len(t.restart) == 0 || len(t.reloads) > 0 {
		o.progress("%s: install, and see %s take the files", t.name, list(t.reloads))
	}
	if err := o.install(ctx, []*task{t}, o.force); err != nil {
		return err
	}
	if err := o.behind[t.name]; err != nil && !o.lenient {
		return fmt.Errorf("the run stops at %s, which did not get its files: %w", t.name, err)
	} else if err != nil {
		return nil
	}
	if o.fresh = false; !slices.Equal(t.restart, foreseen) {
		if alone, refusal, err = o.clear(ctx, t); err != nil {
			return err
		}
	}
	if err := o.confirm(ctx, t); err != nil {
		return err
	}
	if refusal != nil {
		o.putOff(t, refusal)
	}
	if err := o.cycle(ctx, t, alone); err != nil || !alone || len(t.started) == 0 {
		return err
	}
	o.waiting = append(o.waiting, t)
	return nil
}

// clear says whether a member will lack the quorum to be healthy after its restarts, or why they must not happen now.
func (o *roll) clear(ctx context.Context, t *task) (alone bool, refusal, err error) {
	// The user's command for a kubelet may restart the member beside it too.
	if !t.vital() && (len(t.restart) == 0 || t.settings.RestartCommand == "") {
		return false, nil, o.finish(ctx)
	}
	if !o.fresh {
		o.calm(ctx)
	}
	if alone, refusal = o.spare(t.member, t.restart); len(o.waiting) > 0 && !alone {
		if err := o.finish(ctx); err != nil {
			return false, nil, err
		}
		o.calm(ctx)
		alone, refusal = o.spare(t.member, t.restart)
	}
	if refusal = cmp.Or(t.restartable(), refusal); !o.lenient {
		err = refusal
	}
	return alone && refusal == nil, refusal, cmp.Or(ctx.Err(), err)
}

// finish waits for the members that were only started, and restarts the rest of their services.
func (o *roll) finish(ctx context.Context) error {
	for ; len(o.waiting) > 0; o.waiting = o.waiting[1:] {
		if err := o.cycle(ctx, o.waiting[0], false); err != nil {
			return err
		}
	}
	return nil
}

// putOff leaves pending the restarts that the cluster cannot bear now, and fails the host so that somebody hears of it.
func (o *roll) putOff(t *task, refusal error) {
	later := slices.DeleteFunc(slices.Clone(t.restart), func(s string) bool { return !layout.Vital(s) && t.settings.RestartCommand == "" })
	t.restart = plan.Without(t.restart, later)
	o.behind[t.name] = fmt.Errorf("it has its new files, but the restart of %s is put off: %w", list(later), refusal)
}

// confirm sees that the members which took new files by themselves are as healthy as before. If not, the old files go back.
func (o *roll) confirm(ctx context.Context, t *task) error {
	watched := slices.DeleteFunc(slices.Clone(t.reloads), func(s string) bool { return !layout.Vital(s) || t.condition(s).State != wire.Healthy })
	unwell := func(s string) bool { return t.status != nil && t.condition(s).State != wire.Healthy }
	if len(watched) == 0 {
		return nil
	}
	for end := time.Now().Add(cmp.Or(t.settings.Timeout, settling)); ; {
		if o.examine(ctx, []*member{t.member}); !slices.ContainsFunc(watched, unwell) || time.Now().After(end) || !pause(ctx, time.Second) {
			break
		}
	}
	i := slices.IndexFunc(watched, unwell)
	if i < 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	err := fmt.Errorf("%s is not healthy with its new files: %s. It has its old files back", watched[i], t.condition(watched[i]).Why)
	if undoErr := o.UndoHost(ctx, t.name, false); undoErr != nil {
		err = fmt.Errorf("%s is not healthy with its new files, and keeps them: %w", watched[i], undoErr)
	}
	return o.stop(t, err)
}

func (r *run) stop(t *task, err error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.behind[t.name] = err
	return fmt.Errorf("the run stops at %s: %w", t.name, err)
}

// rest serves the hosts that no quorum depends on, and those that have nothing to restart.
func (o *roll) rest(ctx context.Context, tasks []*task) error {
	restarts := func(t *task) bool { return len(t.restart) > 0 }
	quiet := slices.DeleteFunc(slices.Clone(tasks), restarts)
	if err := o.install(ctx, quiet, o.force); err != nil {
		return err
	}
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return !restarts(t) || o.behind[t.name] != nil })
	for len(tasks) > 0 {
		batch := tasks[:min(len(tasks), o.batch)]
		tasks = tasks[len(batch):]
		if err := o.hold(ctx); err != nil {
			return err
		}
		if err := o.install(ctx, slices.DeleteFunc(slices.Clone(batch), func(t *task) bool { return slices.Contains(quiet, t) }), o.force); err != nil {
			return err
		}
		byName := map[string]*task{}
		for _, t := range batch {
			if o.behind[t.name] == nil {
				byName[t.name] = t
			}
		}
		failures := o.Each("restart", slices.Sorted(maps.Keys(byName)), func(name string) error { return o.cycle(ctx, byName[name], false) })
		if len(failures) > 0 {
			return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
		}
	}
	return nil
}

// install makes the hosts' files right, and adds the restarts that this calls for.
func (r *run) install(ctx context.Context, tasks []*task, force bool) error {
	var hosts []string
	for _, t := range tasks {
		if len(t.fetches) == 0 {
			hosts = append(hosts, t.name)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	// Plans are made for the time of the last look.
	if time.Since(r.lookedAt) > time.Minute {
		if err := r.look(ctx, false); err != nil {
			return err
		}
	}
	failures, err := r.Converge(ctx, hosts, force)
	if maps.Copy(r.behind, failures); err == nil && r.CA.Outdated && !r.Check {
		err = r.look(ctx, false)
	}
	for _, t := range tasks {
		pending, _ := r.HostResult(t.name).Facts["pki_restart_services"].([]string)
		if t.busy() || !t.member.vital() {
			t.add(pending)
		} else if len(pending) > 0 && !r.Check && r.behind[t.name] == nil {
			r.behind[t.name] = errors.New("its files changed under this run, and it has not been restarted; run again")
		}
	}
	return err
}
