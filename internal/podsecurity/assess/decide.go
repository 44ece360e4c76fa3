package assess

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// ExemptAnnotation marks a namespace that was opened at the user's word, so that a
// later run which does not repeat the word does not close it again.
const ExemptAnnotation = "certwright.kube/pod-security-exempt"

// Choices are the user's, and what is known of the cluster beyond its objects.
type Choices struct {
	Exempt, Accept []string
	// Settled is true once PodSecurityPolicy no longer limits or changes pods.
	Settled bool
	// Defaults gives, for a settled cluster, the level that is seen to be enforced in
	// namespaces without a label.
	Defaults map[string]api.Level
}

// A Namespace is the plan for one namespace.
type Namespace struct {
	Meta metav1.ObjectMeta
	// Level is to be enforced. Label is the enforce label today, or empty.
	Level, Label api.Level
	// Relabel is true if the label must be written.
	Relabel bool
	Why     string
	// Policies apply through RBAC or admitted a pod. PolicyLevel is what they amount to, or empty.
	Policies    []*psp.Policy
	PolicyLevel api.Level
	Exempt      bool
	System      bool
	// Violated is true if the plan knows of pods or templates that do not pass Level.
	Violated bool
	// Stranded lists the workloads that have pods, though none of the policies admits them.
	Stranded []string
	// Gaps say, by workload, which template fields would let it pass a level that the policies kept.
	Gaps map[string][]string
	// Narrower says how the policies gave less of the node than Level, privileged, will. It is empty if they did not.
	Narrower string
	Blockers []Blocker
	Notes    []string
}

// Loosened says whether the namespace will admit more than its policies did.
func (n *Namespace) Loosened() bool { return n.PolicyLevel != "" && Looser(n.Level, n.PolicyLevel) }

// Protected says whether Pod Security Admission has to refuse a privileged pod here.
func (n *Namespace) Protected() bool { return n.Level != api.LevelPrivileged && !n.Exempt }

// Held says whether labelling must wait, because it would stop a workload that runs.
func (n *Namespace) Held() bool {
	return slices.ContainsFunc(n.Blockers, func(b Blocker) bool { return b.Kind == Refused && b.Stops() })
}

