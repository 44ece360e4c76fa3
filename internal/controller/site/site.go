package site

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
)

// maxRounds bounds how often a host is surveyed in one Converge. One round is the rule;
// an adoption may need a second, and another run at the same time a third.
const maxRounds = 4

// Site makes every selected host's files right. It restarts nothing.
func Site(ctx context.Context, job *Job) (*Result, error) {
	r, err := Start(job)
	if err != nil {
		return nil, err
	}
	if len(r.Targets) == 0 {
		return r.Result, nil
	}
	if err := r.Look(ctx); err != nil {
		return nil, err
	}
	failures, err := r.Converge(ctx, r.Targets, false)
	r.Fail(failures)
	return r.Result, err
}

// Converge makes the named hosts' files right, with new keys for all leaves if force is
// set, and records the changes and facts in r.Result. It needs a Look first. A host that
// fails does not stop the others.
func (r *Run) Converge(ctx context.Context, names []string, force bool) (failures map[string]error, err error) {
	failures = map[string]error{}
	for round := 1; len(names) > 0; round++ {
		c := &convergence{Run: r, force: force, failures: failures}
		if names, err = c.round(ctx, names); err != nil {
			return failures, err
		}
		if len(names) > 0 && round == maxRounds {
			for _, name := range names {
				failures[name] = errors.New("its files keep changing under this run; wait for other runs to finish, and run again")
			}
			break
		}
		if len(names) > 0 {
			if err := r.Look(ctx); err != nil {
				return failures, err
			}
		}
	}
	return failures, ctx.Err()
}

// A convergence is one round: survey, sign, install.
type convergence struct {
	*Run
	force    bool
	failures map[string]error
	batch    wire.Batch
	surveys  map[string]*Survey
}

// round returns the hosts that need another.
func (c *convergence) round(ctx context.Context, names []string) ([]string, error) {
	c.batch, c.surveys = wire.Batch{CASettings: c.Cluster.Settings}, map[string]*Survey{}
	failures, err := c.ask(ctx, names, true)
	if maps.Copy(c.failures, failures); err != nil || len(c.surveys) == 0 {
		return nil, err
	}
	busy, needAll := c.assess()
	if !busy {
		for name, s := range c.surveys {
			c.note(name, s.Known.Kept.Report(c.bare(s)), s.Plan.Warnings)
		}
		return nil, nil
	}
	signed, err := c.sign(ctx, names, needAll)
	if err != nil {
		return nil, err
	}
	c.CA.View = signed.View
	c.Result.Changes = append(c.Result.Changes, signed.Changes...)
	c.Warn(signed.Warnings...)
	return c.deliver(ctx, signed), nil
}

// ask surveys hosts and adds them to the batch: selected ones to be served, others as witnesses.
func (c *convergence) ask(ctx context.Context, names []string, selected bool) (map[string]error, error) {
	var exportTo []byte
	if c.batch.Adopt {
		var err error
		if exportTo, err = c.batch.RunKey.Public(); err != nil {
			return nil, err
		}
	}
	surveys, failures := c.Survey(ctx, names, func(req *wire.Survey) {
		req.Stage, req.Force, req.ExportTo, req.Foresee = selected, selected && c.force, exportTo, selected && c.Check
	})
	for _, name := range names {
		if s := surveys[name]; s != nil {
			c.surveys[name] = s
			c.batch.Hosts = append(c.batch.Hosts, &wire.Member{Host: s.Host, Report: s.Report, Selected: selected, Force: selected && c.force})
		}
	}
	return failures, ctx.Err()
}

// assess says whether the CA host has anything to do, and whether it must hear from every host first.
func (c *convergence) assess() (busy, needAll bool) {
	needAll = c.CA.Outdated
	for name, s := range c.surveys {
		cas, secrets := c.CA.View.Lacks(s.Want)
		needAll = needAll || len(cas)+len(secrets)+len(s.Report.Exports)+len(s.Plan.Conflicts) > 0
		busy = busy || len(s.Plan.Steps)+len(s.Plan.Obstacles) > 0 || c.CA.Hosts[name] == nil || c.hasNews(s)
	}
	return busy || needAll, needAll
}

// unknownSerials returns those of the host's certificates that the CA directory does not know it to have.
func (s *Survey) unknownSerials() []string {
	var serials []string
	for i := range s.Want.Items {
		it := &s.Want.Items[i]
		if cert := s.Report.Have.Files[it.Path].Cert(); it.Cert != nil && cert != nil {
			serials = append(serials, cadir.ShortSerial(cert))
		}
	}
	return plan.Without(serials, s.Known.Serials)
}

// hasNews reports whether the CA directory's memory of the host is out of date.
func (c *convergence) hasNews(s *Survey) bool {
	if len(s.unknownSerials()) > 0 {
		return true
	}
	kept := s.Known.Kept
	return len(kept) > 0 && (c.batch.DropAdopted || !reflect.DeepEqual(kept, kept.Pruned(c.bare(s), c.batch.DropNames)))
}

