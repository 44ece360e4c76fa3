// Package assess decides which Pod Security level each namespace gets, and what stands
// in the way. It is shown a cluster's objects one at a time, and keeps of each pod only
// its trial: how it is treated today, and how it will be. It does no I/O: its caller puts
// its questions to the API server. Levels are judged by Kubernetes' own policy library,
// never by a copy of its rules.
package assess

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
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
		Claims []metav1.PartialObjectMetadata `json:"volumeClaimTemplates"`
	} `json:"spec"`
	Status struct {
		Conditions []struct{ Type, Status string } `json:"conditions"`
	} `json:"status"`
}

func (o *Object) finished() bool {
	return slices.ContainsFunc(o.Status.Conditions, func(c struct{ Type, Status string }) bool {
		return (c.Type == "Complete" || c.Type == "Failed") && c.Status == "True"
	})
}

// pod returns the pod that the object's controller asks for, or nil.
func (o *Object) pod() *corev1.PodTemplateSpec {
	t := cmp.Or(o.Spec.Template, o.Spec.JobTemplate.Spec.Template)
	if t == nil {
		return nil
	}
	for _, claim := range o.Spec.Claims {
		t.Spec.Volumes = append(slices.DeleteFunc(t.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name }), corev1.Volume{
			Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}},
		})
	}
	return &corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: t.Labels, Annotations: t.Annotations}, Spec: t.Spec}
}

// An Assessor collects trials. Set its Choices, then add namespaces, probes, workloads in the
// order of Kinds, and pods. Try its Questions, and then call Decide.
type Assessor struct {
	Choices
	version   api.Version
	evaluator policy.Evaluator
	policies  []*psp.Policy
	byName    map[string]*psp.Policy
	// plain are the policies without any default.
	plain      []*psp.Policy
	grants     *psp.Grants
	namespaces map[string]*namespace
	// owners leads from an object to the workload that it is, or is a part of.
	owners    map[types.UID]*workload
	questions []*Question
}

type namespace struct {
	meta metav1.ObjectMeta
	// enforced is what its labels say today, and version the one that they are to have.
	enforced api.LevelVersion
	version  api.Version
	// hooks names the mutating webhooks that see its pods.
	hooks     string
	workloads map[string]*workload
	grantees  []grantee
	// finished is the strictest level that its finished pods pass.
	finished api.Level
}

// A workload is a template and all pods made from it, or the pods of one owner.
type workload struct {
	name   string
	trials []*trial
	// past is true if it has finished, and only its owner's next run can be like it.
	past bool
}

// New makes an Assessor for Kubernetes 1.minor. The policies are the cluster's own.
func New(minor int, policies []*psp.Policy, grants *psp.Grants) (*Assessor, error) {
	version := api.MajorMinorVersion(1, minor)
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), &version)
	if err != nil {
		return nil, err
	}
	a := &Assessor{
		version: version, evaluator: evaluator, grants: grants, policies: psp.Sorted(slices.Clone(policies)),
		byName: map[string]*psp.Policy{}, namespaces: map[string]*namespace{}, owners: map[types.UID]*workload{},
	}
	for _, p := range a.policies {
		if a.byName[p.Name] = p; !p.Fills() {
			a.plain = append(a.plain, p)
		}
	}
	return a, nil
}

// AddNamespace makes a namespace known, with the names of the mutating webhooks that see
// its pods. What is in an unknown one is ignored.
func (a *Assessor) AddNamespace(ns *corev1.Namespace, hooks string) {
	ns.ManagedFields = nil
	// The API server enforces a label that it cannot read as restricted, and so does this.
	labels, _ := api.PolicyToEvaluate(ns.Labels, api.Policy{Enforce: api.LevelVersion{Level: api.LevelPrivileged, Version: a.version}})
	n := &namespace{
		meta: ns.ObjectMeta, enforced: labels.Enforce, version: labels.Enforce.Version, hooks: hooks,
		workloads: map[string]*workload{}, finished: api.LevelRestricted,
	}
	if !a.Settled && n.version.Older(a.version) {
		n.version = a.version
	}
	a.namespaces[ns.Name] = n
}

