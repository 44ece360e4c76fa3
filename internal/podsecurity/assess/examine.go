package assess

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// compares says whether there is a "before" to hold the plan against.
func (a *Assessor) compares() bool { return !a.Settled || a.Compare }

// examine finds how a workload's pods would be treated differently. Trapped names the
// policies that step a lets allow a seccomp profile.
func (a *Assessor) examine(n *namespace, plan *Namespace, w *workload, trapped []string) {
	block := func(b Blocker, format string, args ...any) {
		b.Namespace, b.Workload, b.Text = plan.Meta.Name, w.name, fmt.Sprintf(format, args...)
		plan.Blockers = append(plan.Blockers, b)
	}
	var stops, starts, startsByLabel bool
	var filled, limits, imposed []string
	asked := w.any(func(t *trial) bool { return t.asked })
	for _, t := range w.trials {
		if t.unasked != "" {
			plan.Unasked[w.name] = t.unasked
		}
		// A template's pods stand in for the server where that could not be asked.
		if t.offspring && asked {
			continue
		}
		tomorrow := a.admittedAfter(plan, t)
		// mid is the trial between steps a and b.
		mid := t
		if t.freed != nil {
			mid = cmp.Or(t.freed(trapped), t)
		}
		between := t.today
		if !a.Settled && (plan.Relabel || mid != t) {
			between = mid.admitted && a.willAdmit(plan, mid, mid.during)
		}
		switch {
		case t.today:
			stops = stops || !tomorrow || !between
			if filled = include(filled, t.filled...); mid != t {
				imposed = include(imposed, slices.Concat(psp.Lost(mid.settings, t.settings), psp.Lost(t.settings, mid.settings))...)
			}
			// A run that follows step a finds it refused.
			starts = starts || tomorrow && !between
		case !t.admitted && mid.today && between && tomorrow:
			// It starts with step a, which is what allowing the profile is for.
			*t = *mid
		case tomorrow && !w.past:
			starts, startsByLabel = true, startsByLabel || t.admitted && between
		}
		if between && tomorrow {
			filled, limits = include(filled, mid.filled...), include(limits, mid.limits...)
		}
	}

	level := w.level()
	remedy := func() string {
		fixes := w.fixes(loosest(plan.Level, stricter(level)))
		if len(fixes) == 0 {
			fixes = []string{"see what a webhook adds to it"}
		}
		return fmt.Sprintf("%s, or change the template: %s", plan.wayToAdmit(level), strings.Join(fixes, "; "))
	}
	plan.Violated = plan.Violated || Looser(level, plan.Level)
	switch {
	case stops && (a.compares() || plan.Relabel):
		block(Blocker{Kind: Refused, ByLabel: true}, "it is admitted today, but %s would refuse its new pods: %s", plan.Level, remedy())
	case w.any(func(t *trial) bool { return !t.offspring && !a.willAdmit(plan, t, t.after) }):
		plan.Notes = append(plan.Notes, fmt.Sprintf("the pods of %s are refused, and stay so: %s", w.name, remedy()))
	case plan.Loosened() && Looser(level, plan.PolicyLevel):
		plan.Gaps[w.name] = w.fixes(plan.PolicyLevel)
	}
	if w.runs() && len(w.policies()) == 0 {
		plan.Stranded = append(plan.Stranded, w.name)
	}
	if !a.compares() {
		return
	}
	if starts && !n.consents(plan) {
		block(Blocker{Kind: Opened, Cause: Opened + "/refused-workloads", Because: "workloads whose pods are refused today would start", ByLabel: startsByLabel},
			"its pods are refused while PSP is in force, and would then be admitted")
	}
	policies := strings.Join(psp.Names(w.policies()), ", ")
	if len(imposed) > 0 {
		block(Blocker{Kind: Mutated, BySeccomp: true}, "step a lets another PSP allow its seccomp profile, which then admits it first and changes: %s", strings.Join(imposed, "; "))
	} else if len(filled) > 0 {
		block(Blocker{Kind: Mutated}, "PSP %s fills in what its pods lack, and Pod Security Admission will not. Set %s", policies, strings.Join(filled, "; "))
	}
	if len(limits) > 0 {
		block(Blocker{Kind: NoEquivalent}, "PSP %s holds it to %s, which no level checks", policies, strings.Join(limits, ", "))
	}
}

// wayToAdmit does not offer exempt_namespaces where a label is in the way, which that never lowers.
func (n *Namespace) wayToAdmit(needed api.Level) string {
	if n.Label == "" || n.Label == api.LevelPrivileged {
		return fmt.Sprintf("put %s in exempt_namespaces", n.Meta.Name)
	}
	lower := fmt.Sprintf("lower the label yourself (%s)", n.labelCommand(needed))
	if needed == api.LevelPrivileged && !n.Exempt {
		return lower + " and put the namespace in exempt_namespaces"
	}
	return lower
}

func stricter(level api.Level) api.Level {
	if level == api.LevelPrivileged {
		return api.LevelBaseline
	}
	return api.LevelRestricted
}

// listLimits names the limits that the namespace loses, whether or not a workload leans on them.
func (n *Namespace) listLimits() {
	for _, p := range n.Policies {
		var fields []string
		for _, limit := range p.Limits() {
			fields = append(fields, limit.Field)
		}
		if len(fields) > 0 {
			text := fmt.Sprintf("PSP %s limits %s, which no level checks", p.Name, strings.Join(fields, ", "))
			n.Blockers = append(n.Blockers, Blocker{Namespace: n.Meta.Name, Kind: NoEquivalent, Text: text})
		}
	}
}
