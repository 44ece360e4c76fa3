package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A scope says what a pass over the hosts is about, beyond what is pending or due.
type scope struct {
	force bool
	// lenient has every host get its files, and puts off the restarts that cannot be made now.
	lenient bool
	// concerns picks the items of a rotation. The vital services that load them must end up healthy.
	concerns func(*layout.Item) bool
	// foresee counts all services that load them as due, as they will be once the phase has begun.
	foresee bool
	// also names services that must restart although their files are as they were.
	also func(*member) []string
	// handed picks the held items that a server takes from its datastore when it restarts.
	handed func(*layout.Item) bool
}

// A task is one host's part of a pass.
type task struct {
	*member
	survey  *site.Survey
	restart []string
	// reloads are the services that are expected to take their new files by themselves.
	reloads []string
	// fetches are the items that the restart itself brings.
	fetches []*layout.Item
	// started are the services that run again, but had no quorum to be healthy with. done have restarted.
	started, done []string
}

// add has services restart. An API server goes with an etcd member that is its only one.
func (t *task) add(services []string) {
	if t.status != nil && t.status.LocalEtcd && slices.Contains(services, layout.ServiceEtcd) {
		t.restart = append(t.restart, layout.ServiceAPIServer)
	}
	t.restart = layout.InOrder(t.restart, services)
	t.reloads = plan.Without(t.reloads, t.restart)
}

func (t *task) busy() bool { return len(t.restart)+len(t.reloads) > 0 }

func (t *task) vital() bool { return slices.ContainsFunc(t.restart, layout.Vital) }

// rank puts first what is down, since that brings quorum back, and etcd before its clients.
func (t *task) rank() int {
	if len(t.restart) == 0 {
		return 0
	}
	first, states := t.restart[0], []wire.State{wire.Down, wire.Ailing, wire.Healthy}
	rank := slices.Index(layout.InOrder([]string{layout.ServiceEtcd, layout.ServiceServer, layout.ServiceAPIServer, first}), first)
	// A server without etcd checks its token against another at each start, which must have the new CA by then.
	if first == layout.ServiceServer && t.status != nil && t.status.NoEtcd {
		rank++
	}
	if rank = 2 * (rank*len(states) + slices.Index(states, t.condition(first).State)); !t.unwell() {
		rank++
	}
	return rank
}

func (t *task) unwell() bool {
	return slices.ContainsFunc(t.restart, func(s string) bool { return layout.Vital(s) && t.condition(s).State != wire.Healthy })
}

// agenda finds out what each selected host needs, in the order of the work. It changes nothing.
func (r *run) agenda(ctx context.Context, sc scope) ([]*task, error) {
	surveys, failures := r.Survey(ctx, r.Targets, func(req *wire.Survey) { req.Force, req.Foresee = sc.force, true })
	maps.Copy(r.behind, failures)
	plans := map[string]*plan.Plan{}
	for name, s := range surveys {
		plans[name] = s.Plan
	}
	if err := cmp.Or(ctx.Err(), plan.Conflicts(r.CA.Path, plans)); err != nil {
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
		t := &task{member: m, survey: s, reloads: s.Plan.Reloads(), fetches: slices.DeleteFunc(slices.Clone(s.Plan.Held), func(it *layout.Item) bool { return sc.handed == nil || !sc.handed(it) })}
		due := slices.Concat(s.Report.Have.Pending, s.Plan.Restarts(s.Report.Have))
		// An agent has no leaves of ours to reissue, and gets its own anew when it starts.
		if sc.force && s.Report.Have.Started {
			due = append(due, layout.ServiceAgent)
		}
		if sc.also != nil {
			due = append(due, sc.also(m)...)
		}
		var concerned []string
		if sc.concerns != nil {
			concerned = m.want.Services(sc.concerns)
		}
		t.add(slices.DeleteFunc(slices.Clone(m.services), func(name string) bool {
			c := m.condition(name)
			unproven := slices.Contains(concerned, name) && (sc.foresee || (layout.Vital(name) && c.State != wire.Healthy))
			return !slices.Contains(due, name) && c.Stale == "" && !unproven && len(t.fetches) == 0
		}))
		tasks = append(tasks, t)
	}
	slices.SortStableFunc(tasks, func(a, b *task) int { return a.rank() - b.rank() })
	if sc.lenient {
		return tasks, ctx.Err()
	}
	return tasks, cmp.Or(ctx.Err(), r.feasible(tasks))
}

func (t *task) restartable() error {
	for _, s := range t.restart {
		if layout.Vital(s) && t.status != nil && t.condition(s).Method == "" {
			return fmt.Errorf("%s must restart, but it has no static pod and the host has no systemctl; set pki_restart_command", s)
		}
	}
	return nil
}

// feasible refuses, before any change, work that could not be finished.
func (r *run) feasible(tasks []*task) error {
	for _, t := range tasks {
		if err := t.restartable(); err != nil {
			return fmt.Errorf("host %s: %w", t.name, err)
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
