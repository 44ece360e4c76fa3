package assess

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// A trial is how one pod is treated today, and what it will be judged by afterwards.
type trial struct {
	// key tells a template from its workload's others. It is empty for a stored pod.
	key string
	// offspring marks a stored pod whose template has a trial too.
	offspring bool
	// admitted is true if PSP admits it, and today if Pod Security Admission does as well.
	admitted, today bool
	policy          *psp.Policy
	// during and after are the strictest levels that it passes with and without PSP's defaults.
	during, after api.Level
	fixes         map[api.Level][]string
	// host is true if PSP lets it reach into its node.
	host bool
	// class and user are what an admission file may exempt it by.
	class, user string
	// settings are today's, filled those that it will lose, and limits the policy's that bind it.
	settings       []psp.Setting
	filled, limits []string
	// freed returns the trial once the named policies allow a seccomp profile, or nil if the
	// same one admits it then. It is nil itself where that is so whichever they are.
	freed func(names []string) *trial
	// asked is true if the server gave a verdict, and unasked says why it gave none.
	asked   bool
	unasked string
	// seen is the server's verdict once PSP is out of play.
	seen *bool
}

func (t *trial) sameAs(u *trial) bool {
	return t.key == u.key && t.offspring == u.offspring && t.today == u.today && t.policy == u.policy && t.during == u.during && t.after == u.after &&
		t.host == u.host && t.class == u.class && slices.Equal(t.filled, u.filled) && slices.Equal(t.limits, u.limits)
}

// An Identity is who asks for a pod. Without Groups, the server gives an account its own.
type Identity struct {
	User   string
	Groups []string
}

// Administrator returns the user with the right to use every policy.
func Administrator(user string) Identity {
	return Identity{user, append(psp.AccountGroups("kube-system"), "system:masters")}
}

// An Answer is what the API server made of a dry run. One of its fields is set.
type Answer struct {
	// Pod is the pod as it would be stored.
	Pod *corev1.PodTemplateSpec
	// ByPSP is true if PSP refused it, and Level is set if Pod Security Admission did.
	ByPSP bool
	Level api.Level
	// Unasked says what else came in the way.
	Unasked string
}

// A Server makes a dry run of a pod in the pod's namespace. It fails only if there was no answer.
type Server func(as Identity, pod *corev1.PodTemplateSpec) (Answer, error)

// A Question is a pod to put to the API server.
type Question struct {
	trial    *trial
	pod      *corev1.PodTemplateSpec
	workload string
	usable   []*psp.Policy
	// places all give the same answer, and are tried until one does.
	places []place
}

type place struct {
	n  *namespace
	as Identity
	// name starts the pod's name.
	name string
	// adapt, if set, fits a copy of the pod to the place.
	adapt func(*corev1.PodTemplateSpec)
}

func (p place) ask(server Server, as Identity, pod *corev1.PodTemplateSpec) (Answer, error) {
	if as.User == "" {
		return Answer{Unasked: "every account that could ask for it has other PSPs as well"}, nil
	}
	pod = pod.DeepCopy()
	pod.Namespace, pod.GenerateName = p.n.meta.Name, p.name+"-"
	if p.adapt != nil {
		p.adapt(pod)
	}
	return server(as, pod)
}

// Questions hands over those that have come up since the last call.
func (a *Assessor) Questions() (questions []*Question) {
	questions, a.questions = a.questions, nil
	return questions
}

