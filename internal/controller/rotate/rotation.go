package rotate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

var phases = []cadir.Phase{cadir.Trust, cadir.Switch, cadir.Drop}

// A course is what sets one subject's rotation apart.
type course struct {
	subject cadir.Subject
	// title names what is replaced, and phases says what each does.
	title  string
	phases map[cadir.Phase]string
	// concerns picks the items that change.
	concerns func(*layout.Item) bool
	// expect names the CAs that are replaced, if any, and what services must show of them.
	expect wire.Expect
	// prepare runs before the first change, and after once every host has finished a phase. Either may be nil.
	prepare func(context.Context) error
	after   func(context.Context, *cadir.Rotation) error
	// gate does what must lie between a settled phase and the next. It returns errWait if only time must pass.
	gate func(context.Context, *wire.Stepped) error
	// sweep runs once the last phase has settled, and foresee says for check mode what will hold that up. Either may be nil.
	sweep   func(context.Context, *cadir.Rotation) error
	foresee func(context.Context, *wire.Stepped)
	// rest is how long the old key stays after the switch, if a later run is to drop it.
	rest time.Duration
}

var errWait = errors.New("the rotation waits")

// A rotation takes one subject through its phases.
type rotation struct {
	*operation
	*course
	// state is the CA directory's record of it, and nil before its start and after its end.
	state *cadir.Rotation
}

// take takes a step in the CA directory.
func (r *rotation) take(ctx context.Context, st wire.Step) (*wire.Stepped, error) {
	st.Subject, st.CAs, st.Members = r.subject, r.expect.CAs, r.Names()
	if r.state != nil {
		st.From = r.state.Phase
	}
	out, err := r.Lease.Step(ctx, st)
	if err == nil {
		r.state = out.Rotation
	}
	return out, err
}

// ready fails unless the rotation could be finished, and returns the work that each phase will bring.
func (r *rotation) ready(ctx context.Context) ([]*roll.Task, error) {
	roller := r.Roller(r.expect)
	foreseen, err := roller.Agenda(ctx, roll.Scope{Concerns: r.concerns, Foresee: true})
	if err == nil {
		err = r.Missing()
	}
	if err == nil && r.subject != cadir.Encryption {
		err = datastore{roller}.checkReleases(ctx, foreseen)
	}
	if err == nil && r.state == nil && r.prepare != nil {
		err = r.prepare(ctx)
	}
	return foreseen, err
}

// run begins, resumes or turns round the rotation.
func (r *rotation) run(ctx context.Context) (err error) {
	if err := r.Lease.Hold(ctx); err != nil {
		return err
	}
	var foreseen []*roll.Task
	if r.state == nil || r.Check {
		if foreseen, err = r.ready(ctx); err != nil {
			return fmt.Errorf("the rotation of %s does not start: %w", r.title, err)
		}
	}
	first := wire.Step{Action: wire.Begin, Started: slices.ContainsFunc(foreseen, func(t *roll.Task) bool { return t.Survey.Report.Have.Started })}
	if r.abandon {
		first.Action = wire.Abandon
		// An older copy of the directory must not give up a key that the hosts have moved to.
		surveys, _ := r.Survey(ctx, r.Targets, nil)
		if err := r.Agree(ctx, surveys); err != nil {
			return err
		}
	}
	begun, err := r.take(ctx, first)
	if err != nil {
		return err
	}
	if !r.Check {
		return r.proceed(ctx)
	}
	if r.preview(foreseen); r.foresee != nil && r.state.Phase != cadir.Drop {
		r.foresee(ctx, begun)
	}
	return nil
}