// AddWorkload makes a question of an object's pod template.
func (a *Assessor) AddWorkload(kind Kind, o *Object) {
	n, pod, w := a.namespaces[o.Namespace], o.pod(), a.owner(o)
	switch {
	case n == nil || pod == nil:
		return
	case w != nil && (o.finished() || o.Spec.Replicas != nil && *o.Spec.Replicas == 0):
		a.owners[o.UID] = w
		return
	case o.finished() && metav1.GetControllerOfNoCopy(o) == nil:
		a.owners[o.UID] = &workload{}
		return
	case w == nil:
		w = n.workload(kind.Name + "/" + o.Name)
		w.past = o.finished()
	}
	a.owners[o.UID] = w
	text, _ := json.Marshal(pod.Spec) // It has just been decoded.
	sum := sha256.Sum256(text)
	// A Deployment's current ReplicaSet repeats its template.
	if t := (&trial{key: string(sum[:])}); w.find(t.key) == nil {
		w.trials = append(w.trials, t)
		a.questions = append(a.questions, &Question{
			trial: t, pod: pod, workload: w.name, usable: a.grants.ForPod(o.Namespace, pod.Spec.ServiceAccountName, kind.Creator),
			places: []place{{n: n, as: Identity{User: psp.AccountUser("kube-system", kind.Creator)}, name: o.Name}},
		})
	}
}

// AddPod judges a pod as it is stored and, if it has no template, as it was asked for.
func (a *Assessor) AddPod(pod *corev1.Pod) {
	n := a.namespaces[pod.Namespace]
	if n == nil {
		return
	}
	stored := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	t := &trial{admitted: true, policy: a.byName[pod.Annotations[psp.AdmittedBy]], class: classOf(stored)}
	t.during = a.judge(n, t, stored)
	t.after, t.today = t.during, a.passesToday(n, t, stored)

	w, owner := a.owner(pod), metav1.GetControllerOfNoCopy(pod)
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if finished && (w != nil || owner == nil) {
		n.finished = loosest(n.finished, t.during)
		return
	}
	usable := a.grants.ForPod(pod.Namespace, pod.Spec.ServiceAccountName, "")
	// A pod may be older than the policies, and then names none.
	t.host = !finished && psp.HostLevel(&pod.Spec) && (t.policy != nil || psp.Admit(usable, stored) != nil)
	if t.offspring = w != nil; w == nil {
		name := "Pod/" + pod.Name
		if owner != nil && owner.Kind != "Node" {
			name = owner.Kind + "/" + owner.Name
		}
		w = n.workload(name)
		if t.policy != nil {
			submitted := psp.AsSubmitted(pod, t.policy, usable)
			t.after, t.class = a.judge(n, t, submitted), classOf(submitted)
			t.filled, t.limits = psp.Lost(psp.Settings(stored), psp.Settings(submitted)), limitsOn(t.policy, usable, submitted)
			if a.foresee(n, t, psp.Sorted(append(usable, t.policy)), submitted, submitted); t.freed != nil {
				t.settings = psp.Settings(stored)
			}
		}
	}
	if !slices.ContainsFunc(w.trials, t.sameAs) {
		w.trials = append(w.trials, t)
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
		n.workloads[name] = &workload{name: name}
	}
	return n.workloads[name]
}

func (w *workload) find(key string) *trial {
	if w != nil {
		if i := slices.IndexFunc(w.trials, func(t *trial) bool { return t.key == key }); i >= 0 {
			return w.trials[i]
		}
	}
	return nil
}

func (w *workload) any(holds func(*trial) bool) bool { return slices.ContainsFunc(w.trials, holds) }

// runs says whether it has pods, or a policy admits its template.
func (w *workload) runs() bool { return w.any(func(t *trial) bool { return t.admitted || t.today }) }

// level returns the strictest level that it passes.
func (w *workload) level() api.Level {
	level := api.LevelRestricted
	for _, t := range w.trials {
		level = loosest(level, loosest(t.during, t.after))
	}
	return level
}

// fixes returns what would make it pass a level.
func (w *workload) fixes(level api.Level) (all []string) {
	for _, t := range w.trials {
		all = include(all, t.fixes[level]...)
	}
	return all
}

func (w *workload) policies() (policies []*psp.Policy) {
	for _, t := range w.trials {
		if t.policy != nil {
			policies = append(policies, t.policy)
		}
	}
	return psp.Sorted(policies)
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
