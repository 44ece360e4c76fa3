package authority

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/ca/deployed"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// lostLines stands, among those who are waited for, for the holders that the ledger has lost.
const lostLines = "unknown/ledger"

// A Move takes the CAs to a phase of a rotation, for a user whose own role brings the files
// to the members and restarts them.
type Move struct {
	To cadir.Phase
	// CAs are those that a new rotation replaces. Nil is all.
	CAs     []string
	Options wire.CAOptions
	// Restarted and Skipped are deployed.Gate's.
	Restarted, Skipped []string
}

// Do enters the phase, unless the rotation has been there. It returns what each member has yet
// to do for the phase that the directory is then in. The caller commits.
func (m *Move) Do(ctx context.Context, s *store.Store) (waiting map[string]string, err error) {
	if err := m.allowed(s); err != nil {
		return nil, err
	}
	rot := s.State.Rotations[cadir.CAs]
	_, rotated := s.State.Rotated[cadir.CAs]
	order := []cadir.Phase{"", cadir.Trust, cadir.Switch, cadir.Drop}
	switch from := PhaseOf(s); {
	case rot == nil && m.To != cadir.Trust && rotated:
		if m.To == cadir.Switch {
			s.Warn("the last rotation in %s has ended, so there is nothing to switch; rotation: trust begins another", s.Path)
		}
	case slices.Index(order, m.To) > slices.Index(order, from)+1:
		return nil, fmt.Errorf("the phase %s is refused: the phases go trust, switch, drop, and the next one for %s is %s", m.To, s.Path, order[slices.Index(order, from)+1])
	case slices.Index(order, m.To) > slices.Index(order, from):
		if err := m.enter(ctx, s); err != nil {
			return nil, err
		}
	}
	return m.waiting(ctx, s, false)
}

// PhaseOf returns the phase of the CAs' rotation, or "" if none is under way.
func PhaseOf(s *store.Store) cadir.Phase { return s.State.Phase(cadir.CAs) }

// allowed refuses a directory whose hosts or phases only the playbook can see to.
func (m *Move) allowed(s *store.Store) error {
	hosts, err := s.Hosts()
	if err != nil {
		return err
	}
	lease, err := s.Lease()
	const playbook = "use the playbook certwright.kube.rotate_ca"
	switch rot := s.State.Rotations[cadir.CAs]; {
	case err != nil:
		return err
	case s.Layout.WholeChain:
		return fmt.Errorf("%s takes new CAs only through its datastore; %s", s.Layout.Program, playbook)
	case len(hosts) > 0:
		return fmt.Errorf("the role pki serves hosts from %s (%s), which cert_deploy does not record; %s", s.Path, words.List(slices.Sorted(maps.Keys(hosts))), playbook)
	case lease != nil && s.Now.Before(lease.Until), rot != nil && (rot.Abandoned || rot.Phase == cadir.Drop):
		return fmt.Errorf("a playbook has work under way in %s; to finish it, %s", s.Path, playbook)
	case rot != nil && len(m.CAs) > 0 && !slices.Equal(slices.Sorted(slices.Values(m.CAs)), slices.Sorted(slices.Values(rot.CAs))):
		return fmt.Errorf("a rotation of %s is under way in %s; finish it before one of %s", words.List(rot.CAs), s.Path, words.List(m.CAs))
	}
	return nil
}

func (m *Move) enter(ctx context.Context, s *store.Store) error {
	from := PhaseOf(s)
	// A new rotation restarts every member anyway, so of the last one only the files count.
	waiting, err := m.waiting(ctx, s, from == "")
	if err != nil {
		return err
	}
	if len(waiting) > 0 {
		return m.refusal(from, waiting)
	}
	deployed.Forget(s, m.Skipped)
	if from == "" {
		return m.begin(s)
	}
	// The members' records show who still trusts a dropped CA, so the last phase ends as it is entered.
	for err == nil && (PhaseOf(s) == from || PhaseOf(s) == cadir.Drop) {
		if err = turn(s, m.step(s, wire.Settle), &wire.Stepped{}); err == nil {
			err = turn(s, m.step(s, wire.Advance), &wire.Stepped{})
		}
	}
	return err
}

func (m *Move) begin(s *store.Store) error {
	if m.CAs != nil && len(m.CAs) == 0 {
		return errors.New("rotate_cas is an empty list; name the CAs to replace, or leave it unset for all")
	}
	step := m.step(s, wire.Begin)
	for _, row := range s.Layout.CAs {
		if s.Has(row.Cert) && (len(m.CAs) == 0 || slices.Contains(m.CAs, row.Name)) {
			step.CAs = append(step.CAs, row.Name)
		}
	}
	if unknown := plan.Without(m.CAs, step.CAs); len(unknown) > 0 || len(step.CAs) == 0 {
		return fmt.Errorf("%s has no CA %s to rotate; correct path or rotate_cas", s.Path, words.List(unknown))
	}
	return turn(s, step, &wire.Stepped{})
}

func (m *Move) step(s *store.Store, action wire.Action) *wire.Step {
	return &wire.Step{CASettings: wire.CASettings{CA: m.Options}, Action: action, Subject: cadir.CAs, From: PhaseOf(s)}
}

// waiting returns those who have not finished the present phase. With no rotation under way, that is the last one's drop.
func (m *Move) waiting(ctx context.Context, s *store.Store, filesOnly bool) (map[string]string, error) {
	gate := deployed.Gate{Phase: cmp.Or(PhaseOf(s), cadir.Drop), Restarted: m.Restarted, Skipped: m.Skipped, FilesOnly: filesOnly}
	var cut wire.Stepped
	if rot := s.State.Rotations[cadir.CAs]; rot != nil && (rot.Phase == cadir.Switch || rot.NoCross) {
		if err := (&caRotor{s, m.step(s, wire.Settle)}).cutOff(rot, &cut); err != nil {
			return nil, err
		}
	}
	gate.Outgoing = cut.Live
	waiting, err := gate.Waiting(ctx, s)
	if err == nil && cut.Unrecorded && !slices.Contains(m.Skipped, lostLines) {
		waiting[lostLines] = "the ledger has lost lines, so there may be more certificates; bring those back with certwright restore"
	}
	return waiting, err
}

func (m *Move) refusal(from cadir.Phase, waiting map[string]string) error {
	var tally words.Tally
	for _, name := range slices.Sorted(maps.Keys(waiting)) {
		tally.Add(waiting[name], name)
	}
	before := "the phase " + string(from)
	if from == "" {
		before = "the last rotation's phase drop"
	}
	return fmt.Errorf("the phase %s is refused, and nothing is changed, because these have not finished %s:\n%s\n"+
		"Where no handshake can show a restart, confirm it by listing the name in restarted. "+
		"For a member that has left, revoke its certificates (state: absent), or list it in skip_members", m.To, before, tally)
}
