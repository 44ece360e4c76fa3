package rotate

import (
	"context"
	"slices"

	"github.com/certwright/certwright/internal/fleet"
)

// Renew does what site does, or with pki_force reissues every leaf, and restarts whatever
// runs with old files, one member at a time.
func Renew(ctx context.Context, job *fleet.Job) (*fleet.Result, error) {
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
	tasks, err := r.agenda(ctx, scope{force: r.force})
	if err != nil {
		return err
	}
	if r.Check {
		defer r.foretell(tasks, "")
		return r.install(ctx, tasks, r.force)
	}
	// Another run may have done the work by the time that this one has the lease.
	if !r.lease.held && slices.ContainsFunc(tasks, func(t *task) bool { return len(t.restart) > 0 }) {
		if err := r.hold(ctx); err != nil {
			return err
		}
		if tasks, err = r.agenda(ctx, scope{force: r.force}); err != nil {
			return err
		}
	}
	return r.roll(ctx, tasks, r.force)
}
