package site

import (
	"context"
	"fmt"
	"maps"
	"reflect"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Plan is what a run has found on some hosts, and so what it is going to ask of the CA host.
// Making one changes no file of the cluster.
type Plan struct {
	*Run
	// Surveys hold each host's own plan, and Failures say why a selected host has none or was not served.
	Surveys  map[string]*Survey
	Failures map[string]error

	selected []string
	force    bool
	// batch is the message for the CA host, which is not called unless busy is set.
	batch wire.Batch
	busy  bool
	// silent are the hosts that did not answer. It is nil unless all members were asked.
	silent map[string]error
}

// Plan surveys the named hosts, with new keys for all leaves if force is set. Before a CA or a
// shared secret may come about, it hears all other members too. It needs a Look first.
func (r *Run) Plan(ctx context.Context, names []string, force bool) (p *Plan, err error) {
	p = &Plan{Run: r, Surveys: map[string]*Survey{}, selected: names, force: force, batch: wire.Batch{CASettings: r.Settings, Approved: r.approved}}
	if p.Failures, err = p.ask(ctx, names, true); err != nil || len(p.Surveys) == 0 {
		return p, err
	}
	var needAll bool
	if p.busy, needAll = p.assess(); !p.busy {
		return p, nil
	}
	return p, p.prepare(ctx, needAll)
}

// prepare completes the batch, and stops a run that must not reach the CA host.
func (p *Plan) prepare(ctx context.Context, needAll bool) error {
	if needAll {
		others, err := p.Served(plan.Without(p.Cluster.Members, p.selected))
		if err != nil {
			return err
		}
		if p.silent, err = p.ask(ctx, others, false); err != nil {
			return err
		}
		maps.Copy(p.silent, p.Failures)
		p.batch.Complete = len(p.silent) == 0 || p.Cluster.IgnoreUnreachable
		if err := p.obstacles(); err != nil {
			return err
		}
	}
	p.batch.Claim = p.claim(p.Surveys)
	return p.refuseAliases(ctx)
}

// ask surveys hosts and adds them to the batch: selected ones to be served, others as witnesses.
func (p *Plan) ask(ctx context.Context, names []string, selected bool) (map[string]error, error) {
	var exportTo []byte
	if p.batch.Adopt {
		var err error
		if exportTo, err = p.batch.RunKey.Public(); err != nil {
			return nil, err
		}
	}
	surveys, failures := p.Survey(ctx, names, func(req *wire.Survey) {
		req.Stage, req.Force, req.ExportTo, req.Foresee = selected, selected && p.force, exportTo, selected && p.Check
	})
	for _, name := range names {
		if s := surveys[name]; s != nil {
			p.Surveys[name] = s
			p.batch.Hosts = append(p.batch.Hosts, &wire.Member{Host: s.Host, Report: s.Report, Selected: selected, Force: selected && p.force})
		}
	}
	return failures, ctx.Err()
}

// assess says whether the CA host has anything to do, and whether it must hear from every host first.
func (p *Plan) assess() (busy, needAll bool) {
	needAll = p.CA.Outdated
	for name, s := range p.Surveys {
		cas, secrets := p.CA.View.Lacks(s.Want)
		needAll = needAll || len(cas)+len(secrets)+len(s.Report.Exports)+len(s.Plan.Conflicts) > 0
		busy = busy || len(s.Plan.Steps)+len(s.Plan.Obstacles) > 0 || p.CA.Hosts[name] == nil || p.hasNews(s)
	}
	return busy || needAll, needAll
}

// unknownSerials returns those of the host's certificates that the CA directory does not know it to have.
func (s *Survey) unknownSerials() []string {
	var serials []string
	for it := range s.Want.All() {
		if cert := s.Report.Have.Files[it.Path].Cert(); it.Cert != nil && cert != nil {
			serials = append(serials, cadir.ShortSerial(cert))
		}
	}
	return plan.Without(serials, s.Known.Serials)
}

// hasNews reports whether the CA directory's memory of the host is out of date.
func (p *Plan) hasNews(s *Survey) bool {
	if len(s.unknownSerials()) > 0 {
		return true
	}
	kept := s.Known.Kept
	return len(kept) > 0 && (p.batch.DropAdopted || !reflect.DeepEqual(kept, kept.Pruned(p.bare(s), p.batch.DropNames)))
}

// bare is what the inventory alone asks of a host.
func (p *Plan) bare(s *Survey) *layout.Want {
	if len(s.Known.Kept) == 0 {
		return s.Want
	}
	if s.bare == nil {
		s.bare = p.CA.View.Want(s.Host, nil)
	}
	return s.bare
}

// obstacles stops a first run before the CA is made, if a selected host could not take its files anyway.
func (p *Plan) obstacles() error {
	blocked := map[string]error{}
	for _, m := range p.batch.Hosts {
		if err := p.Surveys[m.Host.ID].Plan.Obstacle(); err != nil && m.Selected {
			blocked[m.Host.ID] = err
		}
	}
	// Adoption keeps the owners that it finds, which may remove the obstacle.
	if len(blocked) == 0 || len(p.CA.View.CAs) > 0 || p.batch.Adopt {
		return nil
	}
	return fmt.Errorf("nothing is made, because these hosts cannot take their files:\n%s", Explain(blocked))
}
