package fleet

import (
	"context"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/host"
)

// Undo puts back, on each selected host, the files that its last install replaced. It needs no CA host.
func Undo(ctx context.Context, job *Job) (*Result, error) {
	r, err := Start(job)
	if err != nil {
		return nil, err
	}
	r.Fail(r.Each("undo", r.Targets, func(name string) error { return r.UndoHost(ctx, name, false) }))
	return r.Result, ctx.Err()
}

// UndoHost undoes one host's last install or, with sinceRestart, all that its services have not picked up.
func (r *Run) UndoHost(ctx context.Context, name string, sinceRestart bool) error {
	h, err := r.Host(name)
	if err != nil {
		return err
	}
	got, err := Call[struct {
		host.Outcome
		Undone []change.Change
	}](ctx, r.Job, name, "cert_install", map[string]any{"rollback": &host.Rollback{Host: h, SinceRestart: sinceRestart}})
	if err != nil {
		return err
	}
	if len(got.Undone) > 0 {
		got.Changes = got.Undone
	}
	result := r.HostResult(name)
	result.Record(got.Changes)
	result.SetPending(got.Pending)
	result.Warn(got.Warnings...)
	return nil
}
