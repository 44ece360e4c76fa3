package site

import (
	"context"
	"errors"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Survey is one host's report, with the plan that follows from it and r.CA.
type Survey struct {
	Host   layout.Host
	Known  cadir.Host
	Want   *layout.Want
	Report *wire.Surveyed
	Plan   *plan.Plan
	// bare is remembered by Plan.bare.
	bare *layout.Want
}

// Survey asks the hosts what they have. Each request goes through adjust first, unless that is nil.
func (r *Run) Survey(ctx context.Context, names []string, adjust func(*wire.Survey)) (surveys map[string]*Survey, failures map[string]error) {
	return Gather(r, "survey", names, func(name string) (*Survey, error) { return r.survey(ctx, name, adjust) })
}

func (r *Run) survey(ctx context.Context, name string, adjust func(*wire.Survey)) (*Survey, error) {
	h, err := r.Cluster.Host(name)
	if err != nil {
		return nil, err
	}
	s := &Survey{Host: h}
	if known := r.CA.Hosts[name]; known != nil {
		s.Known = *known
	}
	s.Want = r.CA.View.Want(h, s.Known.Kept)
	request := &wire.Survey{Host: h, View: r.CA.View.For(s.Want), Known: s.Known, Now: r.CA.Now, Salt: r.Settings.RunKey.Salt()}
	if adjust != nil {
		adjust(request)
	}
	if s.Report, err = r.report(ctx, request); err != nil {
		return nil, err
	}
	// A host hears only of its own revoked certificates, for which it must make new keys.
	if request.View.Revoked = r.CA.View.Revoked.On(s.Want, s.Report.Have); request.Stage && !r.Check && len(request.View.Revoked) > 0 {
		if s.Report, err = r.report(ctx, request); err != nil {
			return nil, err
		}
	}
	if s.Host.Found = s.Report.Have.Discovered; !s.Host.Found.IsZero() {
		s.Want = r.CA.View.Want(s.Host, s.Known.Kept)
	}
	s.Plan = plan.Make(plan.Input{Want: s.Want, Have: s.Report.Have, View: r.CA.View, Now: r.CA.Now, Force: request.Force})
	return s, nil
}

func (r *Run) report(ctx context.Context, request *wire.Survey) (*wire.Surveyed, error) {
	report, err := Ask(ctx, r.Job, request.Host.ID, request)
	if err == nil && report.Have == nil {
		err = errors.New("its survey is empty")
	}
	return report, err
}
