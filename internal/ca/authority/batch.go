package authority

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
)

// MaxHosts is the most that one batch may hold.
const MaxHosts = 20000

// A member is a host of the batch, with what the CA host works out for it.
type member struct {
	*wire.Member
	// bare is what the inventory asks for, and want that with what adoption kept.
	bare, want *layout.Want
	known      *cadir.Host
	plan       *plan.Plan
	// keyless are its certificates from another issuer whose key it has not shown.
	keyless []stranger
	answer  wire.Answer
}

var errNeedAll = errors.New("every host must be surveyed first")

type signing struct {
	*wire.Batch
	Hosts       []*member
	check, diff bool
	view        *plan.View
	left        []wire.Departure
	// cas are the store's, by name, as of the last refresh.
	cas map[string]*store.CA
	// mu guards the store while hosts are served in parallel.
	mu     sync.Mutex
	store  *store.Store
	issuer *sign.Issuer
}

// Sign brings the CA directory up to date and makes a tarball for each selected host
// that needs one. After an error, and in check mode, nothing has been written.
func Sign(c wire.Call, b *wire.Batch) (*wire.Signed, error) {
	if len(b.Hosts) > MaxHosts {
		return nil, fmt.Errorf("%d hosts are more than the %d of one batch; use serial or --limit", len(b.Hosts), MaxHosts)
	}
	if b.ClaimOnly {
		// It comes from a run that writes or restarts before it signs, and so takes expired CAs as they are.
		b.Public, b.Complete, c.Check = true, true, true
	}
	s, err := Open(&b.CASettings, c.Check, c.Now)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	run := &signing{Batch: b, check: c.Check, diff: c.Diff, store: s}
	for _, m := range b.Hosts {
		run.Hosts = append(run.Hosts, &member{Member: m})
	}
	if err := run.do(); errors.Is(err, errNeedAll) {
		return &wire.Signed{NeedAll: true}, nil
	} else if err != nil || b.ClaimOnly {
		return &wire.Signed{}, SaveRequests(s, err)
	}
	signed := &wire.Signed{Changes: s.Changes, Warnings: s.Warnings, View: run.view, Left: run.left, Hosts: map[string]*wire.Answer{}}
	for _, m := range run.Hosts {
		if m.Selected {
			signed.Hosts[m.Host.ID] = &m.answer
		}
	}
	return signed, nil
}

func (r *signing) do() error {
	if err := r.refresh(); err != nil {
		return err
	}
	if err := r.guardClaim(); err != nil || r.ClaimOnly {
		return err
	}
	if err := r.material(); err != nil {
		return err
	}
	known, err := r.store.Hosts()
	if err != nil {
		return err
	}
	if err := r.followRenames(known); err != nil {
		return err
	}
	if err := r.meet(known); err != nil {
		return err
	}
	err = r.each(func(m *member) error {
		if m.want = m.bare; len(m.known.Kept) > 0 {
			m.want = r.view.Want(m.Host, m.known.Kept)
		}
		m.plan = plan.Make(plan.Input{Want: m.want, Have: m.Report.Have, View: r.view, Now: r.store.Now, Force: m.Force, Diff: r.diff})
		return nil
	})
	if err != nil {
		return err
	}
	plans := map[string]*plan.Plan{}
	for _, m := range r.Hosts {
		plans[m.Host.ID] = m.plan
		// The plan compares with the generation that this run's own changes would make.
		if have := m.Report.Have; have.StoreID == r.view.ID && have.Generation > r.store.State.Generation && !m.Host.Overwrite && len(m.plan.Conflicts) == 0 {
			m.plan.Conflicts = []plan.Problem{{Reason: change.Content, Problem: problem.New(problem.Ahead, "", "it has files from a later generation than the CA directory, so that must be an older copy")}}
		}
	}
	if err := plan.Conflicts(r.store.Path, plans); err != nil {
		return err
	}
	if err := r.holdToPlan(); err != nil {
		return err
	}
	if r.issuer, err = sign.New(r.store, r.check, nil); err != nil {
		return err
	}
	if err := r.among(r.store.Keys.Workers(), r.serve); err != nil {
		return err
	}
	r.remember(known)
	if r.left, err = left(r.store, &r.CASettings); err != nil {
		return err
	}
	return r.store.Commit()
}

// refresh reads the view again, and what each host should have under it.
func (r *signing) refresh() (err error) {
	old := r.view
	if r.view, err = view(r.store, &r.CASettings); err != nil {
		return err
	}
	r.view.ID = r.store.State.ID
	all, _ := r.store.CAs.All() // The view has read each.
	r.cas = map[string]*store.CA{}
	for _, ca := range all {
		r.cas[ca.Name] = ca
	}
	return r.each(func(m *member) error {
		if m == nil || m.Report == nil || m.Report.Have == nil || m.Host.Layout == nil || m.Host.Layout.Name != r.store.Layout.Name {
			return errors.New("a host's survey is missing, or is for another layout")
		}
		if err := m.Host.Check(); err != nil {
			return fmt.Errorf("host %s: %w", m.Host.ID, err)
		}
		if m.bare == nil || old == nil || !r.view.SameWants(old) {
			m.bare = r.view.Want(m.Host, nil)
		}
		return nil
	})
}

// each calls do for all hosts, on all cores, and returns the first error.
func (r *signing) each(do func(*member) error) error { return r.among(runtime.GOMAXPROCS(0), do) }

// among calls do for all hosts, with at most workers calls at a time, and returns the first error.
func (r *signing) among(workers int, do func(*member) error) error {
	var g errgroup.Group
	g.SetLimit(workers)
	for _, m := range r.Hosts {
		g.Go(func() error { return do(m) })
	}
	return g.Wait()
}

// holdToPlan refuses every change that the batch's saved plan does not have. The directory
// records that the plan has changed it, so that an interrupted run can be finished.
func (r *signing) holdToPlan() error {
	if r.Approved == nil {
		return nil
	}
	if err := r.Approved.Allow("", r.store.Changes); err != nil {
		return err
	}
	for _, m := range r.Hosts {
		if err := r.Approved.Allow(m.Host.ID, m.plan.Changes()); err != nil && m.Selected && len(m.plan.Obstacles) == 0 {
			return err
		}
	}
	if len(r.store.Changes) > 0 {
		r.store.State.Plan = r.Approved.Stamp(r.view.Generation)
	}
	return nil
}
