package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
	cas    []string
	// concerns picks the items that change.
	concerns func(*layout.Item) bool
	expect   wire.Expect
	// prepare runs before the first change, and after once every host has finished a phase. Either may be nil.
	prepare func(context.Context) error
	after   func(context.Context, *cadir.Rotation) error
	// gate does what must lie between a settled phase and the next. It returns errWait if only time must pass.
	gate func(context.Context, *wire.Stepped) error
	// sweep runs once the last phase has settled, and foresee lists for check mode what will hold that up. Either may be nil.
	sweep   func(context.Context, *cadir.Rotation) error
	foresee func(context.Context, *wire.Stepped) []dependent
}

var errWait = errors.New("the rotation waits")

// rotate begins or resumes a rotation, and takes it as far as it can go.
func (r *run) rotate(ctx context.Context, c *course) error {
	rot := r.rotation(c.subject)
	r.expect, r.probes.wanted = c.expect, false
	take := func(action wire.Action, started bool) (*wire.Stepped, error) {
		st := wire.Step{Action: action, Subject: c.subject, CAs: c.cas, Started: started, Members: names(r.members)}
		if rot != nil {
			st.From = rot.Phase
		}
		out, err := r.step(ctx, st)
		if err == nil {
			rot = out.Rotation
		}
		return out, err
	}
	if err := r.hold(ctx); err != nil {
		return err
	}
	var foreseen []*task
	if rot == nil || r.Check {
		var err error
		if foreseen, err = r.agenda(ctx, scope{concerns: c.concerns, foresee: true}); err == nil {
			err = r.missing()
		}
		if err == nil && c.subject != cadir.Encryption {
			err = r.checkReleases(ctx, foreseen)
		}
		if err != nil {
			return fmt.Errorf("the rotation of %s does not start: %w", c.title, err)
		}
	}
	if rot == nil && c.prepare != nil {
		if err := c.prepare(ctx); err != nil {
			return fmt.Errorf("the rotation of %s does not start: %w", c.title, err)
		}
	}
	action := wire.Begin
	if r.abandon {
		action = wire.Abandon
		// An older copy of the directory must not give up a key that the hosts have moved to.
		if err := r.Agree(ctx); err != nil {
			return err
		}
	}
	begun, err := take(action, slices.ContainsFunc(foreseen, func(t *task) bool { return t.survey.Report.Have.Started }))
	if err != nil {
		return err
	}
	if r.Check {
		if r.preview(c, rot, foreseen); c.foresee != nil && rot.Phase != cadir.Drop {
			if lines := r.unaccepted(c.foresee(ctx, begun)); lines != "" {
				r.say("As things are, these would hold up the phase drop:\n%s", strings.TrimSuffix(lines, "\n"))
			}
		}
		return nil
	}
	for abandoned := rot.Abandoned; ; {
		phase := rot.Phase
		r.say("%s, phase %s: %s", c.title, phase, c.describe(phase, abandoned))
		r.progress("%s: phase %s", c.title, phase)
		if err := r.carryOut(ctx, c, rot); err != nil {
			return fmt.Errorf("the rotation of %s stays in its phase %s, which the next run resumes: %w", c.title, phase, err)
		}
		settled, err := take(wire.Settle, false)
		if err != nil {
			return err
		}
		if r.pauses(rot) {
			r.say("Paused after the phase %s. Run again without pki_rotation_pause_after to go on, or with pki_rotation_abandon: true to go back.", phase)
			return nil
		}
		if phase != cadir.Drop {
			if err := c.gate(ctx, settled); errors.Is(err, errWait) {
				return nil
			} else if err != nil {
				return fmt.Errorf("the rotation of %s stays in its phase %s, with both keys accepted: %w", c.title, phase, err)
			}
		} else if c.sweep != nil {
			if err := c.sweep(ctx, rot); err != nil {
				return fmt.Errorf("the rotation of %s stays in its phase %s, which the next run resumes: %w", c.title, phase, err)
			}
		}
		if _, err := take(wire.Advance, false); err != nil {
			return err
		}
		if rot == nil {
			r.say("The rotation of %s is %s.", c.title, map[bool]string{false: "complete", true: "abandoned"}[abandoned])
			return nil
		}
	}
}

// pauses reports whether the user wants the rotation to rest after its present phase.
func (r *run) pauses(rot *cadir.Rotation) bool {
	return r.pauseAfter != "" && !rot.Abandoned && rot.Phase != cadir.Drop && slices.Index(phases, rot.Phase) >= slices.Index(phases, r.pauseAfter)
}

func (c *course) describe(phase cadir.Phase, abandoned bool) string {
	if abandoned {
		return map[cadir.Phase]string{cadir.Switch: "everyone goes back to the old key", cadir.Drop: "the new key is dropped"}[phase]
	}
	return c.phases[phase]
}

// carryOut brings every host to the phase. It does nothing where that is done already.
func (r *run) carryOut(ctx context.Context, c *course, rot *cadir.Rotation) error {
	if err := r.look(ctx, false); err != nil {
		return err
	}
	r.expect, r.probes.wanted, r.probes.issued = c.expect, c.subject == cadir.CAs && rot.Phase == cadir.Trust, time.Time{}
	if r.probes.wanted {
		if err := r.hold(ctx); err != nil {
			return err
		}
	}
	if r.Cluster.Layout.Program != "" {
		if err := r.throughDatastore(ctx, c, rot); err != nil {
			return err
		}
	}
	if err := r.pass(ctx, scope{concerns: c.concerns}); err != nil || c.after == nil {
		return err
	}
	return c.after(ctx, rot)
}

// pass does what is due on every host.
func (r *run) pass(ctx context.Context, sc scope) error {
	tasks, err := r.agenda(ctx, sc)
	if err == nil {
		err = r.roll(ctx, tasks, sc)
	}
	return cmp.Or(err, r.missing())
}

// preview reports the steps that a run without check mode would take.
func (r *run) preview(c *course, rot *cadir.Rotation, tasks []*task) {
	for _, t := range tasks {
		if slices.ContainsFunc(t.want.Items, func(it layout.Item) bool { return it.Presence != layout.Observed && c.concerns(&it) }) {
			r.HostResult(t.name).Changed = true
		}
	}
	next := *rot
	for _, next.Phase = range phases[slices.Index(phases, rot.Phase):] {
		if next.Phase == rot.Phase && !rot.Settled.IsZero() {
			r.say("%s, phase %s: finished at %s, and would be confirmed", c.title, next.Phase, rot.Settled.Format(time.RFC3339))
		} else {
			r.say("%s, phase %s: %s", c.title, next.Phase, c.describe(next.Phase, rot.Abandoned))
			r.foretell(tasks, "  ")
		}
		if r.pauses(&next) {
			r.say("Would pause after the phase %s.", next.Phase)
			return
		}
		if next.Phase == cadir.Switch && c.subject == cadir.ServiceAccount && r.overlap > 0 && (!r.restartPods || r.overlap > longestWait) {
			r.say("Would keep the old key until %s after that; a later run drops it.", pki.FormatDuration(r.overlap))
		}
	}
}
