package psp

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// allows validates a pod that mutate has filled in.
func (p *Policy) allows(t *corev1.PodTemplateSpec) bool {
	s, pod, sc := &p.Spec, &t.Spec, t.Spec.SecurityContext
	refused := pod.HostNetwork && !s.HostNetwork || pod.HostPID && !s.HostPID || pod.HostIPC && !s.HostIPC ||
		!s.FSGroup.allows(sc.FSGroup) ||
		slices.ContainsFunc(sc.SupplementalGroups, func(id int64) bool { return !s.SupplementalGroups.allows(&id) }) ||
		!p.allowsSeccomp(podSeccomp(t)) || !s.SELinux.allows(sc.SELinuxOptions) ||
		slices.ContainsFunc(sc.Sysctls, func(c corev1.Sysctl) bool { return !s.allowsSysctl(c.Name) }) ||
		slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return !s.allowsVolume(pod, &v) }) ||
		s.RuntimeClass != nil && pod.RuntimeClassName != nil && !listed(s.RuntimeClass.Allowed, *pod.RuntimeClassName)
	return !refused && !slices.ContainsFunc(containers(pod), func(c *corev1.Container) bool {
		return !s.allowsIdentity(sc, c.SecurityContext) || !s.allowsPowers(pod, c) || !p.allowsProfiles(t, c)
	})
}

func (ids IDs) allows(id *int64) bool {
	return !ids.limited() || id == nil || ids.Ranges.contain(*id)
}

func (rule SELinux) allows(label *corev1.SELinuxOptions) bool {
	return rule.Rule != mustRunAs || rule.Options == nil || label != nil && *label == *rule.Options
}

func (s *Spec) allowsIdentity(pod *corev1.PodSecurityContext, c *corev1.SecurityContext) bool {
	user, nonRoot := cmp.Or(c.RunAsUser, pod.RunAsUser), cmp.Or(c.RunAsNonRoot, pod.RunAsNonRoot)
	if s.RunAsUser.Rule == mustRunAsNonRoot {
		if user != nil && *user == 0 || isFalse(nonRoot) {
			return false
		}
	} else if !s.RunAsUser.allows(user) {
		return false
	}
	return s.RunAsGroup.allows(cmp.Or(c.RunAsGroup, pod.RunAsGroup)) && s.SELinux.allows(cmp.Or(c.SELinuxOptions, pod.SELinuxOptions))
}

func (s *Spec) allowsPowers(pod *corev1.PodSpec, c *corev1.Container) bool {
	sc := c.SecurityContext
	addable := slices.Concat(s.AllowedCapabilities, s.DefaultAddCapabilities)
	refused := isTrue(sc.Privileged) && !s.Privileged ||
		isTrue(sc.AllowPrivilegeEscalation) && isFalse(s.AllowPrivilegeEscalation) ||
		s.ReadOnlyRootFilesystem && !isTrue(sc.ReadOnlyRootFilesystem) ||
		sc.ProcMount != nil && *sc.ProcMount != corev1.DefaultProcMount && !slices.Contains(s.AllowedProcMountTypes, *sc.ProcMount) ||
		slices.ContainsFunc(sc.Capabilities.Add, func(c corev1.Capability) bool { return !listed(addable, c) }) ||
		slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool {
			if pod.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			return port.HostPort > 0 && !s.HostPorts.contain(int64(port.HostPort))
		})
	return !refused
}

func (p *Policy) allowsProfiles(t *corev1.PodTemplateSpec, c *corev1.Container) bool {
	if allowed, set := p.Annotations[appArmorAllowed]; set && !slices.Contains(strings.Split(allowed, ","), t.Annotations[appArmorContainer+c.Name]) {
		return false
	}
	return p.allowsSeccomp(containerSeccomp(t, c))
}

func (s *Spec) allowsSysctl(name string) bool {
	matches := func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, anything)
		return name == pattern || wild && strings.HasPrefix(name, prefix)
	}
	safe := []string{
		"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.ip_unprivileged_port_start",
		"net.ipv4.ping_group_range", "net.ipv4.tcp_syncookies",
	}
	return !slices.ContainsFunc(s.ForbiddenSysctls, matches) && (slices.Contains(safe, name) || slices.ContainsFunc(s.AllowedUnsafeSysctls, matches))
}

func (s *Spec) allowsVolume(pod *corev1.PodSpec, v *corev1.Volume) bool {
	switch {
	case v.Projected != nil && strings.HasPrefix(v.Name, "kube-api-access-") && listed(s.Volumes, "secret"):
		// The service account's token counts as the secret that it once was.
		return true
	case !listed(s.Volumes, volumeKind(v)):
		return false
	case v.HostPath != nil && len(s.AllowedHostPaths) > 0:
		return slices.ContainsFunc(s.AllowedHostPaths, func(allowed HostPath) bool {
			inside := strings.HasPrefix(v.HostPath.Path+"/", strings.TrimSuffix(allowed.PathPrefix, "/")+"/")
			return inside && (!allowed.ReadOnly || !writes(pod, v.Name))
		})
	case v.FlexVolume != nil && len(s.AllowedFlexVolumes) > 0:
		return slices.Contains(s.AllowedFlexVolumes, FlexDriver{v.FlexVolume.Driver})
	case v.CSI != nil && len(s.AllowedCSIDrivers) > 0:
		return slices.Contains(s.AllowedCSIDrivers, CSIDriver{v.CSI.Driver})
	}
	return true
}

func writes(pod *corev1.PodSpec, volume string) bool {
	return slices.ContainsFunc(containers(pod), func(c *corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && !m.ReadOnly })
	})
}