// Unlabelled returns the namespaces that enforce no level of their own.
func (a *Assessor) Unlabelled() []string {
	var names []string
	for name, n := range a.namespaces {
		if _, labelled := n.meta.Labels[api.EnforceLevelLabel]; !labelled {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Decide returns the plan for every namespace, in the order of their names.
func (a *Assessor) Decide(c Choices) []*Namespace {
	var plans []*Namespace
	for _, name := range slices.Sorted(maps.Keys(a.namespaces)) {
		plans = append(plans, a.decide(a.namespaces[name], c))
	}
	return plans
}

// DefaultLevel returns the level for new namespaces: that of the policies which they
// would get, but never privileged.
func (a *Assessor) DefaultLevel() api.Level {
	if policies := a.grants.ForAccounts(""); len(policies) > 0 && amountsTo(policies) == api.LevelRestricted {
		return api.LevelRestricted
	}
	return api.LevelBaseline
}

func amountsTo(policies []*psp.Policy) api.Level {
	if len(policies) == 0 {
		return ""
	}
	level := api.LevelRestricted
	for _, p := range policies {
		level = loosest(level, p.Level())
	}
	return level
}

func (a *Assessor) decide(n *namespace, c Choices) *Namespace {
	name := n.meta.Name
	plan := &Namespace{
		Meta: n.meta, System: isSystem(name), Gaps: map[string][]string{},
		Exempt:   slices.Contains(c.Exempt, name),
		Policies: a.grants.Applying(name), PolicyLevel: amountsTo(a.grants.ForAccounts(name)),
	}
	if label, labelled := n.meta.Labels[api.EnforceLevelLabel]; labelled {
		// The API server enforces a label that it cannot read as restricted, which ParseLevel returns.
		plan.Label, _ = api.ParseLevel(label)
	}
	workloads := slices.SortedFunc(maps.Values(n.workloads), func(a, b *workload) int { return strings.Compare(a.name, b.name) })
	for _, w := range workloads {
		plan.Policies = psp.Sorted(append(plan.Policies, w.policies...))
	}
	plan.Level, plan.Why = a.needed(plan, workloads)
	plan.reconcile(c)
	plan.Narrower = a.narrower(plan)
	for _, w := range workloads {
		plan.examine(w, c)
	}
	plan.listLimits()
	for i, b := range plan.Blockers {
		plan.Blockers[i].Accepted = slices.ContainsFunc(c.Accept, b.Matches)
	}
	return plan
}

// needed returns the strictest level that lets the namespace's workloads go on.
func (a *Assessor) needed(plan *Namespace, workloads []*workload) (api.Level, string) {
	if plan.Exempt {
		return api.LevelPrivileged, "it is in exempt_namespaces"
	}
	if plan.PolicyLevel == api.LevelPrivileged && slices.Contains(nodeSoftware, plan.Meta.Name) {
		return api.LevelPrivileged, "its system software needs the node, and PSP allows that here"
	}
	level, judged := api.LevelRestricted, false
	for _, w := range workloads {
		switch {
		case w.opened:
			return api.LevelPrivileged, "PSP admits the host-level pods of " + w.name
		case w.level != api.LevelPrivileged:
			level, judged = loosest(level, w.level), true
		case w.runs:
			level, judged = api.LevelBaseline, true
		}
		// What PSP refuses and baseline would too stays refused, and loosens nothing.
	}
	switch {
	case judged:
		return level, "the strictest level that its workloads pass"
	case plan.PolicyLevel == "":
		return a.DefaultLevel(), "nothing runs here, and no PSP applies"
	}
	return plan.PolicyLevel, "nothing runs here, and this is what its PSP amounts to"
}

// narrower looks behind a level that has no degrees: a policy that lends one account the
// host's network amounts to privileged, but that level gives everyone the whole node.
func (a *Assessor) narrower(plan *Namespace) string {
	admitsPrivileged := func(p *psp.Policy) bool { return p.Spec.Privileged }
	switch {
	case plan.Level != api.LevelPrivileged || len(plan.Policies) == 0 || plan.Loosened():
		return ""
	case !slices.ContainsFunc(plan.Policies, admitsPrivileged):
		return "PSP admitted no privileged container"
	case !slices.ContainsFunc(a.grants.ForEveryAccount(plan.Meta.Name), admitsPrivileged):
		return "PSP admitted privileged containers only for some accounts"
	}
	return ""
}

// reconcile weighs the needed level against what is enforced already.
func (n *Namespace) reconcile(c Choices) {
	inherited := c.Defaults[n.Meta.Name]
	switch {
	case n.Label != "" && Looser(n.Level, n.Label):
		n.Notes = append(n.Notes, fmt.Sprintf("it needs %s (%s), but a label is never lowered. To lower it yourself: kubectl label --overwrite namespace %s %s=%[1]s",
			n.Level, n.Why, n.Meta.Name, api.EnforceLevelLabel))
		n.Level, n.Why = n.Label, "its label is kept"
	case n.Label == api.LevelPrivileged && n.Meta.Annotations[ExemptAnnotation] == "true":
		n.Level, n.Why = n.Label, "it was exempted"
	case n.Label != "" && c.Settled:
		// From here on the labels are the operator's own tool.
		if Looser(n.Label, n.Level) && n.Label != api.LevelPrivileged {
			n.Notes = append(n.Notes, fmt.Sprintf("it would now pass %s: kubectl label --overwrite namespace %s %s=%[1]s", n.Level, n.Meta.Name, api.EnforceLevelLabel))
		}
		n.Level, n.Why = n.Label, "its label is kept"
	case n.Label == "" && inherited != "" && !n.Exempt:
		n.Level, n.Why = inherited, "the cluster-wide default guards it"
	default:
		n.Relabel = n.Level != n.Label
	}
}

func (n *Namespace) examine(w *workload, c Choices) {
	block := func(kind, format string, args ...any) {
		n.Blockers = append(n.Blockers, Blocker{Namespace: n.Meta.Name, Workload: w.name, Kind: kind, Text: fmt.Sprintf(format, args...)})
	}
	policies := strings.Join(psp.Names(w.policies), ", ")
	if Looser(w.level, n.Level) {
		n.Violated = true
		remedy := fmt.Sprintf("%s, or change the template: %s", n.wayToAdmit(w), strings.Join(w.fixes[loosest(n.Level, stricter(w.level))], "; "))
		if w.runs && n.Relabel && (n.Label == "" || !Looser(w.level, n.Label)) {
			block(Refused, "it runs today but %s would refuse its new pods: %s", n.Level, remedy)
		} else {
			n.Notes = append(n.Notes, fmt.Sprintf("the pods of %s are refused, and stay so: %s", w.name, remedy))
		}
	} else if n.Loosened() && Looser(w.level, n.PolicyLevel) {
		n.Gaps[w.name] = w.fixes[n.PolicyLevel]
	}
	if w.runs && len(w.policies) == 0 {
		n.Stranded = append(n.Stranded, w.name)
	}
	if c.Settled {
		return
	}
	if len(w.filled) > 0 {
		block(Mutated, "PSP %s fills in what its pods lack, and Pod Security Admission will not. Set %s", policies, strings.Join(w.filled, "; "))
	}
	if len(w.limits) > 0 {
		block(NoEquivalent, "PSP %s holds it to %s, which no level checks", policies, strings.Join(w.limits, ", "))
	}
}

// wayToAdmit does not offer exempt_namespaces where a label is in the way, which that never lowers.
func (n *Namespace) wayToAdmit(w *workload) string {
	if n.Label == "" || n.Label == api.LevelPrivileged {
		return fmt.Sprintf("put %s in exempt_namespaces", n.Meta.Name)
	}
	lower := fmt.Sprintf("lower the label yourself (kubectl label --overwrite namespace %s %s=%s)", n.Meta.Name, api.EnforceLevelLabel, w.level)
	if w.level == api.LevelPrivileged && !n.Exempt {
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
