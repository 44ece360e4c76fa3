// Package assess decides which Pod Security level each namespace gets, and what stands
// in the way. It is shown a cluster's objects one at a time, keeps a verdict for each
// workload rather than the object, and does no I/O. Levels are judged by Kubernetes' own
// policy library, never by a copy of its rules.
package assess

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// A Kind is a kind of workload that Kubernetes itself runs.
type Kind struct {
	Name, Group, Resource string
	// Creator is the service account in kube-system that asks for its pods.
	Creator string
}

// Kinds returns the kinds with a pod template, owners before what they own.
func Kinds() []Kind {
	return []Kind{
		{"Deployment", "apps", "deployments", "replicaset-controller"},
		{"ReplicaSet", "apps", "replicasets", "replicaset-controller"},
		{"StatefulSet", "apps", "statefulsets", "statefulset-controller"},
		{"DaemonSet", "apps", "daemonsets", "daemon-set-controller"},
		{"CronJob", "batch", "cronjobs", "job-controller"},
		{"Job", "batch", "jobs", "job-controller"},
		{"ReplicationController", "", "replicationcontrollers", "replication-controller"},
	}
}

// An Object is what all Kinds have in common.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas    *int32                  `json:"replicas"`
		Template    *corev1.PodTemplateSpec `json:"template"`
		JobTemplate struct {
			Spec struct {
				Template *corev1.PodTemplateSpec `json:"template"`
			} `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
	Status struct {
		Conditions []struct{ Type, Status string } `json:"conditions"`
	} `json:"status"`
}

// idle says whether the object will make no more pods unless its owner tells it to.
func (o *Object) idle() bool {
	for _, c := range o.Status.Conditions {
		if (c.Type == "Complete" || c.Type == "Failed") && c.Status == "True" {
			return true
		}
	}
	return o.Spec.Replicas != nil && *o.Spec.Replicas == 0
}

// An Assessor collects verdicts. Give it namespaces, then workloads in the order of
// Kinds, then pods.
type Assessor struct {
	version    api.Version
	evaluator  policy.Evaluator
	policies   map[string]*psp.Policy
	grants     *psp.Grants
	namespaces map[string]*namespace
	// owners leads from an object to the workload that it is, or is a part of.
	owners map[types.UID]*workload
}

type namespace struct {
	meta      metav1.ObjectMeta
	version   api.Version
	workloads map[string]*workload
}

// A workload is the verdict on a template and all pods made from it.
type workload struct {
	name string
	// level is the strictest that it passes, and fixes would make it pass a stricter one.
	level api.Level
	fixes map[api.Level][]string
	// runs is true if it has pods, or a policy admits its template.
	runs bool
	// opened is true if a policy lets it reach into its node.
	opened   bool
	policies []*psp.Policy
	// filled is what policies fill in, and limits are their limits that bind it.
	filled, limits []string
}

// New makes an Assessor for Kubernetes 1.minor. The policies are the cluster's own.
func New(minor int, policies []*psp.Policy, grants *psp.Grants) (*Assessor, error) {
	version := api.MajorMinorVersion(1, minor)
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), &version)
	if err != nil {
		return nil, err
	}
	a := &Assessor{
		version: version, evaluator: evaluator, grants: grants,
		policies: map[string]*psp.Policy{}, namespaces: map[string]*namespace{}, owners: map[types.UID]*workload{},
	}
	for _, p := range policies {
		a.policies[p.Name] = p
	}
	return a, nil
}

// AddNamespace makes a namespace known. What is in an unknown one is ignored.
func (a *Assessor) AddNamespace(ns *corev1.Namespace) {
	ns.ManagedFields = nil
	n := &namespace{meta: ns.ObjectMeta, version: a.version, workloads: map[string]*workload{}}
	if pinned, err := api.ParseVersion(ns.Labels[api.EnforceVersionLabel]); err == nil {
		n.version = pinned
	}
	a.namespaces[ns.Name] = n
}

// AddWorkload judges an object's pod template.
func (a *Assessor) AddWorkload(kind Kind, o *Object) {
	n, template := a.namespaces[o.Namespace], cmp.Or(o.Spec.Template, o.Spec.JobTemplate.Spec.Template)
	if n == nil || template == nil {
		return
	}
	w := a.owner(o)
	if w != nil && o.idle() {
		a.owners[o.UID] = w
		return
	}
	if w == nil {
		w = n.workload(kind.Name + "/" + o.Name)
	}
	a.owners[o.UID] = w
	a.judge(n, w, template)
	// A StatefulSet's claims are not in its template, and its storage is what groups are for.
	storage := kind.Name == "StatefulSet"
	a.admit(n, w, a.grants.ForPod(o.Namespace, template.Spec.ServiceAccountName, kind.Creator), template, storage)
}

// AddPod judges a pod as it is stored and, if it has no template, as it was asked for.
func (a *Assessor) AddPod(pod *corev1.Pod) {
	n := a.namespaces[pod.Namespace]
	if n == nil {
		return
	}
	admittedBy := a.policies[pod.Annotations[psp.AdmittedBy]]
	w := a.owner(pod)
	if w == nil {
		name := "Pod/" + pod.Name
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != "Node" {
			name = owner.Kind + "/" + owner.Name
		}
		w = n.workload(name)
		if admittedBy != nil {
			submitted := psp.AsSubmitted(pod)
			a.judge(n, w, submitted)
			a.admit(n, w, []*psp.Policy{admittedBy}, submitted, false)
		}
	}
	w.runs = true
	a.judge(n, w, &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
	if admittedBy != nil {
		w.policies = psp.Sorted(append(w.policies, admittedBy))
	}
	if psp.HostLevel(&pod.Spec) && !w.opened {
		// A pod may be older than the policies, and then names none.
		usable := a.grants.ForPod(pod.Namespace, pod.Spec.ServiceAccountName, "")
		w.opened = admittedBy != nil || psp.Admit(usable, &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}) != nil
	}
}

func (a *Assessor) owner(o metav1.Object) *workload {
	if ref := metav1.GetControllerOfNoCopy(o); ref != nil {
		return a.owners[ref.UID]
	}
	return nil
}

func (n *namespace) workload(name string) *workload {
	if n.workloads[name] == nil {
		n.workloads[name] = &workload{name: name, level: api.LevelRestricted, fixes: map[api.Level][]string{}}
	}
	return n.workloads[name]
}

// judge lowers a workload's level to one that the pod passes.
func (a *Assessor) judge(n *namespace, w *workload, pod *corev1.PodTemplateSpec) {
	for _, step := range [][2]api.Level{{api.LevelRestricted, api.LevelBaseline}, {api.LevelBaseline, api.LevelPrivileged}} {
		level, next := step[0], step[1]
		passed := true
		for _, result := range a.evaluator.EvaluatePod(api.LevelVersion{Level: level, Version: n.version}, &pod.ObjectMeta, &pod.Spec) {
			if !result.Allowed {
				passed = false
				w.fixes[level] = include(w.fixes[level], fix(result))
			}
		}
		if passed {
			return
		}
		w.level = loosest(w.level, next)
	}
}

// admit records what PodSecurityPolicy does with a pod that is asked for.
func (a *Assessor) admit(n *namespace, w *workload, usable []*psp.Policy, pod *corev1.PodTemplateSpec, storage bool) {
	admission := psp.Admit(usable, pod)
	if admission == nil {
		return
	}
	w.runs = true
	w.opened = w.opened || psp.HostLevel(&pod.Spec)
	w.policies = psp.Sorted(append(w.policies, admission.Policy))
	w.filled = include(w.filled, admission.Filled...)
	if storage || psp.NeedsGroups(&pod.Spec) {
		w.filled = include(w.filled, admission.Groups...)
	}
	for _, limit := range admission.Policy.Limits() {
		if limit.Binds != nil && limit.Binds(&pod.Spec) {
			w.limits = include(w.limits, limit.Field)
		}
	}
	// While both are in force, Pod Security Admission sees the pod after the policy's changes.
	a.judge(n, w, admission.Pod)
}

// fix says which field of a template would satisfy a failed check.
func fix(result policy.CheckResult) string {
	switch result.ForbiddenReason {
	case "allowPrivilegeEscalation != false":
		return "containers[].securityContext.allowPrivilegeEscalation: false"
	case "runAsNonRoot != true":
		return "securityContext.runAsNonRoot: true"
	case "seccompProfile":
		return "securityContext.seccompProfile.type: RuntimeDefault"
	case "unrestricted capabilities":
		return "containers[].securityContext.capabilities.drop: [ALL] (add only NET_BIND_SERVICE)"
	}
	return "remove " + result.ForbiddenReason + " (" + result.ForbiddenDetail + ")"
}

func include(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// Looser says whether level a admits more than level b.
func Looser(a, b api.Level) bool { return api.CompareLevels(a, b) < 0 }

func loosest(a, b api.Level) api.Level {
	if Looser(b, a) {
		return b
	}
	return a
}
