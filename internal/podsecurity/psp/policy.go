// Package psp understands PodSecurityPolicies, which Kubernetes' current libraries no
// longer do: what level one amounts to, who may use it, and what it does to a pod.
// It does no I/O.
package psp

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Annotations that PodSecurityPolicy reads or writes.
const (
	// AdmittedBy, on a pod, names the policy that admitted it.
	AdmittedBy = "kubernetes.io/psp"
	// SeccompAllowed, on a policy, lists the seccomp profiles that pods may ask for.
	SeccompAllowed = "seccomp.security.alpha.kubernetes.io/allowedProfileNames"

	seccompDefault  = "seccomp.security.alpha.kubernetes.io/defaultProfileName"
	appArmorAllowed = "apparmor.security.beta.kubernetes.io/allowedProfileNames"
	appArmorDefault = "apparmor.security.beta.kubernetes.io/defaultProfileName"
)

const (
	runAsAny         = "RunAsAny"
	mustRunAs        = "MustRunAs"
	mustRunAsNonRoot = "MustRunAsNonRoot"
	runtimeDefault   = "runtime/default"
	dockerDefault    = "docker/default"
	anything         = "*"
)

// A Policy is a policy/v1beta1 PodSecurityPolicy.
type Policy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

// A Spec is what a Policy allows, demands and fills in.
type Spec struct {
	Privileged                      bool                   `json:"privileged,omitempty"`
	HostNetwork                     bool                   `json:"hostNetwork,omitempty"`
	HostPID                         bool                   `json:"hostPID,omitempty"`
	HostIPC                         bool                   `json:"hostIPC,omitempty"`
	HostPorts                       Ranges                 `json:"hostPorts,omitempty"`
	DefaultAddCapabilities          []corev1.Capability    `json:"defaultAddCapabilities,omitempty"`
	RequiredDropCapabilities        []corev1.Capability    `json:"requiredDropCapabilities,omitempty"`
	AllowedCapabilities             []corev1.Capability    `json:"allowedCapabilities,omitempty"`
	Volumes                         []string               `json:"volumes,omitempty"`
	SELinux                         SELinux                `json:"seLinux"`
	RunAsUser                       IDs                    `json:"runAsUser"`
	RunAsGroup                      IDs                    `json:"runAsGroup,omitzero"`
	SupplementalGroups              IDs                    `json:"supplementalGroups"`
	FSGroup                         IDs                    `json:"fsGroup"`
	ReadOnlyRootFilesystem          bool                   `json:"readOnlyRootFilesystem,omitempty"`
	DefaultAllowPrivilegeEscalation *bool                  `json:"defaultAllowPrivilegeEscalation,omitempty"`
	AllowPrivilegeEscalation        *bool                  `json:"allowPrivilegeEscalation,omitempty"`
	AllowedHostPaths                []HostPath             `json:"allowedHostPaths,omitempty"`
	AllowedFlexVolumes              []FlexDriver           `json:"allowedFlexVolumes,omitempty"`
	AllowedCSIDrivers               []CSIDriver            `json:"allowedCSIDrivers,omitempty"`
	AllowedUnsafeSysctls            []string               `json:"allowedUnsafeSysctls,omitempty"`
	ForbiddenSysctls                []string               `json:"forbiddenSysctls,omitempty"`
	AllowedProcMountTypes           []corev1.ProcMountType `json:"allowedProcMountTypes,omitempty"`
	RuntimeClass                    *RuntimeClass          `json:"runtimeClass,omitempty"`
}

