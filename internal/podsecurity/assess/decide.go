package assess

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/core/wire"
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
	// Compare asks, in a settled cluster, what differs from how the policies would have it.
	// Earlier, if set, has the server's own verdicts from before.
	Compare bool
	Earlier *Assessor
	// Exemptions are the admission file's, as far as they are known.
	Exemptions wire.Exemptions
	// Guards gives the level at which each namespace is seen to refuse a privileged pod, if any
	// does. It keeps one that is exempt, unknown to us, from answering for others.
	Guards map[string]api.Level
	// Default is the user's level for new namespaces, or empty.
	Default api.Level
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
	// Repin is true if the label names an older version of its level than the server has.
	Repin bool
	Why   string
	// Policies apply through RBAC or admitted a pod. PolicyLevel is what they amount to, or empty.
	Policies    []*psp.Policy
	PolicyLevel api.Level
	Exempt      bool
	System      bool
	// Unguarded is true if the admission file exempts it, so that its label has no effect.
	Unguarded bool
	// Opens names the kinds of probe that get in and do not today, with or without consent.
	Opens []string
	// Unasked says, by workload, why the API server gave no verdict.
	Unasked map[string]string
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
func (n *Namespace) Protected() bool {
	return n.Level != api.LevelPrivileged && !n.Exempt && !n.Unguarded
}

// Held says whether labelling must wait, because the label itself would stop a pod or let one in.
func (n *Namespace) Held() bool {
	return n.Relabel && slices.ContainsFunc(n.Blockers, func(b Blocker) bool { return b.ByLabel && b.Stops() })
}

func (n *Namespace) labelCommand(level api.Level) string {
	return fmt.Sprintf("kubectl label --overwrite namespace %s %s=%s", n.Meta.Name, api.EnforceLevelLabel, level)
}

// Unlabelled returns the namespaces that enforce no level of their own.
func (a *Assessor) Unlabelled() []string {
	return slices.DeleteFunc(a.Names(), func(name string) bool { return metav1.HasLabel(a.namespaces[name].meta, api.EnforceLevelLabel) })
}

// Names returns all namespaces.
func (a *Assessor) Names() []string { return slices.Sorted(maps.Keys(a.namespaces)) }

// Samples returns a namespace whose label enforces a level and one without a label, as far as there are such.
func (a *Assessor) Samples() []string {
	var guarded, bare []string
	for _, name := range a.Names() {
		switch n := a.namespaces[name]; {
		case name == "kube-system" || slices.Contains(a.Exemptions.Namespaces, name):
		case n.enforced.Level != api.LevelPrivileged:
			guarded = []string{name}
		case n.meta.Labels[api.EnforceLevelLabel] == "":
			bare = []string{name}
		}
	}
	return append(guarded, bare...)
}

// Decide returns the plan for every namespace, in the order of their names. Every question must have been tried.
func (a *Assessor) Decide() []*Namespace {
	var plans []*Namespace
	for _, name := range a.Names() {
		plans = append(plans, a.decide(a.namespaces[name]))
	}
	trapped := psp.Names(a.Trapped(plans))
	for _, plan := range plans {
		n := a.namespaces[plan.Meta.Name]
		a.examineProbes(n, plan)
		for _, w := range n.sorted() {
			a.examine(n, plan, w, trapped)
		}
		plan.listLimits()
		for i, b := range plan.Blockers {
			plan.Blockers[i].Accepted = slices.ContainsFunc(a.Accept, b.Matches)
		}
	}
	return plans
}

// DefaultLevel returns the level for new namespaces, which is never privileged.
func (a *Assessor) DefaultLevel() api.Level {
	switch {
	case a.Default != "":
		return a.Default
	case slices.Contains(slices.Collect(maps.Values(a.Defaults)), api.LevelBaseline):
		// Namespaces have come to rely on the default, and raising it could stop their workloads.
		return api.LevelBaseline
	}
	return a.commonLevel()
}

