package psp

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Setting is one thing that a policy may fill in, as it takes effect in a container.
type Setting struct{ container, text string }

// Settings lists a pod's settings, without those that equal what the runtime does anyway.
// Groups count only where a volume needs them.
func Settings(t *corev1.PodTemplateSpec) []Setting {
	var all []Setting
	name, pod := "", cmp.Or(t.Spec.SecurityContext, &corev1.PodSecurityContext{})
	add := func(field string, value any, set bool) {
		if set {
			text, _ := json.Marshal(value) // These are plain values.
			all = append(all, Setting{name, fmt.Sprintf("%s: %s", field, text)})
		}
	}
	add("runtimeClassName", t.Spec.RuntimeClassName, t.Spec.RuntimeClassName != nil)
	if needsGroups(&t.Spec) {
		add("securityContext.fsGroup", pod.FSGroup, pod.FSGroup != nil)
		add("securityContext.supplementalGroups", pod.SupplementalGroups, len(pod.SupplementalGroups) > 0)
	}
	for _, c := range containers(&t.Spec) {
		const at = "containers[].securityContext."
		name = c.Name
		sc := cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
		user, group, label := cmp.Or(sc.RunAsUser, pod.RunAsUser), cmp.Or(sc.RunAsGroup, pod.RunAsGroup), cmp.Or(sc.SELinuxOptions, pod.SELinuxOptions)
		add(at+"runAsUser", user, user != nil)
		add(at+"runAsGroup", group, group != nil)
		add(at+"runAsNonRoot", true, isTrue(cmp.Or(sc.RunAsNonRoot, pod.RunAsNonRoot)))
		add(at+"readOnlyRootFilesystem", true, isTrue(sc.ReadOnlyRootFilesystem))
		add(at+"allowPrivilegeEscalation", false, isFalse(sc.AllowPrivilegeEscalation))
		add("securityContext.seLinuxOptions", label, label != nil)
		profile := containerSeccomp(t, c)
		add("securityContext.seccompProfile", seccompField(profile), profile != "" && profile != "unconfined")
		add("annotation "+appArmorContainer+name, t.Annotations[appArmorContainer+name], t.Annotations[appArmorContainer+name] != "")
		has := cmp.Or(sc.Capabilities, &corev1.Capabilities{})
		for _, capability := range has.Add {
			add(at+"capabilities.add", []corev1.Capability{capability}, true)
		}
		for _, capability := range has.Drop {
			add(at+"capabilities.drop", []corev1.Capability{capability}, capability == "ALL" || !slices.Contains(has.Drop, "ALL"))
		}
	}
	return all
}

// Lost returns the settings that a pod had and has no more, as "field: value".
func Lost(before, after []Setting) []string {
	var lost []string
	for _, s := range without(before, after) {
		if !slices.Contains(lost, s.text) {
			lost = append(lost, s.text)
		}
	}
	return lost
}

// Fills says whether the policy has any default.
func (p *Policy) Fills() bool {
	return p.mutate(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{}}}}).changed
}

// Unfilled returns an admitted pod without whatever the policies may have added to the
// pod that was sent. What a webhook added stays, unless it looks just like a default.
func Unfilled(admitted, sent *corev1.PodTemplateSpec, policies ...*Policy) *corev1.PodTemplateSpec {
	t := admitted.DeepCopy()
	t.Spec.SecurityContext = cmp.Or(t.Spec.SecurityContext, &corev1.PodSecurityContext{})
	sc, was := t.Spec.SecurityContext, cmp.Or(sent.Spec.SecurityContext, &corev1.PodSecurityContext{})
	for _, p := range policies {
		filled := p.mutate(&corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{}}}}).Pod
		fill := filled.Spec.SecurityContext
		unfill(&t.Spec.RuntimeClassName, sent.Spec.RuntimeClassName, filled.Spec.RuntimeClassName)
		unfill(&sc.FSGroup, was.FSGroup, fill.FSGroup)
		unfill(&sc.SupplementalGroups, was.SupplementalGroups, fill.SupplementalGroups)
		unfill(&sc.SELinuxOptions, was.SELinuxOptions, fill.SELinuxOptions)
		if podSeccomp(sent) == "" && reflect.DeepEqual(sc.SeccompProfile, fill.SeccompProfile) {
			sc.SeccompProfile = nil
			delete(t.Annotations, seccompPod)
		}
		for _, c := range containers(&t.Spec) {
			if key := appArmorContainer + c.Name; sent.Annotations[key] == "" && t.Annotations[key] == filled.Annotations[appArmorContainer] {
				delete(t.Annotations, key)
			}
			if c.SecurityContext != nil {
				unfillContainer(c.SecurityContext, cmp.Or(containerNamed(sent, c.Name), &corev1.Container{}).SecurityContext, filled.Spec.Containers[0].SecurityContext)
			}
		}
	}
	return t
}

func unfillContainer(sc, was, fill *corev1.SecurityContext) {
	was = cmp.Or(was, &corev1.SecurityContext{})
	unfill(&sc.RunAsUser, was.RunAsUser, fill.RunAsUser)
	unfill(&sc.RunAsGroup, was.RunAsGroup, fill.RunAsGroup)
	unfill(&sc.RunAsNonRoot, was.RunAsNonRoot, fill.RunAsNonRoot)
	unfill(&sc.ReadOnlyRootFilesystem, was.ReadOnlyRootFilesystem, fill.ReadOnlyRootFilesystem)
	unfill(&sc.AllowPrivilegeEscalation, was.AllowPrivilegeEscalation, fill.AllowPrivilegeEscalation)
	if has, had := sc.Capabilities, cmp.Or(was.Capabilities, &corev1.Capabilities{}); has != nil {
		has.Add = without(has.Add, without(fill.Capabilities.Add, had.Add))
		has.Drop = without(has.Drop, without(fill.Capabilities.Drop, had.Drop))
	}
}

func unfill[T any](field *T, sent, fill T) {
	if reflect.ValueOf(sent).IsZero() && reflect.DeepEqual(*field, fill) {
		*field = sent
	}
}

// HasSeccomp says whether any of a pod's containers has a seccomp profile.
func HasSeccomp(pod *corev1.PodTemplateSpec) bool {
	return slices.ContainsFunc(containers(&pod.Spec), func(c *corev1.Container) bool { return containerSeccomp(pod, c) != "" })
}

// Annotated repeats a pod's seccomp profile in the annotation for it. Every policy would
// add that, so only with it does one that changes nothing win over those before it.
func Annotated(pod *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	t := pod.DeepCopy()
	if profile := podSeccomp(t); profile != "" && t.Annotations[seccompPod] == "" {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, seccompPod, profile)
	}
	return t
}

// Readmit is Admit for a pod that webhooks change. The server runs the policies on the pod
// that was sent, then the webhooks, and then the policies again.
func Readmit(policies []*Policy, sent, hooked *corev1.PodTemplateSpec) *Admission {
	first := Admit(policies, sent)
	if first == nil {
		return nil
	}
	t := first.Policy.mutate(hooked).Pod
	for _, c := range containers(&t.Spec) {
		if containerNamed(sent, c.Name) == nil {
			c.SecurityContext = containerNamed(hooked, c.Name).SecurityContext
			if key := appArmorContainer + c.Name; hooked.Annotations[key] == "" {
				delete(t.Annotations, key)
			}
		}
	}
	return Admit(policies, t)
}
