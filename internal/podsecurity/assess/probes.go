package assess

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// ProbeName names the probe pods, their namespace and their PSP.
const ProbeName = "certwright-probe"

// The kinds of probe, in the order in which a cause lists them.
const (
	privileged   = "privileged"
	host         = "host"
	root         = "root"
	escalation   = "escalation"
	capabilities = "capabilities"
)

// A probe is a plain pod that asks for one thing, and leaves the rest to a policy's defaults.
type probe struct {
	kind, name string
	pod        *corev1.PodTemplateSpec
	// granted marks one that is made from a policy, to see whether that grant is lost.
	granted bool
	trial   *trial
}

func newProbe(kind, name string, edit func(*corev1.PodSpec, *corev1.SecurityContext)) *probe {
	sc := &corev1.SecurityContext{}
	pod := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		AutomountServiceAccountToken: new(false), Containers: []corev1.Container{{Name: "probe", Image: ProbeName, SecurityContext: sc}},
	}}
	edit(&pod.Spec, sc)
	return &probe{kind: kind, name: name, pod: pod, trial: &trial{}}
}

func hostPathProbe(path string) *probe {
	return newProbe(host, "hostPath "+path, func(pod *corev1.PodSpec, _ *corev1.SecurityContext) {
		pod.Volumes = []corev1.Volume{{Name: "host", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}}}}
	})
}

func hostPortProbe(port int64) *probe {
	return newProbe(host, fmt.Sprint("hostPort ", port), func(pod *corev1.PodSpec, _ *corev1.SecurityContext) {
		pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: int32(port)}}
	})
}

func capabilityProbe(name corev1.Capability) *probe {
	return newProbe(capabilities, string(name), func(_ *corev1.PodSpec, sc *corev1.SecurityContext) {
		sc.Capabilities = &corev1.Capabilities{Add: []corev1.Capability{name}}
	})
}

// probesFor returns the fixed probes, privileged first, and then those for the policies' narrower grants.
func probesFor(policies []*psp.Policy) []*probe {
	type (
		pod     = *corev1.PodSpec
		context = *corev1.SecurityContext
	)
	probes := []*probe{
		newProbe(privileged, privileged, func(_ pod, sc context) { sc.Privileged, sc.AllowPrivilegeEscalation = new(true), new(true) }),
		newProbe(host, "hostPID", func(p pod, _ context) { p.HostPID = true }),
		newProbe(host, "hostIPC", func(p pod, _ context) { p.HostIPC = true }),
		newProbe(host, "hostNetwork", func(p pod, _ context) { p.HostNetwork = true }),
		hostPathProbe("/"), hostPortProbe(80),
		newProbe(root, root, func(_ pod, sc context) { sc.RunAsUser = new(int64(0)) }),
		newProbe(escalation, escalation, func(_ pod, sc context) { sc.AllowPrivilegeEscalation = new(true) }),
		capabilityProbe("SYS_ADMIN"),
	}
	// A container has CHOWN without asking, unless every policy takes it away.
	if !slices.ContainsFunc(policies, func(p *psp.Policy) bool {
		return !slices.Contains(p.Spec.RequiredDropCapabilities, "ALL") && !slices.Contains(p.Spec.RequiredDropCapabilities, "CHOWN")
	}) {
		probes = append(probes, capabilityProbe("CHOWN"))
	}
	grant := func(p *probe) {
		if p.granted = true; !slices.ContainsFunc(probes, func(other *probe) bool { return other.name == p.name }) {
			probes = append(probes, p)
		}
	}
	for _, p := range policies {
		if paths := p.Spec.AllowedHostPaths; len(paths) > 0 {
			grant(hostPathProbe(paths[0].PathPrefix))
		}
		if ports := p.Spec.HostPorts; len(ports) > 0 && ports[0].Max > 0 && (ports[0].Min > 80 || ports[0].Max < 80) {
			grant(hostPortProbe(ports[0].Max))
		}
		for _, name := range p.Spec.AllowedCapabilities {
			// Every level allows the second.
			if name != "*" && name != "NET_BIND_SERVICE" {
				grant(capabilityProbe(name))
			}
		}
	}
	return probes
}

