package roll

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

// A Scope says what a pass over the hosts is about, beyond what is pending or due.
type Scope struct {
	// Force reissues every leaf.
	Force bool
	// Lenient has every host get its files, and puts off the restarts that cannot be made now.
	Lenient bool
	// Concerns picks the items of a rotation. The vital services that load them must end up healthy.
	Concerns func(*layout.Item) bool
	// Foresee counts all services that load them as due, as they will be once the phase has begun.
	Foresee bool
	// Also names services that must restart although their files are as they were.
	Also func(*Member) []string
	// Handed picks the held items that a server takes from its datastore when it restarts.
	Handed func(*layout.Item) bool
}

// A Task is one host's part of a pass.
type Task struct {
	*Member
	Survey  *site.Survey
	Restart []string
	// Reloads are the services that are expected to take their new files by themselves.
	Reloads []string
	// Fetches are the items that the restart itself brings.
	Fetches []*layout.Item
	// started are the services that run again, but had no quorum to be healthy with. done have restarted.
	started, done []string
}

// add has services restart. An API server goes with an etcd member that is its only one.
func (t *Task) add(services []string) {
	if t.Status != nil && t.Status.LocalEtcd && slices.Contains(services, layout.ServiceEtcd) {
		t.Restart = append(t.Restart, layout.ServiceAPIServer)
	}
	t.Restart = layout.InOrder(t.Restart, services)
	t.Reloads = plan.Without(t.Reloads, t.Restart)
}

// Busy reports whether a service of the host has new files to take.
func (t *Task) Busy() bool { return len(t.Restart)+len(t.Reloads) > 0 }

func (t *Task) stopsVital() bool { return slices.ContainsFunc(t.Restart, layout.Vital) }

// rank puts first what is down, since that brings quorum back, and etcd before its clients.
func (t *Task) rank() int {
	if len(t.Restart) == 0 {
		return 0
	}
	first, states := t.Restart[0], []wire.State{wire.Down, wire.Ailing, wire.Healthy}
	rank := slices.Index(layout.InOrder([]string{layout.ServiceEtcd, layout.ServiceServer, layout.ServiceAPIServer, first}), first)
	// A server without etcd checks its token against another at each start, which must have the new CA by then.
	if first == layout.ServiceServer && t.Status != nil && t.Status.NoEtcd {
		rank++
	}
	if rank = 2 * (rank*len(states) + slices.Index(states, t.Condition(first).State)); !t.unwell() {
		rank++
	}
	return rank
}

func (t *Task) unwell() bool {
	return slices.ContainsFunc(t.Restart, func(s string) bool { return layout.Vital(s) && t.Condition(s).State != wire.Healthy })
}

// Agenda finds out what each selected host needs, in the order of the work. It changes nothing.
func (r *Roller) Agenda(ctx context.Context, sc Scope) ([]*Task, error) {
	surveys, failures := r.Survey(ctx, r.Targets, func(req *wire.Survey) { req.Force, req.Foresee = sc.Force, true })
	maps.Copy(r.Behind, failures)
	if err := r.Agree(ctx, surveys); err != nil {
		return nil, err
	}
	r.Examine(ctx, r.Where(func(m *Member) bool { return len(m.Services) > 0 && (m.Vital() || surveys[m.Name] != nil) }))
	r.settle(ctx)

	var tasks []*Task
	for _, m := range r.Where(func(m *Member) bool { return surveys[m.Name] != nil }) {
		s := surveys[m.Name]
		r.HostResult(m.Name).SetPending(s.Report.Have.Pending)
		if err := cmp.Or(s.Plan.Obstacle(), m.silence); err != nil {
			r.Behind[m.Name] = err
			continue
		}
		if m.Status != nil && len(m.Status.Obstacles) > 0 {
			r.Behind[m.Name] = errors.New(strings.Join(m.Status.Obstacles, "; "))
			continue
		}
		t := &Task{Member: m, Survey: s, Reloads: s.Plan.Reloads(), Fetches: slices.DeleteFunc(slices.Clone(s.Plan.Held), func(it *layout.Item) bool { return sc.Handed == nil || !sc.Handed(it) })}
		due := slices.Concat(s.Report.Have.Pending, s.Plan.Restarts(s.Report.Have))
		// An agent has no leaves of ours to reissue, and gets its own anew when it starts.
		if sc.Force && s.Report.Have.Started {
			due = append(due, layout.ServiceAgent)
		}
		if sc.Also != nil {
			due = append(due, sc.Also(m)...)
		}
		var concerned []string
		if sc.Concerns != nil {
			concerned = m.Want.Services(sc.Concerns)
		}
		t.add(slices.DeleteFunc(slices.Clone(m.Services), func(name string) bool {
			c := m.Condition(name)
			unproven := slices.Contains(concerned, name) && (sc.Foresee || (layout.Vital(name) && c.State != wire.Healthy))
			return !slices.Contains(due, name) && c.Stale == "" && !unproven && len(t.Fetches) == 0
		}))
		tasks = append(tasks, t)
	}
	slices.SortStableFunc(tasks, func(a, b *Task) int { return a.rank() - b.rank() })
	if sc.Lenient {
		return tasks, ctx.Err()
	}
	return tasks, cmp.Or(ctx.Err(), r.Feasible(tasks))
}

func (t *Task) restartable() error {
	for _, s := range t.Restart {
		if layout.Vital(s) && t.Status != nil && t.Condition(s).Method == "" {
			return fmt.Errorf("%s must restart, but it has no static pod and the host has no systemctl; set pki_restart_command", s)
		}
	}
	return nil
}

// Feasible refuses, before any change, work that could not be finished.
func (f *Fleet) Feasible(tasks []*Task) error {
	for _, t := range tasks {
		if err := t.restartable(); err != nil {
			return fmt.Errorf("host %s: %w", t.Name, err)
		}
	}
	// What is unwell goes first, and may bring back the quorum that the others need.
	i := slices.IndexFunc(tasks, (*Task).stopsVital)
	if i < 0 {
		return nil
	}
	if slices.ContainsFunc(tasks, (*Task).unwell) {
		tasks = tasks[i : i+1]
	}
	for _, t := range tasks {
		if _, err := f.Spare(t.Member, t.Restart); err != nil && t.stopsVital() {
			return err
		}
	}
	return nil
}

// Foretell reports the restarts of an agenda, for check mode.
func (f *Fleet) Foretell(tasks []*Task, indent string) {
	const most = 20
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *Task) bool { return len(t.Restart) == 0 })
	for i, t := range tasks {
		f.HostResult(t.Name).Changed = true
		if i >= most {
			continue
		}
		var how []string
		for _, s := range t.Restart {
			how = append(how, cmp.Or(t.Condition(s).Method, "nothing, as it is absent"))
		}
		f.Say("%s%s: would restart %s (by %s), and wait until it is healthy", indent, t.Name, list(t.Restart), list(slices.Compact(how)))
	}
	if len(tasks) > most {
		f.Say("%sand so on for %d more hosts", indent, len(tasks)-most)
	}
}
