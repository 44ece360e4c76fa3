package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/authority"
	"github.com/certwright/certwright/internal/fleet"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/service"
	"github.com/certwright/certwright/internal/transport"
)

// A scope says what a pass over the hosts is about, beyond what is pending or due.
type scope struct {
	force bool
	// concerns picks the items of a rotation. The vital services that load them must end up healthy.
	concerns func(*layout.Item) bool
	// foresee counts all services that load them as due, as they will be once the phase has begun.
	foresee bool
	// handed picks the held items that a server takes from its datastore when it restarts.
	handed func(*layout.Item) bool
}

// A task is one host's part of a pass.
type task struct {
	*member
	survey  *fleet.Survey
	restart []string
	// fetches are the items that the restart itself brings.
	fetches []*layout.Item
	// started are the services that run again, but had no quorum to be healthy with.
	started []string
}

func (t *task) vital() bool { return slices.ContainsFunc(t.restart, layout.Vital) }

// rank puts first what is down, since that brings quorum back, and etcd before its clients.
func (t *task) rank() int {
	if len(t.restart) == 0 {
		return 0
	}
	first, states := t.restart[0], []service.State{service.Down, service.Ailing, service.Healthy}
	rank := slices.Index(layout.InOrder([]string{layout.ServiceEtcd, layout.ServiceServer, layout.ServiceAPIServer, first}), first)
	if rank = 2 * (rank*len(states) + slices.Index(states, t.condition(first).State)); !t.unwell() {
		rank++
	}
	return rank
}

func (t *task) unwell() bool {
	return slices.ContainsFunc(t.restart, func(s string) bool { return layout.Vital(s) && t.condition(s).State != service.Healthy })
}

// agenda finds out what each selected host needs, in the order of the work. It changes nothing.
func (r *run) agenda(ctx context.Context, sc scope) ([]*task, error) {
	surveys, failures := r.Survey(ctx, r.Targets, func(req *host.Request) { req.Force = sc.force })
	maps.Copy(r.behind, failures)
	plans := map[string]*plan.Plan{}
	for name, s := range surveys {
		plans[name] = s.Plan
	}
	if err := cmp.Or(ctx.Err(), authority.Conflicts(r.CA.Path, plans)); err != nil {
		return nil, err
	}
	r.examine(ctx, r.where(func(m *member) bool { return len(m.services) > 0 && (m.vital() || surveys[m.name] != nil) }))
	r.settle(ctx)

	var tasks []*task
	for _, m := range r.where(func(m *member) bool { return surveys[m.name] != nil }) {
		s := surveys[m.name]
		r.HostResult(m.name).SetPending(s.Report.Have.Pending)
		if err := cmp.Or(s.Plan.Obstacle(), m.silence); err != nil {
			r.behind[m.name] = err
			continue
		}
		if m.status != nil && len(m.status.Obstacles) > 0 {
			r.behind[m.name] = errors.New(strings.Join(m.status.Obstacles, "; "))
			continue
		}
		t := &task{member: m, survey: s, fetches: slices.DeleteFunc(slices.Clone(s.Plan.Held), func(it *layout.Item) bool { return sc.handed == nil || !sc.handed(it) })}
		due := slices.Concat(s.Report.Have.Pending, s.Plan.Restarts(s.Report.Have))
		var concerned []string
		if sc.concerns != nil {
			concerned = m.want.Services(sc.concerns)
		}
		t.restart = slices.DeleteFunc(slices.Clone(m.services), func(name string) bool {
			c := m.condition(name)
			unproven := slices.Contains(concerned, name) && (sc.foresee || (layout.Vital(name) && c.State != service.Healthy))
			return !slices.Contains(due, name) && c.Stale == "" && !unproven && len(t.fetches) == 0
		})
		tasks = append(tasks, t)
	}
	slices.SortStableFunc(tasks, func(a, b *task) int { return a.rank() - b.rank() })
	return tasks, cmp.Or(ctx.Err(), r.feasible(tasks))
}

// feasible refuses, before any change, work that could not be finished.
func (r *run) feasible(tasks []*task) error {
	for _, t := range tasks {
		for _, s := range t.restart {
			if layout.Vital(s) && t.condition(s).Method == "" {
				return fmt.Errorf("host %s: %s must restart, but it has no static pod and the host has no systemctl; set pki_restart_command", t.name, s)
			}
		}
	}
	// What is unwell goes first, and may bring back the quorum that the others need.
	i := slices.IndexFunc(tasks, (*task).vital)
	if i < 0 {
		return nil
	}
	if slices.ContainsFunc(tasks, (*task).unwell) {
		tasks = tasks[i : i+1]
	}
	for _, t := range tasks {
		if _, err := r.spare(t.member, t.restart); err != nil && t.vital() {
			return err
		}
	}
	return nil
}

