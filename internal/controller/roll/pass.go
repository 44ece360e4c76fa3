package roll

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
	"github.com/certwright/certwright/internal/sys/clock"
)

// A pass is one way through an agenda.
type pass struct {
	*Roller
	Scope
	// waiting are the members that were started, and wait for others to make a quorum.
	waiting []*Task
	// fresh is set while the health that the run last saw may be relied on.
	fresh bool
}

// Roll works through an agenda: members one at a time, each with its files just before its
// restart, and then all other hosts. The first restart that harms a host ends it.
func (r *Roller) Roll(ctx context.Context, tasks []*Task, sc Scope) error {
	// The health that the agenda saw is older than the lease, unless the run held that already.
	p := &pass{Roller: r, Scope: sc, fresh: r.Lease.held}
	var rest []*Task
	for _, t := range tasks {
		if !t.Vital() || !t.Busy() {
			rest = append(rest, t)
		} else if err := p.member(ctx, t); err != nil {
			return err
		}
	}
	if err := cmp.Or(p.finish(ctx), ctx.Err()); err != nil {
		return err
	}
	return p.rest(ctx, rest)
}

// member serves a host that a quorum depends on.
func (p *pass) member(ctx context.Context, t *Task) error {
	if err := p.hold(ctx); err != nil {
		return err
	}
	// Who is down is told before the install: an expired member that has taken new files only looks unwell.
	alone, refusal, err := p.clear(ctx, t)
	if err != nil {
		return err
	}
	foreseen := t.Restart
	if len(t.Restart) == 0 || len(t.Reloads) > 0 {
		p.Announce("%s: install, and see %s take the files", t.Name, list(t.Reloads))
	}
	if err := p.Install(ctx, []*Task{t}, p.Force); err != nil {
		return err
	}
	if err := p.Behind[t.Name]; err != nil && !p.Lenient {
		return fmt.Errorf("the run stops at %s, which did not get its files: %w", t.Name, err)
	} else if err != nil {
		return nil
	}
	if p.fresh = false; !slices.Equal(t.Restart, foreseen) {
		if alone, refusal, err = p.clear(ctx, t); err != nil {
			return err
		}
	}
	if err := p.confirm(ctx, t); err != nil {
		return err
	}
	if refusal != nil {
		p.putOff(t, refusal)
	}
	if err := p.cycle(ctx, t, alone); err != nil || !alone || len(t.started) == 0 {
		return err
	}
	p.waiting = append(p.waiting, t)
	return nil
}

// clear says whether a member will lack the quorum to be healthy after its restarts, or why they must not happen now.
func (p *pass) clear(ctx context.Context, t *Task) (alone bool, refusal, err error) {
	// The user's command for a kubelet may restart the member beside it too.
	if !t.stopsVital() && (len(t.stops()) == 0 || t.Settings.RestartCommand == "") {
		return false, nil, p.finish(ctx)
	}
	if !p.fresh {
		p.Calm(ctx)
	}
	if alone, refusal = p.Spare(t.Member, t.Restart); len(p.waiting) > 0 && !alone {
		if err := p.finish(ctx); err != nil {
			return false, nil, err
		}
		p.Calm(ctx)
		alone, refusal = p.Spare(t.Member, t.Restart)
	}
	if refusal = cmp.Or(t.restartable(), refusal); !p.Lenient {
		err = refusal
	}
	return alone && refusal == nil, refusal, cmp.Or(ctx.Err(), err)
}

// finish waits for the members that were only started, and restarts the rest of their services.
func (p *pass) finish(ctx context.Context) error {
	for ; len(p.waiting) > 0; p.waiting = p.waiting[1:] {
		if err := p.cycle(ctx, p.waiting[0], false); err != nil {
			return err
		}
	}
	return nil
}

// putOff leaves pending the restarts that the cluster cannot bear now, and fails the host so that somebody hears of it.
func (p *pass) putOff(t *Task, refusal error) {
	later := slices.DeleteFunc(t.stops(), func(s string) bool { return !layout.Vital(s) && t.Settings.RestartCommand == "" })
	t.Restart = plan.Without(t.Restart, later)
	p.Behind[t.Name] = fmt.Errorf("it has its new files, but the restart of %s is put off: %w", list(later), refusal)
}