// The parts of a Spec.
type (
	// A Range includes both of its ends.
	Range struct {
		Min int64 `json:"min"`
		Max int64 `json:"max"`
	}
	// Ranges are the ports or IDs that are allowed.
	Ranges []Range
	// IDs is a rule for users or groups.
	IDs struct {
		Rule   string `json:"rule"`
		Ranges Ranges `json:"ranges,omitempty"`
	}
	// SELinux is the rule for SELinux labels.
	SELinux struct {
		Rule    string                 `json:"rule"`
		Options *corev1.SELinuxOptions `json:"seLinuxOptions,omitempty"`
	}
	// A HostPath is a part of the node's file system that pods may mount.
	HostPath struct {
		PathPrefix string `json:"pathPrefix"`
		ReadOnly   bool   `json:"readOnly,omitempty"`
	}
	// A FlexDriver is an allowed FlexVolume driver.
	FlexDriver struct {
		Driver string `json:"driver"`
	}
	// A CSIDriver is a driver allowed for inline volumes.
	CSIDriver struct {
		Name string `json:"name"`
	}
	// RuntimeClass limits and defaults a pod's runtime class.
	RuntimeClass struct {
		Allowed []string `json:"allowedRuntimeClassNames"`
		Default *string  `json:"defaultRuntimeClassName,omitempty"`
	}
)

func (r Ranges) contain(n int64) bool {
	return slices.ContainsFunc(r, func(r Range) bool { return r.Min <= n && n <= r.Max })
}

func (ids IDs) limited() bool { return ids.Rule != "" && ids.Rule != runAsAny }

// filledIn returns the ID that the rule gives to a pod that has none.
func (ids IDs) filledIn() *int64 {
	if ids.Rule != mustRunAs || len(ids.Ranges) == 0 {
		return nil
	}
	return new(ids.Ranges[0].Min)
}

func listed[T ~string](list []T, item T) bool {
	return slices.Contains(list, item) || slices.Contains(list, anything)
}

// Unrestricted returns a policy that admits every pod and changes none.
func Unrestricted(name string) *Policy {
	free := IDs{Rule: runAsAny}
	return &Policy{
		TypeMeta:   metav1.TypeMeta{APIVersion: "policy/v1beta1", Kind: "PodSecurityPolicy"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{SeccompAllowed: anything}},
		Spec: Spec{
			Privileged: true, HostNetwork: true, HostPID: true, HostIPC: true, HostPorts: Ranges{{0, 65535}},
			AllowedCapabilities: []corev1.Capability{anything}, Volumes: []string{anything}, AllowedUnsafeSysctls: []string{anything},
			AllowedProcMountTypes: []corev1.ProcMountType{corev1.DefaultProcMount, corev1.UnmaskedProcMount},
			SELinux:               SELinux{Rule: runAsAny}, RunAsUser: free, SupplementalGroups: free, FSGroup: free,
		},
	}
}

// allowsSeccomp says whether a pod may have the profile; "" is none.
func (p *Policy) allowsSeccomp(profile string) bool {
	value, set := p.Annotations[SeccompAllowed]
	if !set {
		return profile == ""
	}
	allowed := strings.Split(value, ",")
	if profile == runtimeDefault || profile == dockerDefault {
		return listed(allowed, runtimeDefault) || listed(allowed, dockerDefault)
	}
	return listed(allowed, profile)
}

// WithSeccompFix returns the policy as it is once SeccompFix is applied, under the same name.
func (p *Policy) WithSeccompFix() *Policy {
	value, needed := p.SeccompFix()
	if !needed {
		return p
	}
	fixed := *p
	fixed.Annotations = labels.Merge(p.Annotations, labels.Set{SeccompAllowed: value})
	return &fixed
}

// Content is the same for two policies that differ only in name.
func (p *Policy) Content() string {
	text, _ := json.Marshal([]any{p.Spec, p.Annotations[SeccompAllowed], p.Annotations[seccompDefault], p.Annotations[appArmorAllowed], p.Annotations[appArmorDefault]}) // These are plain values.
	return string(text)
}

// SeccompFix returns the value of SeccompAllowed that adds the runtime's default profile,
// which the restricted level demands, and whether the policy needs it.
func (p *Policy) SeccompFix() (value string, needed bool) {
	value = runtimeDefault + "," + p.Annotations[SeccompAllowed]
	if p.allowsSeccomp("") {
		// Pods without a profile must stay legal, and the API server refuses a list with an
		// empty entry. That leaves "*", which gives little away: no profile means unconfined.
		value = anything
	}
	return value, !p.allowsSeccomp(runtimeDefault)
}