// bare is what the inventory alone asks of a host.
func (c *convergence) bare(s *Survey) *layout.Want {
	if len(s.Known.Kept) == 0 {
		return s.Want
	}
	w, _ := c.CA.View.Want(s.Host, nil) // The survey has made the same call.
	return w
}

func (c *convergence) sign(ctx context.Context, names []string, needAll bool) (*wire.Signed, error) {
	var silent map[string]error
	for {
		if needAll {
			others, err := c.Served(plan.Without(c.Cluster.Members, names))
			if err != nil {
				return nil, err
			}
			if silent, err = c.ask(ctx, others, false); err != nil {
				return nil, err
			}
			maps.Copy(silent, c.failures)
			c.batch.Complete = len(silent) == 0 || c.Cluster.IgnoreUnreachable
			if err := c.obstacles(); err != nil {
				return nil, err
			}
		}
		if err := c.refuseAliases(ctx); err != nil {
			return nil, err
		}
		c.batch.Claim = c.claim(c.surveys)
		signed, err := AskCA(ctx, c.Run, &c.batch)
		switch {
		case err != nil:
			return nil, err
		case !signed.NeedAll && !signed.View.Valid():
			return nil, fmt.Errorf("CA host %s: its answer is damaged", c.Cluster.CAHost)
		case !signed.NeedAll:
			return signed, nil
		case needAll:
			return nil, fmt.Errorf("no CA or shared secret is made, adopted or changed while a host cannot be asked whether it already has one:\n%s"+
				"Reach it, take it out of the inventory, or set pki_ignore_unreachable: true if it is known to have none", Explain(silent))
		}
		needAll = true
	}
}

// obstacles stops a first run before the CA is made, if a selected host could not take its files anyway.
func (c *convergence) obstacles() error {
	blocked := map[string]error{}
	for _, m := range c.batch.Hosts {
		if err := c.surveys[m.Host.ID].Plan.Obstacle(); err != nil && m.Selected {
			blocked[m.Host.ID] = err
		}
	}
	// Adoption keeps the owners that it finds, which may remove the obstacle.
	if len(blocked) == 0 || len(c.CA.View.CAs) > 0 || c.batch.Adopt {
		return nil
	}
	return fmt.Errorf("nothing is made, because these hosts cannot take their files:\n%s", strings.TrimSuffix(Explain(blocked), "\n"))
}

// note sets what is known of a host before any install.
func (c *convergence) note(name string, warnings ...[]string) *HostResult {
	result, s := c.HostResult(name), c.surveys[name]
	result.Warn(slices.Concat(append(warnings, s.Report.Warnings)...)...)
	result.SetPending(s.Report.Have.Pending)
	if below := s.Want.Layout.ReissuesBelow; s.Host.ValidFor != 0 && s.Host.ValidFor <= below {
		c.Warn(fmt.Sprintf("%s replaces every certificate with %s or less left when it starts; raise pki_valid_for", s.Want.Layout.Program, pki.FormatDuration(below)))
	}
	if s.Host.ConfigGuessed && s.Host.Is(layout.ControlPlane) {
		result.Warn(fmt.Sprintf("pki_root was moved, so the control plane's files are in %s and not in %s; set pki_config_root to the folder that Kubernetes reads",
			s.Host.Config, s.Want.Layout.Config))
	}
	if ca := c.CA.View.CAs[c.Cluster.Layout.Discovery]; ca != nil {
		result.Facts["pki_discovery_hash"] = "sha256:" + pki.KeyID(ca.Signer().PublicKey)
	}
	return result
}

// deliver installs the tarballs, and returns the hosts that need another round.
func (c *convergence) deliver(ctx context.Context, signed *wire.Signed) (again []string) {
	var receivers []string
	for _, m := range c.batch.Hosts {
		name := m.Host.ID
		answer := signed.Hosts[name]
		if answer == nil {
			continue
		}
		switch result := c.note(name, answer.Warnings); {
		case answer.Error != "":
			c.failures[name] = errors.New(answer.Error)
		case answer.Again:
			again = append(again, name)
		case answer.Tarball != nil:
			receivers = append(receivers, name)
		default:
			result.Record(answer.Changes)
			result.SetPending(addNew(slices.Clone(m.Report.Have.Pending), answer.Restarts))
		}
	}
	failures := c.Each("install", receivers, func(name string) error {
		delivery := &wire.Install{Host: c.surveys[name].Host, Salt: c.batch.RunKey.Salt(), Tarball: signed.Hosts[name].Tarball}
		got, err := Ask(ctx, c.Job, name, delivery)
		if err == nil {
			c.HostResult(name).Record(signed.Hosts[name].Changes)
			c.HostResult(name).SetPending(got.Pending)
			c.HostResult(name).Reloaded = addNew(c.HostResult(name).Reloaded, got.Reloaded)
		}
		return err
	})
	for name, err := range failures {
		if problem.Is(err, problem.Stale) {
			again = append(again, name)
		} else {
			c.failures[name] = err
		}
	}
	return again
}
