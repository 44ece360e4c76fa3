// Package plan compares what a host should have with what it has. Make is a pure
// function, so check mode, the audit, the CA host and the installer all reach the same
// decision from the same facts. The package does no I/O and never sees a secret.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/words"
)

// Input is all that a plan depends on.
type Input struct {
	Want *layout.Want
	Have *Have
	View *View
	Now  time.Time
	// Force reissues every leaf.
	Force bool
	// Ageless reissues no leaf for its age before it has expired, so that a date hides no other fault.
	Ageless bool
	// Diff fills in each change's Before and After.
	Diff bool
}

// A Plan is what it takes to make one host right.
type Plan struct {
	Steps []*Step
	// Conflicts are CAs and secrets on the host that the CA directory must not overwrite.
	// One of them, on any host, stops a run.
	Conflicts []Problem
	// Obstacles are what keeps this host from being changed.
	Obstacles []Problem
	Warnings  []string
	// Unkept are the secrets of which the CA directory does not have the one that counts. Each is a warning too.
	Unkept []Problem
	// Held are the items that differ, and that only the distribution's own commands may change.
	Held []*layout.Item
}

// A Problem is something that a plan cannot repair.
type Problem struct {
	// Item is nil if it concerns the host as a whole.
	Item   *layout.Item
	Reason change.Reason
	*problem.Problem
}

// A Step makes one item right.
type Step struct {
	Item *layout.Item
	// Write is set if the file at Item.Path gets new content, and Issue if that holds a new certificate.
	Write bool
	Issue *Verdict
	// Server is what a kubeconfig ends up with.
	Server string
	// Reloads is set if services that run may be left to take the new pair by themselves.
	Reloads bool
	// NewKey is the type of the key that the host must make, if any.
	NewKey pki.KeyType
	// PlainKey is set if the key that it has is written again, as plain PEM.
	PlainKey bool
	// Access and KeyAccess are what Item.Path and Item.KeyPath end up with.
	Access, KeyAccess Access
	Changes           []change.Change
}

// Sealed reports whether the step needs a secret from the CA host.
func (s *Step) Sealed() bool {
	return s.Write && (s.Item.Kind == layout.CAKey || s.Item.Kind == layout.Shared)
}

// AccessOf returns what one of the item's files ends up with.
func (s *Step) AccessOf(path string) Access {
	if path == s.Item.KeyPath {
		return s.KeyAccess
	}
	return s.Access
}

type planner struct {
	Input
	Plan
	// newCA and heldCA name the CAs whose signer changes on this host, and those that may not change.
	newCA, heldCA map[string]bool
	// leafWarnings has the files for which each warning holds, so that it is given once.
	leafWarnings words.Tally
}

// Make returns the plan.
func Make(in Input) *Plan {
	p := &planner{Input: in, newCA: map[string]bool{}, heldCA: map[string]bool{}}
	if in.View.Behind(in.Have) && !in.Want.Host.Overwrite {
		p.conflict(nil, change.Content, problem.New(problem.Ahead, "", "it has files from a generation %d that the CA directory has never had, so that must be an older copy", in.Have.Generation))
	}
	for it := range in.Want.All() {
		if p.manages(it) {
			p.item(it)
		}
		if it.Kind == layout.CAKey && in.Want.Host.RemoveDroppedKeys {
			p.removeDroppedKeys(it)
		}
	}
	for _, row := range p.leafWarnings {
		if files := row.Hosts; len(files) == 1 {
			p.warn("%s %s", files[0], row.What)
		} else {
			p.warn("%s (like %d more of this host's certificates) %s", files[0], len(files)-1, row.What)
		}
	}
	if slices.ContainsFunc(in.Want.Items, func(it layout.Item) bool { return in.View.leavesOut(&it) }) {
		p.warn("the adopted cluster had none of the CAs and secrets %q, so the files that depend on them are left alone; "+
			"set pki_external_etcd: true if etcd is not certwright's to serve, or pki_drop_adopted: true for one run to have them made", in.View.LeftOut)
	}
	for _, entry := range slices.Sorted(maps.Keys(in.Have.LeftOver)) {
		p.warn("%s: left over from the entry %s of pki_certificates. Nothing renews or rotates these files, and their certificate is not revoked; "+
			"delete them once nothing uses them", strings.Join(in.Have.LeftOver[entry], ", "), entry)
	}
	p.installer()
	return &p.Plan
}