// proceed goes from phase to phase, as far as the gates and the user allow.
func (r *rotation) proceed(ctx context.Context) error {
	for abandoned := r.state.Abandoned; ; {
		phase := r.state.Phase
		r.Say("%s, phase %s: %s", r.title, phase, r.describe(phase))
		r.Announce("%s: phase %s", r.title, phase)
		if err := r.carryOut(ctx); err != nil {
			return fmt.Errorf("the rotation of %s stays in its phase %s, which the next run resumes: %w", r.title, phase, err)
		}
		settled, err := r.take(ctx, wire.Step{Action: wire.Settle})
		if err != nil {
			return err
		}
		if r.pauses(r.state) {
			r.Say("Paused after the phase %s. Run again without pki_rotation_pause_after to go on, or with pki_rotation_abandon: true to go back.", phase)
			return nil
		}
		if phase != cadir.Drop {
			if err := r.gate(ctx, settled); errors.Is(err, errWait) {
				return nil
			} else if err != nil {
				return fmt.Errorf("the rotation of %s stays in its phase %s, with both keys accepted: %w", r.title, phase, err)
			}
		} else if r.sweep != nil {
			if err := r.sweep(ctx, r.state); err != nil {
				return fmt.Errorf("the rotation of %s stays in its phase %s, which the next run resumes: %w", r.title, phase, err)
			}
		}
		if _, err := r.take(ctx, wire.Step{Action: wire.Advance}); err != nil {
			return err
		}
		if r.state == nil {
			r.Say("The rotation of %s is %s.", r.title, map[bool]string{false: "complete", true: "abandoned"}[abandoned])
			return nil
		}
	}
}

// pauses reports whether the user wants the rotation to rest after its present phase.
func (r *rotation) pauses(rot *cadir.Rotation) bool {
	return r.pauseAfter != "" && !rot.Abandoned && rot.Phase != cadir.Drop && slices.Index(phases, rot.Phase) >= slices.Index(phases, r.pauseAfter)
}

func (r *rotation) describe(phase cadir.Phase) string {
	if r.state.Abandoned {
		return map[cadir.Phase]string{cadir.Switch: "everyone goes back to the old key", cadir.Drop: "the new key is dropped"}[phase]
	}
	return r.phases[phase]
}

// carryOut brings every host to the phase. It does nothing where that is done already.
func (r *rotation) carryOut(ctx context.Context) (err error) {
	if err := r.Look(ctx); err != nil {
		return err
	}
	roller := r.Roller(r.expect)
	if r.subject == cadir.CAs && r.state.Phase == cadir.Trust {
		if roller, err = r.Prober(ctx, r.expect); err != nil {
			return err
		}
	}
	if r.Cluster.Layout.Datastore {
		if err := (datastore{roller}).carryOut(ctx, r.course, r.state); err != nil {
			return err
		}
	}
	if err := roller.Pass(ctx, roll.Scope{Concerns: r.concerns}); err != nil || r.after == nil {
		return err
	}
	return r.after(ctx, r.state)
}

// preview reports the steps that a run without check mode would take.
func (r *rotation) preview(tasks []*roll.Task) {
	for _, t := range tasks {
		if slices.ContainsFunc(t.Want.Items, func(it layout.Item) bool { return it.Presence != layout.Observed && r.concerns(&it) }) {
			r.HostResult(t.Name).Changed = true
		}
	}
	next := *r.state
	for _, next.Phase = range phases[slices.Index(phases, r.state.Phase):] {
		if next.Phase == r.state.Phase && !r.state.Settled.IsZero() {
			r.Say("%s, phase %s: finished at %s, and would be confirmed", r.title, next.Phase, r.state.Settled.Format(time.RFC3339))
		} else {
			r.Say("%s, phase %s: %s", r.title, next.Phase, r.describe(next.Phase))
			r.Foretell(tasks, "  ")
		}
		if r.pauses(&next) {
			r.Say("Would pause after the phase %s.", next.Phase)
			return
		}
		if next.Phase == cadir.Switch && r.rest > 0 {
			r.Say("Would keep the old key until %s after that; a later run drops it.", pki.FormatDuration(r.rest))
		}
	}
}
