package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/helm"
	"github.com/certwright/certwright/internal/podsecurity/kube"
	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// A cluster is what a survey finds. The steps keep it up to date.
type cluster struct {
	release string
	minor   int
	// policies and grants leave out our own objects, so that a plan is the same before and after them.
	policies []*psp.Policy
	grants   *psp.Grants
	// ours holds the paths of those of our objects that exist.
	ours map[string]bool
	// enforcing is true while the PSP admission plugin may be on.
	enforcing bool
	// handedOver is when step b ended, right after its probes had passed.
	handedOver time.Time

	namespaces   []*assess.Namespace
	defaultLevel api.Level
	releases     []*helm.Release
	// rancher is true if Rancher made the machines.
	rancher bool
	// kubeadm is the ClusterConfiguration from which "kubeadm upgrade" writes the API server's flags.
	kubeadm string
}

func (c *cluster) hasPSP() bool { return c.minor < firstWithoutPSP }

// settled says whether PSP has stopped limiting and changing pods.
func (c *cluster) settled() bool {
	return !c.enforcing || !slices.ContainsFunc(bypass(), func(o object) bool { return !c.ours[o.path()] })
}

func (m *migration) survey() (err error) {
	if m.release, m.minor, err = m.client.Version(m); err != nil {
		return err
	}
	if m.minor < firstWithAdmission {
		return fmt.Errorf("%s runs Kubernetes %s, which is unsupported: Pod Security Admission needs 1.23 or later, so upgrade to 1.24 first", m.client.Server, m.release)
	}
	if err := m.client.Require(m, "make a plan", m.readPermissions()); err != nil {
		return err
	}
	for _, read := range []func() error{m.identify, m.readPolicies, m.readWorkloads, m.readReleases, m.readInstaller} {
		if err := read(); err != nil {
			return err
		}
	}
	m.checkChoices()
	return nil
}

func (m *migration) readPolicies() error {
	m.ours = map[string]bool{}
	own := func(r kube.Resource, name string) bool {
		if name != bypassName && name != probeName {
			return false
		}
		m.ours[r.Path("", name)] = true
		return true
	}
	if m.hasPSP() {
		err := kube.Each(m, m.client, kube.PodSecurityPolicies, kube.Filter{}, func(p *psp.Policy) {
			if !own(kube.PodSecurityPolicies, p.Name) {
				m.policies = append(m.policies, p)
			}
		})
		if err != nil {
			return err
		}
		if m.enforcing, err = m.pluginEnabled(len(m.policies)+len(m.ours) > 0); err != nil {
			return err
		}
	}
	m.grants = psp.NewGrants(m.policies)
	for _, r := range []kube.Resource{kube.ClusterRoles, kube.Roles} {
		err := kube.Each(m, m.client, r, kube.Filter{}, func(role *rbacv1.Role) {
			if role.Namespace != "" || !own(r, role.Name) {
				m.grants.AddRole(role)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, r := range []kube.Resource{kube.ClusterRoleBindings, kube.RoleBindings} {
		err := kube.Each(m, m.client, r, kube.Filter{}, func(binding *rbacv1.RoleBinding) {
			if binding.Namespace != "" || !own(r, binding.Name) {
				m.grants.AddBinding(binding)
			} else if binding.Name == bypassName {
				m.handedOver = binding.CreationTimestamp.Time
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func resourceOf(kind assess.Kind) kube.Resource {
	return kube.Resource{Group: kind.Group, Version: "v1", Name: kind.Resource}
}

func (m *migration) readWorkloads() error {
	a, err := assess.New(m.minor, m.policies, m.grants)
	if err != nil {
		return err
	}
	err = kube.Each(m, m.client, kube.Namespaces, kube.Filter{}, func(ns *corev1.Namespace) {
		switch {
		case ns.DeletionTimestamp != nil:
			// No pod can be made there, whatever the policies say.
		case isProbeNamespace(ns):
			m.ours[kube.Namespaces.Path("", ns.Name)] = true
		default:
			a.AddNamespace(ns)
		}
	})
	if err != nil {
		return err
	}
	for _, kind := range assess.Kinds() {
		if err := kube.Each(m, m.client, resourceOf(kind), kube.Filter{}, func(o *assess.Object) { a.AddWorkload(kind, o) }); err != nil {
			return err
		}
	}
	if err := kube.Each(m, m.client, kube.Pods, kube.Filter{}, a.AddPod); err != nil {
		return err
	}
	choices := assess.Choices{Exempt: m.request.ExemptNamespaces, Accept: m.request.AcceptBlockers, Settled: m.settled()}
	if choices.Settled {
		if choices.Defaults, err = m.enforcedLevels(a.Unlabelled()); err != nil {
			return err
		}
	}
	m.namespaces = a.Decide(choices)
	m.defaultLevel = a.DefaultLevel()
	if slices.Contains(slices.Collect(maps.Values(choices.Defaults)), api.LevelBaseline) {
		// Namespaces have come to rely on the default, and raising it could stop their workloads.
		m.defaultLevel = api.LevelBaseline
	}
	m.defaultLevel = cmp.Or(api.Level(m.request.DefaultLevel), m.defaultLevel)
	return nil
}

func (m *migration) readReleases() (err error) {
	m.releases, err = helm.Find(m, m.client)
	return err
}

// readInstaller looks for a tool that will write the API server's flags again.
func (m *migration) readInstaller() error {
	var nodes corev1.NodeList
	query := url.Values{"labelSelector": {"rke.cattle.io/machine"}, "limit": {"1"}}
	if _, err := m.client.Do(m, kube.Request{Method: http.MethodGet, Path: kube.Nodes.Path("", ""), Query: query}, &nodes); err != nil {
		return err
	}
	m.rancher = len(nodes.Items) > 0
	return kube.Each(m, m.client, kube.ConfigMaps, kube.Filter{Fields: "metadata.namespace=kube-system,metadata.name=kubeadm-config"},
		func(config *corev1.ConfigMap) { m.kubeadm = config.Data["ClusterConfiguration"] })
}

// checkChoices warns of entries that name nothing, which are most likely slips.
func (m *migration) checkChoices() {
	var names []string
	var blockers []assess.Blocker
	for _, n := range m.namespaces {
		names, blockers = append(names, n.Meta.Name), append(blockers, n.Blockers...)
		if n.Exempt && n.Level != api.LevelPrivileged {
			m.Warn("namespace %s: %s", n.Meta.Name, n.Notes[0])
		}
	}
	for _, name := range m.request.ExemptNamespaces {
		if slices.Contains(names, name) {
			continue
		}
		hint := "create it, then run again"
		if near := ansible.Nearest(name, names); near != "" {
			hint = "did you mean " + near + "?"
		}
		m.Warn("exempt_namespaces: there is no namespace %s; %s", name, hint)
	}
	for _, entry := range m.request.AcceptBlockers {
		if !m.settled() && !slices.ContainsFunc(blockers, func(b assess.Blocker) bool { return b.Matches(entry) }) {
			m.Warn("accept_blockers: %.200q matches no blocker", entry)
		}
	}
}

// wantedDefault exempts kube-system besides labelling it, so that the control plane
// does not hang on one label.
func (m *migration) wantedDefault() podsecurity.Default {
	d := podsecurity.Default{Level: string(m.defaultLevel), Minor: m.minor, Exempt: []string{}}
	if slices.ContainsFunc(m.namespaces, func(n *assess.Namespace) bool { return n.Meta.Name == "kube-system" && n.Level == api.LevelPrivileged }) {
		d.Exempt = []string{"kube-system"}
	}
	return d
}
