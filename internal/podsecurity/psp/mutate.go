package psp

import (
	"cmp"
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
	Pod     *corev1.PodTemplateSpec
	changed bool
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
		case !a.changed:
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
		sc.SupplementalGroups, a.changed = []int64{*id}, true
	}
	fillIn(a, &sc.FSGroup, s.FSGroup.filledIn())
	if s.SELinux.Rule == mustRunAs {
		fillIn(a, &sc.SELinuxOptions, s.SELinux.Options)
	}
	// A policy writes the annotation, even for a profile that the pod's field names. The API
	// server copies that to the field, where Pod Security Admission looks.
	if profile := cmp.Or(podSeccomp(pod), p.Annotations[seccompDefault]); profile != "" && pod.Annotations[seccompPod] == "" {
		sc.SeccompProfile, pod.Annotations[seccompPod], a.changed = seccompField(profile), profile, true
	}
	if s.RuntimeClass != nil {
		fillIn(a, &pod.Spec.RuntimeClassName, s.RuntimeClass.Default)
	}
	for _, c := range containers(&pod.Spec) {
		p.mutateContainer(a, c)
	}
	return a
}

func (p *Policy) mutateContainer(a *Admission, c *corev1.Container) {
	c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	s, sc, pod := &p.Spec, c.SecurityContext, a.Pod.Spec.SecurityContext

	if pod.RunAsUser == nil {
		fillIn(a, &sc.RunAsUser, s.RunAsUser.filledIn())
	}
	if pod.RunAsGroup == nil {
		fillIn(a, &sc.RunAsGroup, s.RunAsGroup.filledIn())
	}
	if s.RunAsUser.Rule == mustRunAsNonRoot && pod.RunAsNonRoot == nil && cmp.Or(sc.RunAsUser, pod.RunAsUser) == nil {
		fillIn(a, &sc.RunAsNonRoot, new(true))
	}
	if s.ReadOnlyRootFilesystem {
		fillIn(a, &sc.ReadOnlyRootFilesystem, new(true))
	}
	fillIn(a, &sc.AllowPrivilegeEscalation, s.DefaultAllowPrivilegeEscalation)
	if isFalse(s.AllowPrivilegeEscalation) {
		fillIn(a, &sc.AllowPrivilegeEscalation, new(false))
	}
	if profile := p.Annotations[appArmorDefault]; profile != "" && a.Pod.Annotations[appArmorContainer+c.Name] == "" {
		a.Pod.Annotations[appArmorContainer+c.Name], a.changed = profile, true
	}

	sc.Capabilities = cmp.Or(sc.Capabilities, &corev1.Capabilities{})
	has := sc.Capabilities
	if add := without(s.DefaultAddCapabilities, slices.Concat(has.Add, has.Drop)); len(add) > 0 {
		has.Add, a.changed = append(has.Add, add...), true
	}
	if drop := without(s.RequiredDropCapabilities, has.Drop); len(drop) > 0 {
		has.Drop, a.changed = append(has.Drop, drop...), true
	}
}

func without[T comparable](items, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return slices.Contains(unwanted, item) })
}

func fillIn[T any](a *Admission, field **T, value *T) {
	if *field == nil && value != nil {
		*field, a.changed = value, true
	}
}

func podSeccomp(pod *corev1.PodTemplateSpec) string {
	return cmp.Or(seccompName(cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{}).SeccompProfile), pod.Annotations[seccompPod])
}

func containerSeccomp(pod *corev1.PodTemplateSpec, c *corev1.Container) string {
	return cmp.Or(seccompName(cmp.Or(c.SecurityContext, &corev1.SecurityContext{}).SeccompProfile), pod.Annotations[seccompContainer+c.Name], podSeccomp(pod))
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
