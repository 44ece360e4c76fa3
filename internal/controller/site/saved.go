package site

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/textfile"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

const (
	planFormat  = 1
	maxPlanSize = 256 << 20
)

var planOpening = lazy.Regexp(`^\{\s*"certwright_plan":`)

// A Saved is a plan as its file has it. It holds no secret, and nothing is ever made from it:
// a run works its changes out again, and goes on only if they are these.
type Saved struct {
	Format int       `json:"certwright_plan"`
	Time   time.Time `json:"time"`
	CAHost string    `json:"ca_host"`
	CADir  string    `json:"ca_dir"`
	// CAs describes each CA as it is after the changes.
	CAs map[string]string `json:"cas"`
	// Tokens names the variables whose values become the join tokens, if the plan writes those. The other tokens are random.
	Tokens []string `json:"tokens,omitempty"`
	change.Approved
	// LeftOut are the members that were not planned for, and which the plan leaves alone.
	LeftOut []string `json:"left_out,omitempty"`
}

// planFiles returns the files to which a plan is to be saved, and from which one is to be applied.
func (r *Run) planFiles() (out, in string, err error) {
	v := r.Cluster.Vars()
	out, in = config.ReadText(v, disk.ExpandHome, "pki_plan_out"), config.ReadText(v, disk.ExpandHome, "pki_plan")
	return out, in, v.Err
}

// preview works out in check mode what would change on the named hosts. It needs a Look first, and leaves r as it is.
func (r *Run) preview(ctx context.Context, names []string) (*Saved, *Plan, error) {
	job, ca := *r.Job, *r.CA
	job.Check, job.Diff, job.Selected = true, true, names
	trial, err := newRun(&job, r.Cluster)
	if err != nil {
		return nil, nil, err
	}
	trial.Settings, trial.CA = r.Settings, &ca
	trial.Warn(r.Result.Warnings...)
	p, err := trial.Plan(ctx, trial.Targets, false)
	if err == nil {
		_, err = p.Apply(ctx)
	}
	if trial.Fail(p.Failures); cmp.Or(err, ctx.Err()) != nil {
		return nil, p, cmp.Or(err, ctx.Err())
	}
	s := &Saved{
		Format: planFormat, Time: ca.Now.UTC().Truncate(time.Second), CAHost: r.Cluster.CAHost, CADir: ca.Path, CAs: map[string]string{},
		Approved: change.Approved{ID: rand.Text(), Changes: timeless(trial.Result.Changes), Hosts: map[string][]change.Change{}},
	}
	for name, authority := range ca.View.CAs {
		s.CAs[name] = describeCA(authority, r.CA.View.CAs[name], p)
	}
	if !slices.Equal(r.CA.View.Secrets[layout.Passwd].Parts, ca.View.Secrets[layout.Passwd].Parts) {
		if r.Settings.Secrets.Passwords.Server != "" {
			s.Tokens = append(s.Tokens, "pki_token")
		}
		if r.Settings.Secrets.Passwords.Node != "" {
			s.Tokens = append(s.Tokens, "pki_agent_token")
		}
	}
	for _, name := range r.Cluster.Members {
		if h := trial.Result.Hosts[name]; h == nil || p.Failures[name] != nil {
			s.LeftOut = append(s.LeftOut, name)
		} else if len(h.Changes) > 0 {
			s.Hosts[name] = timeless(h.Changes)
		}
	}
	return s, p, nil
}

// timeless drops the diffs, which hold dates. That of a revocation stays, since it says which certificates are meant.
func timeless(changes []change.Change) []change.Change {
	changes = append([]change.Change{}, changes...)
	for i := range changes {
		if c := &changes[i]; c.Reason != change.Revoked || c.Outcome != (change.Outcome{}) {
			c.Before, c.After = "", ""
		}
	}
	return changes
}

