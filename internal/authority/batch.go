package authority

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/issuer"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/store"
)

// MaxHosts is the most that one batch may hold.
const MaxHosts = 20000

// A Batch is the surveys of a run's hosts.
type Batch struct {
	Settings
	Hosts []*Member `json:"hosts"`
	// Complete means that Hosts is the whole cluster. Only then can a CA or secret come about.
	Complete bool `json:"complete,omitempty"`
	// Claim holds the addresses of all members, if it is in doubt whether they are the directory's cluster.
	Claim []string `json:"claim,omitempty"`
	// ClaimOnly has the claim judged, and nothing else done.
	ClaimOnly bool `json:"claim_only,omitempty"`
}

// A Member is one surveyed host.
type Member struct {
	Host   layout.Host  `json:"host"`
	Report *host.Report `json:"report"`
	// Selected hosts are served. The others are only witnesses.
	Selected bool `json:"selected,omitempty"`
	Force    bool `json:"force,omitempty"`
}

// A member is a host of the batch, with what the CA host works out for it.
type member struct {
	*Member
	// bare is what the inventory asks for, and want that with what adoption kept.
	bare, want *layout.Want
	known      *store.Host
	plan       *plan.Plan
	// keyless are its certificates from another issuer whose key it has not shown.
	keyless []stranger
	answer  Answer
}

func members(b *Batch) (all []*member) {
	for _, m := range b.Hosts {
		all = append(all, &member{Member: m})
	}
	return all
}

// Signed is the CA host's answer to a Batch. It is safe to log.
type Signed struct {
	// Changes are those in the CA directory.
	Changes  []change.Change    `json:"changes,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
	View     *plan.View         `json:"view,omitempty"`
	Hosts    map[string]*Answer `json:"hosts,omitempty"`
	// NeedAll means that nothing was done, because the batch must be Complete.
	NeedAll bool `json:"need_all,omitempty"`
}

// An Answer is one host's part.
type Answer struct {
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	Restarts []string        `json:"restarts,omitempty"`
	// Tarball is absent in check mode, and when nothing changes.
	Tarball []byte `json:"tarball,omitempty"`
	// Again means that the host must be surveyed against the new view first.
	Again bool   `json:"again,omitempty"`
	Error string `json:"error,omitempty"`
}

var errNeedAll = errors.New("every host must be surveyed first")

type signing struct {
	*Batch
	Hosts []*member
	check, diff bool
	view        *plan.View
	// mu guards the store while hosts are served in parallel.
	mu     sync.Mutex
	store  *store.Store
	issuer *issuer.Issuer
}

// Sign brings the CA directory up to date and makes a tarball for each selected host
// that needs one. After an error, and in check mode, nothing has been written.
func Sign(b *Batch, check, diff bool, now time.Time) (*Signed, error) {
	if len(b.Hosts) > MaxHosts {
		return nil, fmt.Errorf("%d hosts are more than the %d of one batch; use serial or --limit", len(b.Hosts), MaxHosts)
	}
	if b.ClaimOnly {
		return &Signed{}, judgeClaim(b, now)
	}
	s, err := b.Open(check, now)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	run := &signing{Batch: b, Hosts: members(b), check: check, diff: diff, store: s}
	if err := run.do(); errors.Is(err, errNeedAll) {
		return &Signed{NeedAll: true}, nil
	} else if err != nil {
		return nil, SaveRequests(s, err)
	}
	signed := &Signed{Changes: s.Changes, Warnings: s.Warnings, View: run.view, Hosts: map[string]*Answer{}}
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
	if err := r.guardClaim(); err != nil {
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
	err = r.each(func(m *member) (err error) {
		if m.want, err = r.view.Want(m.Host, m.known.Kept); err == nil {
			m.plan = plan.Make(plan.Input{Want: m.want, Have: m.Report.Have, View: r.view, Now: r.store.Now, Force: m.Force, Diff: r.diff})
		}
		return err
	})
	if err != nil {
		return err
	}
	plans := map[string]*plan.Plan{}
	for _, m := range r.Hosts {
		plans[m.Host.ID] = m.plan
		// The plan compares with the generation that this run's own changes would make.
		if have := m.Report.Have; have.StoreID == r.view.ID && have.Generation > r.store.State.Generation && !m.Host.Overwrite && len(m.plan.Conflicts) == 0 {
			m.plan.Conflicts = []plan.Problem{{Reason: change.Content, Msg: "it has files from a later generation than the CA directory, so that must be an older copy"}}
		}
	}
	if err := Conflicts(r.store.Path, plans); err != nil {
		return err
	}
	if r.issuer, err = issuer.New(r.store, r.check, nil); err != nil {
		return err
	}
	if err := r.each(r.serve); err != nil {
		return err
	}
	r.remember(known)
	return r.store.Commit()
}

// refresh reads the view again, and what each host should have under it.
func (r *signing) refresh() (err error) {
	old := r.view
	if r.view, err = view(r.store, &r.Settings); err != nil {
		return err
	}
	r.view.ID = r.store.State.ID
	return r.each(func(m *member) (err error) {
		if m == nil || m.Report == nil || m.Report.Have == nil || m.Host.Layout != r.store.Layout.Name {
			return errors.New("a host's survey is missing, or is for another layout")
		}
		if err := m.Host.Check(); err != nil {
			return fmt.Errorf("host %s: %w", m.Host.ID, err)
		}
		if m.bare == nil || old == nil || !r.view.SameWants(old) {
			m.bare, err = r.view.Want(m.Host, nil)
		}
		return err
	})
}

func (r *signing) each(do func(*member) error) error {
	var g errgroup.Group
	workers := runtime.GOMAXPROCS(0)
	for w := range workers {
		g.Go(func() error {
			for i := w; i < len(r.Hosts); i += workers {
				if err := do(r.Hosts[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}
