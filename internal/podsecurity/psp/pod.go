package psp

import (
	"encoding/json"
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

func containers(pod *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func isTrue(b *bool) bool { return b != nil && *b }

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

// NeedsGroups says whether a pod has a volume that it may be unable to use without its
// fsGroup and supplemental groups: storage, or files that not everyone may read.
func NeedsGroups(pod *corev1.PodSpec) bool {
	const othersMayRead = 0o004
	private := func(mode *int32, items []corev1.KeyToPath) bool {
		return mode != nil && *mode&othersMayRead == 0 ||
			slices.ContainsFunc(items, func(i corev1.KeyToPath) bool { return i.Mode != nil && *i.Mode&othersMayRead == 0 })
	}
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		switch {
		case v.Secret != nil:
			return private(v.Secret.DefaultMode, v.Secret.Items)
		case v.ConfigMap != nil:
			return private(v.ConfigMap.DefaultMode, v.ConfigMap.Items)
		case v.Projected != nil:
			return private(v.Projected.DefaultMode, nil)
		case v.DownwardAPI != nil:
			return private(v.DownwardAPI.DefaultMode, nil)
		}
		return volumeKind(&v) != "emptyDir"
	})
}

// AsSubmitted returns a running pod without the security settings that admission gave
// it. The API server records which fields each client sent before admission runs, so a
// field that no client owns was filled in. A pod without that record is returned as it is.
func AsSubmitted(pod *corev1.Pod) *corev1.PodTemplateSpec {
	t := (&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}).DeepCopy()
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
	if sc := t.Spec.SecurityContext; sc != nil {
		fields := spec.at("f:securityContext")
		forget(fields, "fsGroup", &sc.FSGroup)
		forget(fields, "supplementalGroups", &sc.SupplementalGroups)
		forget(fields, "seLinuxOptions", &sc.SELinuxOptions)
		if sent.at("f:metadata").at("f:annotations").at("f:"+seccompPod) == nil && fields.at("f:seccompProfile") == nil {
			sc.SeccompProfile = nil
			delete(t.Annotations, seccompPod)
		}
	}
	for c := range containers(&t.Spec) {
		key := `k:{"name":"` + c.Name + `"}`
		container := slices.Concat(spec.at("f:containers").at(key), spec.at("f:initContainers").at(key))
		// A container that nobody sent is a webhook's, and will be injected the same way again.
		if sc := c.SecurityContext; sc != nil && container != nil {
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
	return t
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
