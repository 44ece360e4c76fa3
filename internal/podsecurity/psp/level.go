package psp

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/pod-security-admission/api"
)

// hostCapabilities each give a container the run of its node.
var hostCapabilities = []corev1.Capability{anything, "ALL", "SYS_ADMIN", "SYS_MODULE", "SYS_RAWIO"}

func anyHostCapability(capabilities []corev1.Capability) bool {
	return slices.ContainsFunc(capabilities, func(c corev1.Capability) bool { return slices.Contains(hostCapabilities, c) })
}

// Level returns the Pod Security level that the policy amounts to. Only access to the
// host makes it privileged. Nearly every policy leaves SELinux, AppArmor or seccomp
// open, and to answer that with "anything goes" would take all protection away.
func (p *Policy) Level() api.Level {
	s := &p.Spec
	added := slices.Concat(s.AllowedCapabilities, s.DefaultAddCapabilities)
	if s.Privileged || s.HostNetwork || s.HostPID || s.HostIPC || len(s.HostPorts) > 0 ||
		listed(s.Volumes, "hostPath") || anyHostCapability(added) {
		return api.LevelPrivileged
	}
	plainVolumes := []string{"configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "none", "persistentVolumeClaim", "projected", "secret"}
	nonRoot := s.RunAsUser.Rule == mustRunAsNonRoot || s.RunAsUser.Rule == mustRunAs && !s.RunAsUser.Ranges.contain(0)
	if nonRoot && isFalse(s.AllowPrivilegeEscalation) && slices.Contains(s.RequiredDropCapabilities, "ALL") &&
		len(without(added, []corev1.Capability{"NET_BIND_SERVICE"})) == 0 && len(without(s.Volumes, plainVolumes)) == 0 {
		return api.LevelRestricted
	}
	return api.LevelBaseline
}

// HostLevel says whether a pod is privileged or reaches into its node.
func HostLevel(pod *corev1.PodSpec) bool {
	if pod.HostNetwork || pod.HostPID || pod.HostIPC || hasVolume(pod, "hostPath") {
		return true
	}
	if sc := pod.SecurityContext; sc != nil && sc.WindowsOptions != nil && isTrue(sc.WindowsOptions.HostProcess) {
		return true
	}
	for _, c := range containers(pod) {
		if slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }) {
			return true
		}
		if sc := c.SecurityContext; sc != nil && (isTrue(sc.Privileged) || sc.Capabilities != nil && anyHostCapability(sc.Capabilities.Add)) {
			return true
		}
	}
	return false
}

// A Limit is a rule of a policy that no Pod Security level has.
type Limit struct {
	// Field is the rule's name in the policy.
	Field string
	// Binds says whether the rule is what holds the pod back from more than it has. It is
	// nil for rules that show in a pod only by what they fill in.
	Binds func(*corev1.PodSpec) bool
}

// Limits lists what the policy enforces and Pod Security Admission cannot.
func (p *Policy) Limits() []Limit {
	s := &p.Spec
	var limits []Limit
	add := func(field string, set bool, binds func(*corev1.PodSpec) bool) {
		if set {
			limits = append(limits, Limit{field, binds})
		}
	}
	mounts := func(kind string) func(*corev1.PodSpec) bool {
		return func(pod *corev1.PodSpec) bool { return hasVolume(pod, kind) }
	}
	add("runAsUser", s.RunAsUser.Rule == mustRunAs, nil)
	add("runAsGroup", s.RunAsGroup.limited(), nil)
	add("supplementalGroups", s.SupplementalGroups.limited(), nil)
	add("fsGroup", s.FSGroup.limited(), nil)
	add("seLinux", s.SELinux.Rule == mustRunAs, nil)
	add("readOnlyRootFilesystem", s.ReadOnlyRootFilesystem, nil)
	add("allowedHostPaths", len(s.AllowedHostPaths) > 0, mounts("hostPath"))
	add("allowedFlexVolumes", len(s.AllowedFlexVolumes) > 0, mounts("flexVolume"))
	add("allowedCSIDrivers", len(s.AllowedCSIDrivers) > 0, mounts("csi"))
	add("forbiddenSysctls", len(s.ForbiddenSysctls) > 0, func(pod *corev1.PodSpec) bool {
		return pod.SecurityContext != nil && len(pod.SecurityContext.Sysctls) > 0
	})
	add("runtimeClass", s.RuntimeClass != nil && !slices.Contains(s.RuntimeClass.Allowed, anything), func(pod *corev1.PodSpec) bool {
		return pod.RuntimeClassName != nil
	})
	return limits
}
