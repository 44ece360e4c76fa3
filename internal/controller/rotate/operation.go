// Package rotate renews leaves and replaces CAs and shared keys while the cluster serves.
// A rotation is three phases, each a transaction in the CA directory followed by the same
// work: bring every host's files to it, restart one member at a time, and confirm. The
// package keeps no state of its own, so any run can take up where another was stopped.
package rotate

import (
	"context"
	"fmt"
	"strings"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
)

// An operation is a renewal or a rotation under way: a fleet, and what the user has asked of it.
type operation struct {
	*roll.Fleet
	options
}

// operate wraps the body of an operation with what all of them start and end with.
func operate(ctx context.Context, job *site.Job, name string, body func(context.Context, *operation) error) (*site.Result, error) {
	run, err := site.Start(job)
	if err != nil {
		return nil, err
	}
	if len(run.Targets) == 0 {
		return run.Result, nil
	}
	r := &operation{}
	if r.options, err = readOptions(run.Cluster); err != nil {
		return nil, err
	}
	if r.Fleet, err = roll.NewFleet(run, name); err != nil {
		return nil, err
	}
	err = body(ctx, r)
	r.Lease.Release(ctx)
	r.Fail(r.Behind)
	return r.Result, err
}

// open is the first look. It takes over the hosts' CAs if that is asked for, and otherwise makes none.
func (r *operation) open(ctx context.Context, look func(context.Context) error) error {
	if err := look(ctx); err != nil {
		return err
	}
	if len(r.CA.View.CAs) > 0 {
		return r.Belong(ctx)
	}
	if !r.Settings.Adopt || r.Check {
		return fmt.Errorf("the CA directory %s on %s has no CA; correct pki_ca_dir, or run site first, with pki_adopt: true if the cluster exists", r.CA.Path, r.Cluster.CAHost)
	}
	if _, err := r.With(func(s *wire.CASettings) { s.AdoptOnly = true }).Converge(ctx, r.Targets, false); err != nil {
		return err
	}
	return look(ctx)
}

// underWay returns the subject's rotation as of the last look, or nil.
func (r *operation) underWay(subject cadir.Subject) *cadir.Rotation {
	return r.CA.State.Rotations[subject]
}

// rotate begins or resumes a rotation, and takes it as far as it can go.
func (r *operation) rotate(ctx context.Context, c *course) error {
	return (&rotation{operation: r, course: c, state: r.underWay(c.subject)}).run(ctx)
}

func list(words []string) string { return strings.Join(words, ", ") }
