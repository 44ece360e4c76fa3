package psp

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	seccompPod        = "seccomp.security.alpha.kubernetes.io/pod"
	seccompContainer  = "container.seccomp.security.alpha.kubernetes.io/"
	appArmorContainer = "container.apparmor.security.beta.kubernetes.io/"
)

// An Admission is what a policy makes of a pod that it admits.
type Admission struct {
	Policy *Policy
	// Pod is the pod as it would be stored.
	Pod *corev1.PodTemplateSpec
	// Filled lists what the policy filled in, as "field: value". Groups lists the same
	// for fsGroup and supplementalGroups, which matter only to volumes.
	Filled, Groups []string
}

// Admit decides as the admission plugin does, given the usable policies sorted by name:
// the first that admits the pod unchanged wins, then the first that admits it with
// defaults. It returns nil if all refuse.
func Admit(policies []*Policy, pod *corev1.PodTemplateSpec) *Admission {
	var changed *Admission
	for _, p := range policies {
		a := p.mutate(pod)
		switch {
		case !p.allows(a.Pod):
		case len(a.Filled)+len(a.Groups) == 0:
			return a
		case changed == nil:
			changed = a
		}
	}
	return changed
}

func (p *Policy) mutate(submitted *corev1.PodTemplateSpec) *Admission {
	s, pod := &p.Spec, submitted.DeepCopy()
	a := &Admission{Policy: p, Pod: pod}
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	pod.Spec.SecurityContext = cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	sc := pod.Spec.SecurityContext

	if id := s.SupplementalGroups.filledIn(); id != nil && sc.SupplementalGroups == nil {
		sc.SupplementalGroups = []int64{*id}
		a.Groups = append(a.Groups, fmt.Sprintf("securityContext.supplementalGroups: [%d]", *id))
	}
	if id := s.FSGroup.filledIn(); id != nil && sc.FSGroup == nil {
		sc.FSGroup = id
		a.Groups = append(a.Groups, fmt.Sprintf("securityContext.fsGroup: %d", *id))
	}
	if s.SELinux.Rule == mustRunAs && s.SELinux.Options != nil && sc.SELinuxOptions == nil {
		sc.SELinuxOptions = s.SELinux.Options
		a.fill("securityContext.seLinuxOptions", "as in the policy")
	}
	if profile := p.Annotations[seccompDefault]; profile != "" && podSeccomp(pod) == "" {
		// The API server copies the annotation to the field, where Pod Security Admission looks.
		sc.SeccompProfile = seccompField(profile)
		a.fill("securityContext.seccompProfile.type", sc.SeccompProfile.Type)
	}
	if s.RuntimeClass != nil {
		fillIn(a, "runtimeClassName", &pod.Spec.RuntimeClassName, s.RuntimeClass.Default)
	}
	for c := range containers(&pod.Spec) {
		p.mutateContainer(a, c)
	}
	return a
}

func (p *Policy) mutateContainer(a *Admission, c *corev1.Container) {
	const at = "containers[].securityContext."
	c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	s, sc, pod := &p.Spec, c.SecurityContext, a.Pod.Spec.SecurityContext

	if pod.RunAsUser == nil {
		fillIn(a, at+"runAsUser", &sc.RunAsUser, s.RunAsUser.filledIn())
	}
	if pod.RunAsGroup == nil {
		fillIn(a, at+"runAsGroup", &sc.RunAsGroup, s.RunAsGroup.filledIn())
	}
	if s.RunAsUser.Rule == mustRunAsNonRoot && pod.RunAsNonRoot == nil && cmp.Or(sc.RunAsUser, pod.RunAsUser) == nil {
		fillIn(a, at+"runAsNonRoot", &sc.RunAsNonRoot, new(true))
	}
	if s.ReadOnlyRootFilesystem {
		fillIn(a, at+"readOnlyRootFilesystem", &sc.ReadOnlyRootFilesystem, new(true))
	}
	fillIn(a, at+"allowPrivilegeEscalation", &sc.AllowPrivilegeEscalation, s.DefaultAllowPrivilegeEscalation)
	if s.forbidsEscalation() {
		fillIn(a, at+"allowPrivilegeEscalation", &sc.AllowPrivilegeEscalation, new(false))
	}
	if profile := p.Annotations[appArmorDefault]; profile != "" && a.Pod.Annotations[appArmorContainer+c.Name] == "" {
		a.Pod.Annotations[appArmorContainer+c.Name] = profile
		a.fill("annotation "+appArmorContainer+c.Name, profile)
	}

	sc.Capabilities = cmp.Or(sc.Capabilities, &corev1.Capabilities{})
	has := sc.Capabilities
	if add := without(s.DefaultAddCapabilities, slices.Concat(has.Add, has.Drop)); len(add) > 0 {
		has.Add = append(has.Add, add...)
		a.fill(at+"capabilities.add", add)
	}
	if drop := without(s.RequiredDropCapabilities, has.Drop); len(drop) > 0 {
		has.Drop = append(has.Drop, drop...)
		a.fill(at+"capabilities.drop", drop)
	}
}

func without[T comparable](items, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(unwanted, item) })
}

func (a *Admission) fill(field string, value any) {
	if entry := fmt.Sprintf("%s: %v", field, value); !slices.Contains(a.Filled, entry) {
		a.Filled = append(a.Filled, entry)
	}
}

func fillIn[T any](a *Admission, name string, field **T, value *T) {
	if *field == nil && value != nil {
		*field = value
		a.fill(name, *value)
	}
}

func podSeccomp(pod *corev1.PodTemplateSpec) string {
	return cmp.Or(seccompName(pod.Spec.SecurityContext.SeccompProfile), pod.Annotations[seccompPod])
}

func seccompName(profile *corev1.SeccompProfile) string {
	switch {
	case profile == nil:
		return ""
	case profile.Type == corev1.SeccompProfileTypeRuntimeDefault:
		return runtimeDefault
	case profile.LocalhostProfile != nil:
		return "localhost/" + *profile.LocalhostProfile
	}
	return "unconfined"
}

func seccompField(name string) *corev1.SeccompProfile {
	if file, ok := strings.CutPrefix(name, "localhost/"); ok {
		return &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeLocalhost, LocalhostProfile: &file}
	}
	if name == "unconfined" {
		return &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeUnconfined}
	}
	return &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
}
