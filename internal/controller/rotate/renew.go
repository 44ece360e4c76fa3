package rotate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/words"
)

// Renew does what site does, or with pki_force reissues every leaf, one member at a time. It
// restarts what does not take its new files by itself, where the cluster can bear that.
func Renew(ctx context.Context, job *site.Job) (*site.Result, error) {
	return operation(ctx, job, "renew", (*run).renew)
}

func (r *run) renew(ctx context.Context) error {
	if err := r.open(ctx, false); err != nil {
		return err
	}
	if r.Cluster.Layout.Program != "" {
		if err := r.handRenewedCAs(ctx); err != nil {
			return err
		}
	}
	sc := scope{force: r.force, lenient: true}
	tasks, err := r.agenda(ctx, sc)
	if err != nil {
		return err
	}
	if r.Check {
		defer r.foretell(tasks, "")
		if err := r.feasible(tasks); err != nil {
			r.Warn("a restart would be put off: " + err.Error())
		}
		err = r.install(ctx, tasks, r.force)
		r.tellReloads(func(t *task) []string { return t.reloads }, tasks, "would take")
		return err
	}
	// Another run may have done the work by the time that this one has the lease.
	if !r.lease.held && slices.ContainsFunc(tasks, (*task).busy) {
		if err := r.hold(ctx); err != nil {
			return err
		}
		if tasks, err = r.agenda(ctx, sc); err != nil {
			return err
		}
	}
	err = r.roll(ctx, tasks, sc)
	r.tellReloads(func(t *task) []string { return plan.Without(r.HostResult(t.name).Reloaded, t.restart) }, tasks, "took")
	return cmp.Or(err, r.lastsLongEnough())
}

// tellReloads says in one line which services needed no restart, and whose command was spared by that.
func (r *run) tellReloads(reloads func(*task) []string, tasks []*task, verb string) {
	var services, hosts, spared []string
	for _, t := range tasks {
		if len(reloads(t)) == 0 {
			continue
		}
		if services, hosts = layout.InOrder(services, reloads(t)), append(hosts, t.name); t.settings.RestartCommand != "" {
			spared = append(spared, t.name)
		}
	}
	if len(hosts) > 0 {
		r.say("%s: %s %s the new files without a restart", words.List(hosts), list(services), verb)
	}
	if len(spared) > 0 {
		r.say("%s: pki_restart_command is skipped for %s; pki_restart: always runs it for every change", words.List(spared), list(services))
	}
}

// lastsLongEnough fails once a CA is so near its end that renewing leaves no longer keeps the cluster alive.
func (r *run) lastsLongEnough() error {
	for _, row := range r.Cluster.Layout.CAs {
		ca := r.CA.View.CAs[row.Name]
		if ca == nil {
			continue
		}
		if end := ca.CA().NotAfter(); end.Sub(r.CA.Now) < r.critical {
			return fmt.Errorf("what was due is renewed, but the CA %s ends on %s, and every certificate with it; extend it with pki_renew_ca: true, or replace it with rotate_ca",
				row.Name, end.UTC().Format(time.RFC3339))
		}
	}
	return nil
}
