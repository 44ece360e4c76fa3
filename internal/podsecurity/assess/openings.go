package assess

import (
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// hasGrants says whether anyone's probe is admitted today.
func (n *namespace) hasGrants() bool {
	return slices.ContainsFunc(n.grantees, func(g grantee) bool {
		return slices.ContainsFunc(g.probes, func(p *probe) bool { return p.trial.today })
	})
}

// consents says whether a namespace may be open without a blocker.
func (n *namespace) consents(plan *Namespace) bool {
	if plan.Exempt || plan.Level == api.LevelPrivileged && plan.Meta.Annotations[ExemptAnnotation] == "true" {
		return true
	}
	return plan.System && !plan.Protected() && slices.ContainsFunc(n.grantees, func(g grantee) bool {
		return (g.Kind == "" || g.Kind == rbacv1.ServiceAccountKind) && g.probes[0].trial.admitted
	})
}

// admittedBefore prefers the server's own verdict from before step b.
func (a *Assessor) admittedBefore(n *namespace, g grantee, p *probe) bool {
	for _, was := range a.earlier(n).grantees {
		if i := slices.IndexFunc(was.probes, func(other *probe) bool { return other.name == p.name }); was.Kind == g.Kind && was.Name == g.Name && i >= 0 {
			return was.probes[i].trial.today
		}
	}
	return p.trial.today
}

// examineProbes finds what a namespace lets in that it did not, and the grants that it loses.
func (a *Assessor) examineProbes(n *namespace, plan *Namespace) {
	var opening []*probe
	for _, g := range n.grantees {
		for _, p := range g.probes {
			t := p.trial
			if t.unasked != "" {
				plan.Unasked["probes"] = t.unasked
			}
			if a.admittedAfter(plan, t) && !p.granted && !a.admittedBefore(n, g, p) {
				opening = append(opening, p)
			}
		}
		if !a.Settled {
			a.examineGrant(n, plan, g)
		}
	}
	plan.Opens = kindsOf(opening, func(*probe) bool { return true })
	if len(n.grantees) == 0 || n.consents(plan) {
		return
	}
	if len(opening) > 0 {
		b := Blocker{
			Namespace: plan.Meta.Name, Kind: Opened, Cause: fmt.Sprintf("%s/%s/%s", Opened, plan.Level, strings.Join(plan.Opens, "+")),
			Because: fmt.Sprintf("%s admits %s, which are refused today", plan.Level, inWords(plan.Opens)),
			ByLabel: slices.ContainsFunc(opening, func(p *probe) bool { return p.trial.admitted }),
		}
		if b.Text = b.Because + " (" + plan.Why + ")"; plan.Unguarded {
			b.Cause, b.Because = Opened+"/exempt-in-admission-file", "the admission file exempts the namespace, so every pod is admitted"
			b.Text = b.Because
		}
		plan.Blockers = append(plan.Blockers, b)
	}
	if plan.Protected() {
		a.examineExemptions(n.grantees[0], plan)
	}
}

// examineGrant finds what PSP lets someone do that the level does not, whether or not a pod does it now.
func (a *Assessor) examineGrant(n *namespace, plan *Namespace, g grantee) {
	lostBy := func(g grantee) []string {
		return kindsOf(g.probes, func(p *probe) bool { return p.trial.today && !a.willAdmit(plan, p.trial, p.trial.after) })
	}
	lost := lostBy(g)
	if len(lost) == 0 || g.Kind != "" && slices.Equal(lost, lostBy(n.grantees[0])) {
		return
	}
	b := Blocker{
		Namespace: plan.Meta.Name, Kind: Refused, ByLabel: true, Cause: fmt.Sprintf("%s/%s/%s", Refused, plan.Level, strings.Join(lost, "+")),
		Because: fmt.Sprintf("%s refuses %s, which PSP grants today", plan.Level, inWords(lost)),
	}
	whom, needed := "every account", api.LevelBaseline
	if g.Kind != "" {
		b.Workload, whom = g.Kind+"/"+g.Name, "it"
	}
	for _, p := range g.probes {
		if p.trial.today {
			needed = loosest(needed, p.trial.after)
		}
	}
	remedy := plan.wayToAdmit(needed)
	if needed == api.LevelBaseline {
		remedy = fmt.Sprintf("label the namespace yourself (%s)", plan.labelCommand(needed))
	}
	b.Text = fmt.Sprintf("PSP grants %s %s, and %s would refuse them. To keep that, %s", whom, inWords(lost), plan.Level, remedy)
	plan.Blockers = append(plan.Blockers, b)
}

// examineExemptions finds the ways past the level that only PSP closes.
func (a *Assessor) examineExemptions(anyone grantee, plan *Namespace) {
	open := func(kind, name string, more []*psp.Policy) {
		if slices.ContainsFunc(anyone.probes, func(p *probe) bool { return !p.granted && !p.trial.admitted && psp.Admit(more, p.pod) == nil }) {
			because := fmt.Sprintf("the admission file exempts the %s %s, whose pods only PSP holds back", strings.ReplaceAll(kind, "-", " "), name)
			plan.Blockers = append(plan.Blockers, Blocker{Namespace: plan.Meta.Name, Kind: Opened, Cause: Opened + "/" + kind + "/" + name, Because: because, Text: because})
			plan.Opens = include(plan.Opens, privileged)
		}
	}
	for _, class := range a.Exemptions.RuntimeClasses {
		open("runtime-class", class, nil)
	}
	for _, user := range a.Exemptions.Users {
		open("user", user, a.grants.ForUser(plan.Meta.Name, user))
	}
}
