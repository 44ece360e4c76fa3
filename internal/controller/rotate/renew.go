package rotate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/words"
)

// Renew does what site does, or with pki_force reissues every leaf, one member at a time. It
// restarts what does not take its new files by itself, where the cluster can bear that.
func Renew(ctx context.Context, job *site.Job) (*site.Result, error) {
	return operate(ctx, job, "renew", renew)
}

func renew(ctx context.Context, r *operation) error {
	if err := r.open(ctx, r.Look); err != nil {
		return err
	}
	expect, err := r.handRenewedCAs(ctx)
	if err != nil {
		return err
	}
	roller, sc := r.Roller(expect), roll.Scope{Force: r.force, Lenient: true}
	tasks, err := roller.Agenda(ctx, sc)
	if err != nil {
		return err
	}
	if r.Check {
		defer r.Foretell(tasks, "")
		if err := r.Feasible(tasks); err != nil {
			r.Warn("a restart would be put off: " + err.Error())
		}
		err = r.Install(ctx, tasks, r.force)
		r.tellReloads(func(t *roll.Task) []string { return t.Reloads }, tasks, "would take")
		return err
	}
	// Another run may have done the work by the time that this one has the lease.
	if !r.Lease.Held() && slices.ContainsFunc(tasks, (*roll.Task).Busy) {
		if err := r.Lease.Hold(ctx); err != nil {
			return err
		}
		if tasks, err = roller.Agenda(ctx, sc); err != nil {
			return err
		}
	}
	err = roller.Roll(ctx, tasks, sc)
	r.tellReloads(func(t *roll.Task) []string { return plan.Without(r.HostResult(t.Name).Reloaded, t.Restart) }, tasks, "took")
	return cmp.Or(err, r.lastsLongEnough())
}

// tellReloads says in one line which services needed no restart, and whose command was spared by that.
func (r *operation) tellReloads(reloads func(*roll.Task) []string, tasks []*roll.Task, verb string) {
	var services, hosts, spared []string
	for _, t := range tasks {
		if len(reloads(t)) == 0 {
			continue
		}
		if services, hosts = layout.InOrder(services, reloads(t)), append(hosts, t.Name); t.Settings.RestartCommand != "" {
			spared = append(spared, t.Name)
		}
	}
	if len(hosts) > 0 {
		r.Say("%s: %s %s the new files without a restart", words.List(hosts), list(services), verb)
	}
	if len(spared) > 0 {
		r.Say("%s: pki_restart_command is skipped for %s; pki_restart: always runs it for every change", words.List(spared), list(services))
	}
}

// lastsLongEnough fails once a CA is so near its end that renewing leaves no longer keeps the cluster alive.
func (r *operation) lastsLongEnough() error {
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
