package site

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

// Undo puts back the files that the last run replaced or, under a limit, those of each selected
// host's last install. It asks the CA host what must not come back, but does without an answer.
func Undo(ctx context.Context, job *Job) (*Result, error) {
	r, err := Start(job)
	if err != nil {
		return nil, err
	}
	if r.Cluster.CAHost != "" && len(r.Targets) > 0 {
		if err := r.LookPublicly(ctx); err != nil {
			r.Warn(fmt.Sprintf("only the hosts' own files tell what has been revoked or dropped: %v", err))
		}
	}
	names := r.Targets
	if len(names) > 1 && len(plan.Without(r.Cluster.Members, job.Selected)) == 0 {
		if names, err = r.lastRun(ctx); err != nil {
			return nil, err
		}
	}
	r.Fail(r.Each("undo", names, func(name string) error { return r.UndoHost(ctx, name, false) }))
	r.Result.Next = []string{"Correct the inventory before any other run, which would make the same changes again."}
	return r.Result, ctx.Err()
}

// lastRun returns the hosts that the last run changed.
func (r *Run) lastRun(ctx context.Context) ([]string, error) {
	const wayOut = "name the hosts with --limit, and each goes back one change"
	answers, silent := Gather(r, "survey", r.Targets, func(name string) (*wire.Installed, error) {
		h, _ := r.Cluster.Host(name) // Start has read it.
		return Ask(ctx, r.Job, name, wire.Rollback{Host: h, Ask: true})
	})
	if len(silent) > 0 {
		return nil, fmt.Errorf("nothing is undone while a host cannot say whether the last run was its own:\n%s\nReach it, or %s", Explain(silent), wayOut)
	}
	// An install with a stamp is later than any without.
	last := slices.MaxFunc(slices.Collect(maps.Values(answers)), func(a, b *wire.Installed) int {
		return cmp.Or(min(len(a.Last.Run), 1)-min(len(b.Last.Run), 1), a.Last.Time.Compare(b.Last.Time))
	}).Last
	for _, a := range answers {
		if last.Run == "" && !a.Last.Time.IsZero() && last.Time.Sub(a.Last.Time) > time.Second {
			return nil, errors.New("nothing is undone: the hosts' last changes may be from different runs. See their times with --check --diff under a limit; " + wayOut)
		}
	}
	return slices.DeleteFunc(slices.Clone(r.Targets), func(name string) bool { return answers[name].Last.Run != last.Run }), nil
}

// UndoHost undoes one host's last install or, with sinceRestart, all that its services have not picked up.
func (r *Run) UndoHost(ctx context.Context, name string, sinceRestart bool) error {
	h, err := r.Cluster.Host(name)
	if err != nil {
		return err
	}
	rollback := &wire.Rollback{Host: h, SinceRestart: sinceRestart, Salt: r.Settings.RunKey.Salt()}
	if r.CA != nil {
		rollback.View = r.CA.View.For(layout.For(h))
		rollback.View.Revoked = r.CA.View.Revoked
	}
	got, err := Ask(ctx, r.Job, name, rollback)
	if err != nil {
		return err
	}
	result := r.HostResult(name)
	for i := range got.Changes {
		got.Changes[i].Detail = "put back"
	}
	result.Record(got.Changes)
	result.SetPending(got.Pending)
	result.Warn(got.Warnings...)
	return nil
}