func (p *planner) manages(it *layout.Item) bool {
	switch {
	case it.Presence == layout.Observed, it.Presence == layout.Seed && p.Have.Started:
		return false
	case it.Kind == layout.CRL && (p.View.CAs[it.CA] == nil || p.View.CAs[it.CA].CRLSum == ""):
		return false
	case it.Presence == layout.IfPresent && p.Have.Files[it.Path] == nil:
		return false
	case p.mute(it) && it.Kind != layout.Trust && (it.Kind != layout.Kubeconfig || p.Have.Files[it.Path].Cert() == nil):
		return false
	case it.Kind == layout.Shared && !p.View.Encrypt && p.Want.Layout.Secret(it.Secret).OnRequest:
		return false
	}
	return it.Bootstrap || !slices.ContainsFunc(it.CAs(), func(name string) bool { return p.heldCA[name] })
}

// mute reports whether the item must wait for the successor of a CA whose key is lost.
func (p *planner) mute(it *layout.Item) bool {
	ca := p.View.CAs[it.CA]
	return ca != nil && ca.Keyless && len(ca.Also) > 0
}

func (p *planner) item(it *layout.Item) {
	for _, path := range []string{it.Path, it.KeyPath} {
		if f := p.Have.Files[path]; f != nil && f.Denied != "" && it.Kind != layout.Link {
			wayOut := "move it out of the way"
			if f.Fault == problem.NoRights {
				wayOut = "connect as a user who may (ansible_become: true), or " + wayOut
			}
			p.obstacle(it, change.Unreadable, problem.New(cmp.Or(f.Fault, problem.Unreadable), path, "cannot read %s: %s", path, f.Denied).Fix("%s", wayOut))
			return
		}
	}
	s := &Step{Item: it}
	switch it.Kind {
	case layout.Trust:
		p.trust(s)
	case layout.CAKey, layout.Shared:
		p.secret(s)
	case layout.Leaf:
		p.leaf(s)
		s.Reloads = s.Write && p.View.LastsTillReload(it, p.Have, p.Now)
	case layout.Kubeconfig:
		p.kubeconfig(s)
	case layout.BareKey:
		p.bareKey(s)
	case layout.Link:
		p.link(s)
	case layout.Text:
		p.text(s)
	case layout.CRL:
		p.crl(s)
	case layout.Copy:
		p.copy(s)
	}
	p.plain(s)
	if s.Write && it.Bootstrap && p.Have.Started && p.Have.Files[it.Path] != nil {
		p.hold(s)
	}
	if it.Kind != layout.Link {
		s.Access = p.access(s, it.Path, it.Access, s.Write)
	}
	if it.KeyPath != "" {
		s.KeyAccess = p.access(s, it.KeyPath, it.KeyAccess, s.NewKey != "" || s.PlainKey)
	}
	if len(s.Changes) > 0 {
		p.explain(s)
		p.Steps = append(p.Steps, s)
	}
}

// hold leaves a bootstrap file, and all that depends on it, to the server that has started.
func (p *planner) hold(s *Step) {
	s.Write, s.Changes = false, nil
	p.heldCA[s.Item.CA], p.Held = true, append(p.Held, s.Item)
	p.warn("%s differs from the CA directory's and is left as it is: this %s server has started, and would refuse to start again after a change in place; "+
		"the rotate_ca and rotate_secrets playbooks use its own commands", s.Item.Path, p.Want.Layout.Program)
}

// write has the step give Item.Path new content.
func (p *planner) write(s *Step, reason change.Reason, describe func() (before, after string)) {
	s.Write = true
	c := p.change(s.Item.Path, reason)
	if p.Diff {
		c.Before, c.After = describe()
	}
	s.Changes = append(s.Changes, c)
}

func (p *planner) change(path string, reason change.Reason) change.Change {
	if p.Have.Files[path] == nil {
		return change.Change{Path: path, Action: change.Create, Reason: reason}
	}
	return change.Change{Path: path, Action: change.Replace, Reason: reason}
}

func (p *planner) conflict(it *layout.Item, reason change.Reason, why *problem.Problem) {
	p.Conflicts = append(p.Conflicts, Problem{it, reason, why})
}

func (p *planner) obstacle(it *layout.Item, reason change.Reason, why *problem.Problem) {
	if !slices.ContainsFunc(p.Obstacles, func(o Problem) bool { return o.Message == why.Message }) {
		p.Obstacles = append(p.Obstacles, Problem{it, reason, why})
	}
}

func (p *planner) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// Changes lists the changes of all steps.
func (p *Plan) Changes() []change.Change {
	var all []change.Change
	for _, s := range p.Steps {
		all = append(all, s.Changes...)
	}
	return all
}

// Obstacle returns the obstacles as one error, or nil.
func (p *Plan) Obstacle() error {
	var all []error
	for _, o := range p.Obstacles[:min(len(p.Obstacles), 5)] {
		all = append(all, o.Problem)
	}
	return errors.Join(all...)
}