// confirm sees that the members which took new files by themselves are as healthy as before. If not, the old files go back.
func (p *pass) confirm(ctx context.Context, t *Task) error {
	watched := slices.DeleteFunc(slices.Clone(t.Reloads), func(s string) bool { return !layout.Vital(s) || t.Condition(s).State != wire.Healthy })
	unwell := func(s string) bool { return t.Status != nil && t.Condition(s).State != wire.Healthy }
	if len(watched) == 0 {
		return nil
	}
	clock.Wait{Limit: cmp.Or(t.Settings.Timeout, settling), Pause: time.Second}.Until(ctx, func() bool {
		p.Examine(ctx, Members{t.Member})
		return !slices.ContainsFunc(watched, unwell)
	})
	i := slices.IndexFunc(watched, unwell)
	if i < 0 || ctx.Err() != nil {
		return ctx.Err()
	}
	err := fmt.Errorf("%s is not healthy with its new files: %s. It has its old files back", watched[i], t.Condition(watched[i]).Why)
	if undoErr := p.UndoHost(ctx, t.Name, false); undoErr != nil {
		err = fmt.Errorf("%s is not healthy with its new files, and keeps them: %w", watched[i], undoErr)
	}
	return p.stop(t, err)
}

func (f *Fleet) stop(t *Task, err error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Behind[t.Name] = err
	return fmt.Errorf("the run stops at %s: %w", t.Name, err)
}

// rest serves the hosts that no quorum depends on, and those that have nothing to restart.
func (p *pass) rest(ctx context.Context, tasks []*Task) error {
	restarts := func(t *Task) bool { return len(t.Restart) > 0 }
	quiet := slices.DeleteFunc(slices.Clone(tasks), restarts)
	if err := p.Install(ctx, quiet, p.Force); err != nil {
		return err
	}
	tasks = slices.DeleteFunc(tasks, func(t *Task) bool { return !restarts(t) || p.Behind[t.Name] != nil })
	for batch := range slices.Chunk(tasks, p.batch) {
		if err := p.hold(ctx); err != nil {
			return err
		}
		if err := p.Install(ctx, slices.DeleteFunc(slices.Clone(batch), func(t *Task) bool { return slices.Contains(quiet, t) }), p.Force); err != nil {
			return err
		}
		byName := map[string]*Task{}
		for _, t := range batch {
			if p.Behind[t.Name] == nil {
				byName[t.Name] = t
			}
		}
		failures := p.Each("restart", slices.Sorted(maps.Keys(byName)), func(name string) error { return p.cycle(ctx, byName[name], false) })
		if len(failures) > 0 {
			return failures[slices.Min(slices.Collect(maps.Keys(failures)))]
		}
	}
	return nil
}

// Install makes the hosts' files right, and adds the restarts that this calls for.
func (f *Fleet) Install(ctx context.Context, tasks []*Task, force bool) error {
	var hosts []string
	for _, t := range tasks {
		if len(t.Fetches) == 0 {
			hosts = append(hosts, t.Name)
		}
	}
	if len(hosts) == 0 {
		return nil
	}
	// Plans are made for the time of the last look.
	if clock.Since(ctx, f.LookedAt) > time.Minute {
		if err := f.Look(ctx); err != nil {
			return err
		}
	}
	failures, err := f.Converge(ctx, hosts, force)
	if maps.Copy(f.Behind, failures); err == nil && f.CA.Outdated && !f.Check {
		err = f.Look(ctx)
	}
	for _, t := range tasks {
		pending, _ := f.HostResult(t.Name).Facts["pki_restart_services"].([]string)
		if t.Busy() || !t.Vital() {
			t.add(pending)
		} else if len(pending) > 0 && !f.Check && f.Behind[t.Name] == nil {
			f.Behind[t.Name] = errors.New("its files changed under this run, and it has not been restarted; run again")
		}
	}
	return err
}