// Try settles a question by the server's answer or, where it gives none or is nil, by
// reading the policies. It may be called for several questions at once.
func (a *Assessor) Try(q *Question, server Server) (err error) {
	t, at, sent := q.trial, q.places[0], q.pod
	if a.Settled {
		sent = psp.Annotated(sent)
	}
	var answer Answer
	for i := 0; server != nil && !t.asked && i < len(q.places); i++ {
		at = q.places[i]
		if answer, err = at.ask(server, at.as, sent); err != nil {
			return err
		}
		t.asked, t.unasked = answer.Unasked == "", answer.Unasked
	}
	n := at.n
	t.user = at.as.User

	// bare is the pod as webhooks leave it, and admission what PSP makes of it.
	bare, admission, refusedAt := q.pod, psp.Admit(q.usable, q.pod), answer.Level
	switch {
	case answer.Pod != nil && a.Settled:
		bare, admission = answer.Pod, psp.Readmit(q.usable, q.pod, answer.Pod)
	case answer.Pod != nil:
		bare = a.unfilled(answer.Pod, q.pod, q.usable)
		admission = &psp.Admission{Policy: a.byName[answer.Pod.Annotations[psp.AdmittedBy]], Pod: answer.Pod}
	case a.Settled:
	case answer.ByPSP:
		admission = nil
	case answer.Level != "" && admission == nil:
		// PSP answers first, so it has admitted the pod.
		admission = &psp.Admission{Pod: q.pod}
	}
	if refusedAt != "" && !a.Settled && !a.passes(api.LevelVersion{Level: refusedAt, Version: n.enforced.Version}, admission.Pod) {
		// That tells nothing of the pod without its defaults.
		refusedAt = ""
	}
	// Only a pod that PSP leaves alone shows what is the webhooks' own doing.
	if t.asked && !a.Settled && n.hooks != "" && (answer.Pod == nil || len(psp.Lost(psp.Settings(answer.Pod), psp.Settings(bare))) > 0) {
		sent = psp.Annotated(q.pod)
		free, err := at.ask(server, Administrator(at.as.User), sent)
		if err != nil {
			return err
		}
		if free.Pod != nil && (answer.Pod == nil || psp.Admit(a.plain, free.Pod) != nil) {
			bare = a.unfilled(free.Pod, sent, a.policies)
		}
		if psp.Admit(a.plain, sent) != nil {
			refusedAt = cmp.Or(free.Level, refusedAt)
		}
	}

	a.weigh(n, t, q.usable, admission, bare)
	if refusedAt != "" && !Looser(t.after, refusedAt) {
		// What a webhook adds is refused.
		t.after, t.today = map[api.Level]api.Level{api.LevelRestricted: api.LevelBaseline, api.LevelBaseline: api.LevelPrivileged}[refusedAt], false
	}
	switch {
	case t.asked && a.Settled:
		t.seen = new(answer.Pod != nil)
		if !a.Compare {
			t.today = *t.seen
		}
	case t.asked:
		t.today = answer.Pod != nil
	}
	if before := a.earlier(n).workloads[q.workload].find(t.key); before != nil && before.asked {
		t.today, t.filled = before.today, psp.Lost(before.settings, psp.Settings(bare))
		if answer.Pod == nil {
			t.filled = before.filled
		}
	}
	if q.workload != "" {
		a.foresee(n, t, q.usable, q.pod, bare)
	}
	return nil
}

// foresee prepares for step a, after which a policy that refuses the pod's seccomp profile may admit it.
func (a *Assessor) foresee(n *namespace, t *trial, usable []*psp.Policy, sent, bare *corev1.PodTemplateSpec) {
	if a.Settled || !psp.HasSeccomp(bare) {
		return
	}
	was := psp.Readmit(usable, sent, bare)
	if (was != nil) != t.admitted {
		return
	}
	freed := func(names []string) *trial {
		fixed := slices.Clone(usable)
		for i, p := range fixed {
			if slices.Contains(names, p.Name) {
				fixed[i] = p.WithSeccompFix()
			}
		}
		admission := psp.Readmit(fixed, sent, bare)
		if admission == nil || was != nil && slices.Equal(psp.Settings(was.Pod), psp.Settings(admission.Pod)) {
			return nil
		}
		admission.Policy = a.byName[admission.Policy.Name]
		then := &trial{key: t.key, user: t.user}
		a.weigh(n, then, fixed, admission, bare)
		return then
	}
	if slices.ContainsFunc(usable, func(p *psp.Policy) bool { return freed([]string{p.Name}) != nil }) {
		t.freed = freed
	}
}

// earlier returns the namespace as it was before step b, or an empty one.
func (a *Assessor) earlier(n *namespace) *namespace {
	if a.Earlier != nil && a.Earlier.namespaces[n.meta.Name] != nil {
		return a.Earlier.namespaces[n.meta.Name]
	}
	return &namespace{}
}

