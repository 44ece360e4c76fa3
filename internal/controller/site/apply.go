package site

import (
	"context"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
)

// Apply has the plan signed and installed, and records the changes and facts in the run's Result.
// In check mode it records what would change. It returns the hosts that need a new plan.
func (p *Plan) Apply(ctx context.Context) (again []string, err error) {
	if !p.busy {
		for name, s := range p.Surveys {
			p.note(name, s.Known.Kept.Report(p.bare(s)), s.Plan.Warnings)
		}
		return nil, nil
	}
	signed, err := p.sign(ctx)
	if err != nil {
		return nil, err
	}
	withdraw(p.Run, p.CA.Left, signed.Left)
	p.CA.View = signed.View
	p.Result.Changes = append(p.Result.Changes, signed.Changes...)
	p.Warn(signed.Warnings...)
	return p.deliver(ctx, signed), nil
}

func (p *Plan) sign(ctx context.Context) (*wire.Signed, error) {
	// The CA host compares a saved plan by what diff mode adds.
	job := *p.Job
	job.Diff = job.Diff || p.approved != nil
	signed, err := AskCA(ctx, &Run{Job: &job, Cluster: p.Cluster, Settings: p.Settings}, &p.batch)
	switch {
	case err != nil:
		return nil, err
	case !signed.NeedAll && !signed.View.Valid():
		return nil, fmt.Errorf("CA host %s: its answer is damaged", p.Cluster.CAHost)
	case !signed.NeedAll:
		return signed, nil
	case p.silent != nil:
		return nil, fmt.Errorf("no CA or shared secret is made, adopted or changed while a host cannot be asked whether it already has one:\n%s\n"+
			"Reach it, take it out of the inventory, or set pki_ignore_unreachable: true if it is known to have none", Explain(p.silent))
	}
	if err := p.prepare(ctx, true); err != nil {
		return nil, err
	}
	return p.sign(ctx)
}

// note sets what is known of a host before any install.
func (p *Plan) note(name string, warnings ...[]string) *HostResult {
	result, s := p.HostResult(name), p.Surveys[name]
	result.Warn(slices.Concat(append(warnings, s.Report.Warnings)...)...)
	result.SetPending(s.Report.Have.Pending)
	if below := s.Want.Layout.ReissuesBelow; s.Host.ValidFor != 0 && s.Host.ValidFor <= below {
		p.Warn(fmt.Sprintf("%s replaces every certificate with %s or less left when it starts; raise pki_valid_for", s.Want.Layout.Program, pki.FormatDuration(below)))
	}
	if s.Host.ConfigGuessed && s.Host.Is(layout.ControlPlane) {
		result.Warn(fmt.Sprintf("pki_root was moved, so the control plane's files are in %s and not in %s; set pki_config_root to the folder that Kubernetes reads",
			s.Host.Config, s.Want.Layout.Config))
	}
	if ca := p.CA.View.CAs[p.Cluster.Layout.Discovery]; ca != nil {
		result.Facts["pki_discovery_hash"] = "sha256:" + pki.KeyID(ca.Signer().PublicKey)
	}
	return result
}

// deliver installs the tarballs, and returns the hosts that need another round.
func (p *Plan) deliver(ctx context.Context, signed *wire.Signed) (again []string) {
	var receivers []string
	for _, m := range p.batch.Hosts {
		name := m.Host.ID
		answer := signed.Hosts[name]
		if answer == nil {
			continue
		}
		switch result := p.note(name, answer.Warnings); {
		case answer.Problem != nil:
			p.Failures[name] = answer.Problem
		case answer.Again:
			again = append(again, name)
		case answer.Tarball != nil:
			receivers = append(receivers, name)
		default:
			result.Record(answer.Changes)
			result.SetPending(plan.Union(slices.Clone(m.Report.Have.Pending), answer.Restarts...))
		}
	}
	failures := p.Each("install", receivers, func(name string) error {
		delivery := &wire.Install{Host: p.Surveys[name].Host, Salt: p.batch.RunKey.Salt(), Tarball: signed.Hosts[name].Tarball}
		got, err := Ask(ctx, p.Job, name, delivery)
		if result := p.HostResult(name); err == nil {
			result.Record(signed.Hosts[name].Changes)
			result.SetPending(got.Pending)
			result.Reloaded = plan.Union(result.Reloaded, got.Reloaded...)
		}
		return err
	})
	for name, err := range failures {
		if problem.Is(err, problem.Stale) {
			again = append(again, name)
		} else {
			p.Failures[name] = err
		}
	}
	return again
}
