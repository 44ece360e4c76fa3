package psp

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// containers returns a pod's containers, the init ones first.
func containers(pod *corev1.PodSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func containerNamed(pod *corev1.PodTemplateSpec, name string) *corev1.Container {
	for _, c := range containers(&pod.Spec) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

func isTrue(b *bool) bool  { return b != nil && *b }
func isFalse(b *bool) bool { return b != nil && !*b }

// Contradictory says whether a pod is privileged and may not escalate, which a policy's
// default can bring about. The API server refuses that.
func Contradictory(pod *corev1.PodSpec) bool {
	return slices.ContainsFunc(containers(pod), func(c *corev1.Container) bool {
		sc := c.SecurityContext
		return sc != nil && isTrue(sc.Privileged) && isFalse(sc.AllowPrivilegeEscalation)
	})
}

// volumeKind returns a policy's word for a volume's source.
func volumeKind(v *corev1.Volume) string {
	var source map[string]json.RawMessage
	if raw, err := json.Marshal(v.VolumeSource); err == nil && json.Unmarshal(raw, &source) == nil {
		for kind := range source {
			if kind == "cephfs" {
				return "cephFS"
			}
			return kind
		}
	}
	return "emptyDir"
}

func hasVolume(pod *corev1.PodSpec, kind string) bool {
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return volumeKind(&v) == kind })
}

// needsGroups says whether a pod has a volume that it may be unable to use without its
// fsGroup and supplemental groups: storage, or files that not everyone may read.
func needsGroups(pod *corev1.PodSpec) bool {
	const othersMayRead = 0o004
	private := func(mode *int32) bool { return mode != nil && *mode&othersMayRead == 0 }
	keys := func(items []corev1.KeyToPath) bool {
		return slices.ContainsFunc(items, func(i corev1.KeyToPath) bool { return private(i.Mode) })
	}
	fields := func(items []corev1.DownwardAPIVolumeFile) bool {
		return slices.ContainsFunc(items, func(i corev1.DownwardAPIVolumeFile) bool { return private(i.Mode) })
	}
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		switch {
		case v.Secret != nil:
			return private(v.Secret.DefaultMode) || keys(v.Secret.Items)
		case v.ConfigMap != nil:
			return private(v.ConfigMap.DefaultMode) || keys(v.ConfigMap.Items)
		case v.DownwardAPI != nil:
			return private(v.DownwardAPI.DefaultMode) || fields(v.DownwardAPI.Items)
		case v.Projected != nil:
			return private(v.Projected.DefaultMode) || slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool {
				return s.Secret != nil && keys(s.Secret.Items) || s.ConfigMap != nil && keys(s.ConfigMap.Items) || s.DownwardAPI != nil && fields(s.DownwardAPI.Items)
			})
		}
		return volumeKind(&v) != "emptyDir"
	})
}

// AsSubmitted returns a running pod without the defaults of the policy that admitted it.
// The API server records which fields each client sent before admission runs, so a
// field that no client owns was filled in. A pod without that record is returned as it is.
// Where a webhook has added a container, any of the usable policies may have run first.
func AsSubmitted(pod *corev1.Pod, p *Policy, usable []*Policy) *corev1.PodTemplateSpec {
	stored := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	stored.ManagedFields = nil
	t := stored.DeepCopy()
	var sent owned
	for _, entry := range pod.ManagedFields {
		var fields map[string]any
		if entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil {
			sent = append(sent, fields)
		}
	}
	spec := sent.at("f:spec")
	if spec.at("f:containers") == nil {
		return t
	}
	for key := range t.Annotations {
		if sent.at("f:metadata").at("f:annotations").at("f:"+key) == nil {
			delete(t.Annotations, key)
		}
	}
	forget(spec, "runtimeClassName", &t.Spec.RuntimeClassName)
	if sc := t.Spec.SecurityContext; sc != nil {
		fields := spec.at("f:securityContext")
		forget(fields, "fsGroup", &sc.FSGroup)
		forget(fields, "supplementalGroups", &sc.SupplementalGroups)
		forget(fields, "seLinuxOptions", &sc.SELinuxOptions)
		forget(fields, "seccompProfile", &sc.SeccompProfile)
	}
	suspects := []*Policy{p}
	for _, c := range containers(&t.Spec) {
		key := `k:{"name":"` + c.Name + `"}`
		container := slices.Concat(spec.at("f:containers").at(key), spec.at("f:initContainers").at(key))
		if container == nil {
			suspects = append(slices.Clone(usable), p)
		}
		if sc := c.SecurityContext; sc != nil {
			fields := container.at("f:securityContext")
			forget(fields, "runAsUser", &sc.RunAsUser)
			forget(fields, "runAsGroup", &sc.RunAsGroup)
			forget(fields, "runAsNonRoot", &sc.RunAsNonRoot)
			forget(fields, "readOnlyRootFilesystem", &sc.ReadOnlyRootFilesystem)
			forget(fields, "allowPrivilegeEscalation", &sc.AllowPrivilegeEscalation)
			if sc.Capabilities != nil {
				forget(fields.at("f:capabilities"), "add", &sc.Capabilities.Add)
				forget(fields.at("f:capabilities"), "drop", &sc.Capabilities.Drop)
			}
		}
	}
	for _, c := range containers(&t.Spec) {
		for _, suspect := range suspects {
			if sc := c.SecurityContext; sc != nil && sc.Capabilities != nil {
				sc.Capabilities.Add = unmerged(sc.Capabilities.Add, suspect.Spec.DefaultAddCapabilities)
				sc.Capabilities.Drop = unmerged(sc.Capabilities.Drop, suspect.Spec.RequiredDropCapabilities)
			}
		}
	}
	return Unfilled(stored, t, suspects...)
}

// unmerged returns the least that a client may have sent of a list. The record says only
// that it sent one, and a policy that adds to it leaves it sorted.
func unmerged(list, added []corev1.Capability) []corev1.Capability {
	if len(list) < 2 || !slices.IsSorted(list) {
		return list
	}
	if rest := without(list, added); len(rest) > 0 {
		return rest
	}
	return list[1:]
}

// owned is one place in the field sets of all of an object's managers.
type owned []map[string]any

func (o owned) at(key string) owned {
	var inner owned
	for _, fields := range o {
		if child, ok := fields[key].(map[string]any); ok {
			inner = append(inner, child)
		}
	}
	return inner
}

func forget[T any](sent owned, name string, field *T) {
	if sent.at("f:"+name) == nil {
		*field = *new(T)
	}
}