// unfilled takes out of an admitted pod what the usable policies may have filled in.
func (a *Assessor) unfilled(admitted, sent *corev1.PodTemplateSpec, usable []*psp.Policy) *corev1.PodTemplateSpec {
	var suspects []*psp.Policy
	first := psp.Admit(usable, sent)
	if first != nil && !slices.Equal(psp.Settings(first.Pod), psp.Settings(sent)) {
		suspects = append(suspects, first.Policy)
	}
	// The policies run again after a webhook, and then one without defaults wins if it can.
	plain := slices.DeleteFunc(slices.Clone(a.plain), func(p *psp.Policy) bool { return !slices.Contains(usable, p) })
	if last := a.byName[admitted.Annotations[psp.AdmittedBy]]; last != nil && (first == nil || psp.Admit(plain, admitted) == nil) {
		suspects = append(suspects, last)
	}
	return psp.Unfilled(admitted, sent, suspects...)
}

// weigh fills a trial in. Admission is nil if PSP refuses the pod.
func (a *Assessor) weigh(n *namespace, t *trial, usable []*psp.Policy, admission *psp.Admission, bare *corev1.PodTemplateSpec) {
	t.after = a.judge(n, t, bare)
	t.during = t.after
	if admission != nil && !psp.Contradictory(&admission.Pod.Spec) {
		// While both are in force, Pod Security Admission sees the pod after the policy's changes.
		pod := admission.Pod
		t.admitted, t.policy, t.host, t.class = true, admission.Policy, psp.HostLevel(&pod.Spec), classOf(pod)
		t.during, t.today = a.judge(n, t, pod), a.passesToday(n, t, pod)
		t.settings, t.limits = psp.Settings(pod), limitsOn(t.policy, usable, bare)
		t.filled = psp.Lost(t.settings, psp.Settings(bare))
	}
	t.class = classOf(bare)
}

func classOf(pod *corev1.PodTemplateSpec) string { return *cmp.Or(pod.Spec.RuntimeClassName, new("")) }

// limitsOn returns the limits that bind a pod, and that no other usable policy frees it of.
func limitsOn(p *psp.Policy, usable []*psp.Policy, pod *corev1.PodTemplateSpec) (fields []string) {
	if p == nil {
		return nil
	}
	for _, limit := range p.Limits() {
		frees := func(other *psp.Policy) bool {
			return !slices.ContainsFunc(other.Limits(), func(l psp.Limit) bool { return l.Field == limit.Field }) && psp.Admit([]*psp.Policy{other}, pod) != nil
		}
		if limit.Binds != nil && limit.Binds(&pod.Spec) && !slices.ContainsFunc(usable, frees) {
			fields = append(fields, limit.Field)
		}
	}
	return fields
}

// judge returns the strictest level that a pod passes, and notes what keeps it from the others.
func (a *Assessor) judge(n *namespace, t *trial, pod *corev1.PodTemplateSpec) api.Level {
	for _, level := range []api.Level{api.LevelRestricted, api.LevelBaseline} {
		passed := true
		for _, result := range a.evaluator.EvaluatePod(api.LevelVersion{Level: level, Version: n.version}, &pod.ObjectMeta, &pod.Spec) {
			if !result.Allowed {
				if passed = false; t.fixes == nil {
					t.fixes = map[api.Level][]string{}
				}
				t.fixes[level] = include(t.fixes[level], fix(result))
			}
		}
		if passed {
			return level
		}
	}
	return api.LevelPrivileged
}

func (a *Assessor) passes(level api.LevelVersion, pod *corev1.PodTemplateSpec) bool {
	return policy.AggregateCheckResults(a.evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec)).Allowed
}

func (a *Assessor) passesToday(n *namespace, t *trial, pod *corev1.PodTemplateSpec) bool {
	return a.exempt(n.meta.Name, t) || a.passes(n.enforced, pod)
}

// exempt says whether the admission file lets a pod past every level.
func (a *Assessor) exempt(namespace string, t *trial) bool {
	e := a.Exemptions
	return slices.Contains(e.Namespaces, namespace) || slices.Contains(e.Users, t.user) || slices.Contains(e.RuntimeClasses, t.class)
}

// willAdmit says whether the plan admits a pod that passes the given level.
func (a *Assessor) willAdmit(plan *Namespace, t *trial, passed api.Level) bool {
	return !Looser(passed, plan.Level) || a.exempt(plan.Meta.Name, t)
}

// admittedAfter says whether a pod gets in without PSP. It prefers the server's own verdict, unless the label is still to change.
func (a *Assessor) admittedAfter(plan *Namespace, t *trial) bool {
	if t.seen != nil && !plan.Relabel {
		return *t.seen
	}
	return a.willAdmit(plan, t, t.after)
}