// roll works through an agenda: members one at a time, each with its files just before its
// restart, and then all other hosts. The first restart that fails ends it.
func (r *run) roll(ctx context.Context, tasks []*task, force bool) error {
	var waiting, rest []*task
	finish := func() error {
		for ; len(waiting) > 0; waiting = waiting[1:] {
			if err := r.cycle(ctx, waiting[0], false); err != nil {
				return err
			}
		}
		return nil
	}
	first := true
	for _, t := range tasks {
		if !t.vital() {
			rest = append(rest, t)
			continue
		}
		// The health that the agenda saw is older than the lease, unless the run held that already.
		fresh := first && r.lease.held
		if err := r.hold(ctx); err != nil {
			return err
		}
		if first = false; !fresh {
			r.calm(ctx)
		}
		alone, err := r.spare(t.member, t.restart)
		if len(waiting) > 0 && !alone {
			if err := finish(); err != nil {
				return err
			}
			r.calm(ctx)
			alone, err = r.spare(t.member, t.restart)
		}
		if err := cmp.Or(ctx.Err(), err); err != nil {
			return err
		}
		if err := r.install(ctx, []*task{t}, force); err != nil {
			return err
		}
		if err := r.behind[t.name]; err != nil {
			return fmt.Errorf("the run stops at %s, which did not get its files: %w", t.name, err)
		}
		if err := r.cycle(ctx, t, alone); err != nil {
			return err
		}
		if alone {
			waiting = append(waiting, t)
		}
	}
	if err := cmp.Or(finish(), ctx.Err()); err != nil {
		return err
	}
	return r.rollRest(ctx, rest, force)
}

// rollRest serves the hosts that no quorum depends on.
func (r *run) rollRest(ctx context.Context, tasks []*task, force bool) error {
	quiet := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return len(t.restart) > 0 })
	if err := r.install(ctx, quiet, force); err != nil {
		return err
	}
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return len(t.restart) == 0 })
	for len(tasks) > 0 {
		// The user's command for a kubelet may restart the member beside it too.
		n := slices.IndexFunc(tasks, func(t *task) bool { return t.member.vital() })
		if n < 0 {
			n = len(tasks)
		}
		batch := tasks[:max(1, min(n, r.batch))]
		if err := r.hold(ctx); err != nil {
			return err
		}
		if tasks = tasks[len(batch):]; n == 0 {
			r.calm(ctx)
			if _, err := r.spare(batch[0].member, batch[0].restart); err != nil {
				return err
			}
		}
		if err := r.install(ctx, batch, force); err != nil {
			return err
		}
		// Files that changed since the agenda may have made the member itself due.
		if t := batch[0]; t.vital() {
			if _, err := r.spare(t.member, t.restart); err != nil {
				return err
			}
		}
		byName := map[string]*task{}
		for _, t := range batch {
			if r.behind[t.name] == nil {
				byName[t.name] = t
			}
		}
		failures := r.Each("restart", slices.Sorted(maps.Keys(byName)), func(name string) error { return r.cycle(ctx, byName[name], false) })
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
		if len(t.restart) > 0 {
			t.restart = layout.InOrder(t.restart, pending)
		} else if len(pending) > 0 && !r.Check && r.behind[t.name] == nil {
			r.behind[t.name] = errors.New("its files changed under this run, and it has not been restarted; run again")
		}
	}
	return err
}

// cycle restarts a host's services. If they do not come back, the host gets its old files again.
func (r *run) cycle(ctx context.Context, t *task, startOnly bool) error {
	r.progress("restart %s on %s", list(t.restart), t.name)
	result := r.HostResult(t.name)
	restart := func(req service.Request) error {
		req.Action, req.Services = service.Restart, t.restart
		answer, err := r.ask(ctx, t.member, req)
		if len(answer.Restarted) > 0 || err == nil {
			result.SetPending(answer.Pending)
		}
		result.Changed = result.Changed || len(answer.Restarted) > 0
		if t.started = answer.Restarted; err == nil && len(answer.Restarted) > 0 {
			r.say("%s: restarted %s", t.name, list(answer.Restarted))
		}
		return err
	}
	err := restart(service.Request{Expect: r.expect, Started: t.started, StartOnly: startOnly})
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, s := range t.restart {
			r.wasHealthy[t.name+" "+s] = !startOnly
		}
		return nil
	}
	// What became of the restart is unknown then, and the next run finds out.
	if _, lost := errors.AsType[*transport.UnreachableError](err); !lost && ctx.Err() == nil {
		before := len(result.Changes)
		if undoErr := r.UndoHost(ctx, t.name, true); undoErr != nil {
			err = fmt.Errorf("%w. It keeps its new files: %w", err, undoErr)
		} else if len(result.Changes) == before {
			err = fmt.Errorf("%w. It has no old files to go back to", err)
		} else if againErr := restart(service.Request{StartOnly: startOnly}); againErr != nil {
			err = fmt.Errorf("%w. It has its old files back, but is not healthy with those either: %w", err, againErr)
		} else {
			err = fmt.Errorf("%w. It has its old files back, and runs with them", err)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.behind[t.name] = err
	return fmt.Errorf("the run stops at %s: %w", t.name, err)
}

// foretell reports the restarts of an agenda, for check mode.
func (r *run) foretell(tasks []*task, indent string) {
	const most = 20
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return len(t.restart) == 0 })
	for i, t := range tasks {
		r.HostResult(t.name).Changed = true
		if i >= most {
			continue
		}
		var how []string
		for _, s := range t.restart {
			how = append(how, cmp.Or(t.condition(s).Method, "nothing, as it is absent"))
		}
		r.say("%s%s: would restart %s (by %s), and wait until it is healthy", indent, t.name, list(t.restart), list(slices.Compact(how)))
	}
	if len(tasks) > most {
		r.say("%sand so on for %d more hosts", indent, len(tasks)-most)
	}
}