// describeCA names a CA by its key or, if that exists only in this preview, by the kind of key.
func describeCA(ca, before *plan.Authority, p *Plan) string {
	cert, exists := ca.Signer(), before != nil && before.Chain.HasKey(ca.Signer())
	for _, s := range p.Surveys {
		for _, f := range s.Report.Have.Files {
			exists = exists || f != nil && f.Certs.HasKey(cert)
		}
	}
	text := fmt.Sprintf("a new %s key", pki.TypeOf(cert.PublicKey))
	switch {
	case exists:
		text = fmt.Sprintf("%q with the key %.16s", cert.Subject, pki.KeyID(cert.PublicKey))
	case strings.HasPrefix(ca.KeyAt, "ssh-agent:"):
		text = "a new CA with the key" // A preview does not ask the agent for its type.
	case ca.KeyAt != "" && p.Settings.CA.UseExistingKey:
		text += ", or the one that exists,"
	case ca.KeyAt == "" && p.Settings.Passphrase != "":
		text += ", encrypted"
	}
	if ca.KeyAt != "" {
		text += " at " + ca.KeyAt
	}
	switch engine := p.Settings.CA.ParentSigner; {
	case len(ca.Chain) == 1:
	case engine != "" && ca.Chain[1].Subject.CommonName == engine:
		// For Vault's PKI engine a preview has a stand-in of that name, whose key is new each time.
		text += ", under " + engine
	default:
		text += ", under " + ca.Chain[1:2].String()
	}
	// A parent's end cuts the lifetime short, by more each day.
	if len(ca.Chain) == 1 || cert.NotAfter.Before(ca.Chain[1].NotAfter) {
		text += ", valid for " + pki.FormatDuration((cert.NotAfter.Sub(cert.NotBefore) - pki.Backdate).Round(time.Hour))
	}
	if len(ca.Also) > 0 {
		text += ", trusted with " + ca.Also.String()
	}
	return text
}

// savePlan writes what would change to a file. It makes the job one in check mode.
func (r *Run) savePlan(ctx context.Context, path string) (*Result, error) {
	if r.Check = true; r.Batched {
		return nil, errors.New("pki_plan_out saves one plan for all hosts, and serial runs them in batches; save the plan without serial")
	}
	if err := r.Look(ctx); err != nil {
		return nil, err
	}
	s, p, err := r.preview(ctx, r.Selected)
	if err != nil {
		return nil, fmt.Errorf("no plan is saved: %w", err)
	}
	data, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return nil, err
	}
	notice, err := replace.Save("the plan", planOpening(), path, append(data, '\n'), clock.Now(ctx))
	if err != nil {
		return p.Result, err
	}
	if notice != "" {
		p.Warn(notice)
	}
	if len(p.Failures) > 0 {
		p.Warn("the plan leaves out " + words.List(slices.Sorted(maps.Keys(p.Failures))))
	}
	how := "certwright apply --plan "
	if r.Playbook {
		how = "certwright.kube.site -e pki_plan="
	}
	p.Result.Next = []string{fmt.Sprintf("The plan is saved. To make these changes, run %s%s with the same inventory and variables", how, path)}
	return p.Result, nil
}

func readPlan(path string) (*Saved, error) {
	data, _, err := disk.Read(path, maxPlanSize)
	if err != nil {
		return nil, fmt.Errorf("cannot read the plan: %w", err)
	}
	var s Saved
	switch err := json.Unmarshal([]byte(textfile.Decode(data)), &s); {
	case s.Format > planFormat:
		return nil, fmt.Errorf("the plan %s is from a newer certwright; apply it with that one, or save a new plan", path)
	case err != nil:
		return nil, fmt.Errorf("the plan %s is damaged (%w); save a new plan", path, err)
	case s.Format != planFormat || s.ID == "":
		return nil, fmt.Errorf("%s is not a saved plan; certwright plan --out and pki_plan_out write one", path)
	}
	return &s, nil
}

// holdTo fails unless what would change is what the saved plan has left to do, and then has the CA
// host refuse anything else. It compares all of the plan's hosts, also under --limit and serial.
func (r *Run) holdTo(ctx context.Context, s *Saved, path string) error {
	if out := plan.Without(r.Targets, plan.Without(r.Targets, s.LeftOut)); len(out) > 0 {
		r.Warn(fmt.Sprintf("the plan was not made for %s, where nothing is looked at or changed", words.List(out)))
		for _, name := range out {
			delete(r.Result.Hosts, name)
		}
	}
	r.Targets = plan.Without(r.Targets, s.LeftOut)
	changing := slices.DeleteFunc(slices.Clone(r.Targets), func(name string) bool { return len(s.Hosts[name]) == 0 })
	// A preview would take the mixed files of an interrupted install for a difference. This finishes it.
	r.Survey(ctx, changing, nil)
	now, p, err := r.preview(ctx, plan.Without(r.Cluster.Members, s.LeftOut))
	if err != nil {
		return fmt.Errorf("the plan %s cannot be applied, so nothing is changed: %w", path, err)
	}
	if diff := s.differences(now, p); len(diff) > 0 {
		return fmt.Errorf("the changes are no longer those of the plan %s, so nothing is changed:\n%s\nSave a new plan, or give this run the inventory and the variables that the plan had", path, diff)
	}
	maps.DeleteFunc(p.Failures, func(name string, _ error) bool { return !slices.Contains(changing, name) })
	if len(p.Failures) > 0 {
		return fmt.Errorf("these hosts cannot take their part of the plan %s, so nothing is changed:\n%s\nMend that, or leave them out with --limit and apply the plan again later", path, Explain(p.Failures))
	}
	r.approved = &s.Approved
	return nil
}