// commonLevel is that of the policies which a new namespace gets, and at least baseline.
func (a *Assessor) commonLevel() api.Level {
	if amountsTo(a.grants.ForAccounts("")) == api.LevelRestricted {
		return api.LevelRestricted
	}
	return api.LevelBaseline
}

// Trapped returns the policies that refuse the seccomp profile which the restricted level
// demands, and apply where that level will. With both in force, no pod would be admitted.
func (a *Assessor) Trapped(plans []*Namespace) []*psp.Policy {
	if a.Settled {
		return nil
	}
	var policies []*psp.Policy
	if a.DefaultLevel() == api.LevelRestricted {
		policies = a.grants.ForAccounts("")
	}
	for _, n := range plans {
		if n.Level == api.LevelRestricted {
			policies = append(policies, n.Policies...)
		}
	}
	return slices.DeleteFunc(psp.Sorted(policies), func(p *psp.Policy) bool {
		_, needed := p.SeccompFix()
		return !needed
	})
}

func (n *namespace) sorted() []*workload {
	return slices.SortedFunc(maps.Values(n.workloads), func(a, b *workload) int { return strings.Compare(a.name, b.name) })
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

// decide settles a namespace's level.
func (a *Assessor) decide(n *namespace) *Namespace {
	name := n.meta.Name
	plan := &Namespace{
		Meta: n.meta, System: isSystem(name), Gaps: map[string][]string{}, Unasked: map[string]string{},
		Exempt: slices.Contains(a.Exempt, name), Unguarded: slices.Contains(a.Exemptions.Namespaces, name),
		Policies: a.grants.Applying(name), PolicyLevel: amountsTo(a.grants.ForAccounts(name)),
	}
	if metav1.HasLabel(n.meta, api.EnforceLevelLabel) {
		plan.Label = n.enforced.Level
	}
	workloads := n.sorted()
	for _, w := range workloads {
		plan.Policies = psp.Sorted(append(plan.Policies, w.policies()...))
	}
	plan.Level, plan.Why = a.needed(plan, workloads)
	if plan.Label == api.LevelBaseline && plan.Level == api.LevelRestricted && n.hasGrants() {
		plan.Level, plan.Why = plan.Label, "its label is kept, since PSP grants more than restricted"
	}
	plan.reconcile(a.Choices)
	plan.Repin = n.version != n.enforced.Version && plan.Level != api.LevelPrivileged
	plan.Relabel = plan.Relabel || plan.Repin
	plan.Narrower = a.narrower(plan)
	plan.Violated = Looser(n.finished, plan.Level)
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
		case !w.past && w.any(func(t *trial) bool { return t.host }):
			return api.LevelPrivileged, "PSP admits the host-level pods of " + w.name
		case w.level() != api.LevelPrivileged:
			level, judged = loosest(level, w.level()), true
		case w.runs():
			level, judged = api.LevelBaseline, true
		}
		// What PSP refuses and baseline would too stays refused, and loosens nothing.
	}
	switch {
	case judged:
		return level, "the strictest level that its workloads pass"
	case plan.PolicyLevel == "":
		return a.commonLevel(), "nothing runs here, and no PSP applies"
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
		n.Notes = append(n.Notes, fmt.Sprintf("it needs %s (%s), but a label is never lowered. To lower it yourself: %s", n.Level, n.Why, n.labelCommand(n.Level)))
		n.Level, n.Why = n.Label, "its label is kept"
	case n.Label == api.LevelPrivileged && n.Meta.Annotations[ExemptAnnotation] == "true":
		n.Level, n.Why = n.Label, "it was exempted"
	case n.Label != "" && c.Settled:
		// From here on the labels are the operator's own tool.
		if Looser(n.Label, n.Level) && n.Label != api.LevelPrivileged {
			n.Notes = append(n.Notes, fmt.Sprintf("it would now pass %s: %s", n.Level, n.labelCommand(n.Level)))
		}
		n.Level, n.Why = n.Label, "its label is kept"
	case n.Label == "" && inherited != "" && !n.Exempt:
		n.Level, n.Why = inherited, "the cluster-wide default guards it"
	default:
		n.Relabel = n.Level != n.Label
	}
}