// A grantee shares its probes with all who have the same policies under the same conditions.
type grantee struct {
	psp.Grantee
	probes []*probe
}

// AddProbes makes a question of each probe, for each distinct set of grants. Call it once, after the last AddNamespace.
func (a *Assessor) AddProbes() {
	if !a.compares() {
		return
	}
	const attempts = 3
	type set struct {
		probes    []*probe
		questions []*Question
	}
	sets, contents, content := map[string]*set{}, map[string]int{}, map[*psp.Policy]int{}
	for _, p := range a.policies {
		text := p.Content()
		if contents[text] == 0 {
			contents[text] = len(contents) + 1
		}
		content[p] = contents[text]
	}
	for _, name := range a.Names() {
		n := a.namespaces[name]
		for _, g := range a.grants.Grantees(name) {
			key := fmt.Sprint(n.enforced, n.meta.Labels[api.EnforceLevelLabel] == "", a.Guards[name], slices.Contains(a.Exemptions.Namespaces, name), n.hooks)
			for _, p := range g.Policies {
				key += fmt.Sprint(" ", content[p])
			}
			s := sets[key]
			if s == nil {
				s = &set{probes: probesFor(g.Policies)}
				for _, p := range s.probes {
					s.questions = append(s.questions, &Question{trial: p.trial, pod: p.pod, usable: g.Policies})
				}
				sets[key], a.questions = s, append(a.questions, s.questions...)
			}
			n.grantees = append(n.grantees, grantee{g, s.probes})
			if len(s.questions[0].places) < attempts {
				at := a.placeOf(n, g)
				for _, q := range s.questions {
					q.places = append(q.places, at)
				}
			}
		}
	}
}

// Mirror makes a pod claim to mirror a static one. Such a pod needs no service account,
// and both kinds of admission treat it like any other.
func Mirror(pod *corev1.PodTemplateSpec) {
	pod.Annotations, pod.Spec.NodeName = map[string]string{corev1.MirrorPodAnnotationKey: ProbeName}, ProbeName
}

// placeOf says how to ask with exactly a grantee's policies. It borrows the name of a
// controller, which may make pods everywhere. There is no user if no controller will do.
func (a *Assessor) placeOf(n *namespace, g psp.Grantee) place {
	name := n.meta.Name
	at := place{n: n, name: ProbeName, adapt: Mirror, as: Identity{Groups: psp.AccountGroups(name)}}
	adds := func(user string) bool {
		return slices.ContainsFunc(a.grants.ForUser(name, user), func(p *psp.Policy) bool { return !slices.Contains(g.Policies, p) })
	}
	users := []string{g.Name}
	if g.Kind != rbacv1.UserKind {
		users = nil
		for _, kind := range Kinds() {
			users = append(users, psp.AccountUser("kube-system", kind.Creator))
		}
	}
	switch g.Kind {
	case rbacv1.GroupKind:
		at.as.Groups = append(at.as.Groups, g.Name)
	case rbacv1.ServiceAccountKind:
		at.adapt = func(pod *corev1.PodTemplateSpec) { pod.Spec.ServiceAccountName = g.Name }
		if adds(psp.AccountUser(name, g.Name)) {
			return at
		}
	}
	if i := slices.IndexFunc(users, func(user string) bool { return !adds(user) && !slices.Contains(a.Exemptions.Users, user) }); i >= 0 {
		at.as.User = users[i]
	}
	return at
}

// kindsOf returns the kinds of the probes that meet a condition.
func kindsOf(probes []*probe, holds func(*probe) bool) []string {
	return slices.DeleteFunc([]string{privileged, host, root, escalation, capabilities}, func(kind string) bool {
		return !slices.ContainsFunc(probes, func(p *probe) bool { return p.kind == kind && holds(p) })
	})
}

func inWords(kinds []string) string {
	words := map[string]string{privileged: "are privileged", host: "reach into the node", root: "run as root", escalation: "may escalate", capabilities: "add capabilities"}
	var list []string
	for _, kind := range kinds {
		list = append(list, words[kind])
	}
	if last := len(list) - 1; last > 0 {
		return "pods that " + strings.Join(list[:last], ", ") + " or " + list[last]
	}
	return "pods that " + list[0]
}
