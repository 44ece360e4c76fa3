package migrate

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/helm"
	"github.com/certwright/certwright/internal/podsecurity/psp"
	"github.com/certwright/certwright/internal/sys/kubeapi"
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
	// handOverNotes are the annotations of its binding.
	handOverNotes map[string]string
	// lastUpgrade is when Helm last upgraded any release.
	lastUpgrade time.Time

	exemptions   wire.Exemptions
	assessor     *assess.Assessor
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
func (c *cluster) settled() bool { return !c.enforcing || len(c.ownObjects()) == len(bypass()) }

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
	own := func(r kubeapi.Resource, name string) bool {
		if name != bypassName && name != probeName {
			return false
		}
		m.ours[r.Path("", name)] = true
		return true
	}
	if m.hasPSP() {
		err := kubeapi.Each(m, m.client.Client, kubeapi.PodSecurityPolicies, kubeapi.Filter{}, func(p *psp.Policy) {
			if !own(kubeapi.PodSecurityPolicies, p.Name) {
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
	for _, r := range []kubeapi.Resource{kubeapi.ClusterRoles, kubeapi.Roles} {
		err := kubeapi.Each(m, m.client.Client, r, kubeapi.Filter{}, func(role *rbacv1.Role) {
			if role.Namespace != "" || !own(r, role.Name) {
				m.grants.AddRole(role)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, r := range []kubeapi.Resource{kubeapi.ClusterRoleBindings, kubeapi.RoleBindings} {
		err := kubeapi.Each(m, m.client.Client, r, kubeapi.Filter{}, func(binding *rbacv1.RoleBinding) {
			if binding.Namespace != "" || !own(r, binding.Name) {
				m.grants.AddBinding(binding)
			} else if binding.Name == bypassName {
				m.handedOver, m.handOverNotes = binding.CreationTimestamp.Time, binding.Annotations
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func resourceOf(kind assess.Kind) kubeapi.Resource {
	return kubeapi.Resource{Group: kind.Group, Version: "v1", Name: kind.Resource}
}

func (m *migration) readWorkloads() error {
	a, err := assess.New(m.minor, m.policies, m.grants)
	if err != nil {
		return err
	}
	r := m.request
	a.Choices = assess.Choices{
		Exempt: r.ExemptNamespaces, Accept: r.AcceptBlockers, Default: api.Level(r.DefaultLevel), Exemptions: m.exemptions,
		Settled: m.settled(), Compare: m.bypassed() && r.State == wire.SecurityMigrated,
	}
	if a.Compare {
		a.Earlier = m.assessor
	}
	var server assess.Server
	if r.State == wire.SecurityPlanned || r.State == wire.SecurityLabelled || r.State == wire.SecurityMigrated {
		if server, err = m.dryRuns(); err != nil {
			return err
		}
	}
	hooks, err := m.readWebhooks()
	if err != nil {
		return err
	}
	err = kubeapi.Each(m, m.client.Client, kubeapi.Namespaces, kubeapi.Filter{}, func(ns *corev1.Namespace) {
		switch {
		case ns.DeletionTimestamp != nil:
			// No pod can be made there, whatever the policies say.
		case isProbeNamespace(ns):
			m.ours[kubeapi.Namespaces.Path("", ns.Name)] = true
		default:
			a.AddNamespace(ns, hooks(ns))
		}
	})
	if err != nil {
		return err
	}
	if server != nil && m.enforcing && m.assessor == nil {
		if err := m.seekExemptions(a); err != nil {
			return err
		}
		a.Exemptions = m.exemptions
	}
	a.AddProbes()
	for _, kind := range assess.Kinds() {
		if err := kubeapi.Each(m, m.client.Client, resourceOf(kind), kubeapi.Filter{}, func(o *assess.Object) { a.AddWorkload(kind, o) }); err != nil {
			return err
		}
		if err := each(a.Questions(), func(_ int, q *assess.Question) error { return a.Try(q, server) }); err != nil {
			return err
		}
	}
	if err := kubeapi.Each(m, m.client.Client, kubeapi.Pods, kubeapi.Filter{}, a.AddPod); err != nil {
		return err
	}
	if a.Settled {
		if a.Defaults, err = m.enforcedLevels(a.Unlabelled()); err != nil {
			return err
		}
	}
	m.assessor, m.namespaces, m.defaultLevel = a, a.Decide(), a.DefaultLevel()
	a.Earlier = nil
	if lines := m.unaskedLines(); len(lines) > 0 {
		m.Warn("the API server could not be asked about some pods, which were judged by reading the PSPs and without what webhooks add: %s", some(lines, "; "))
	}
	return nil
}

func (m *migration) readReleases() (err error) {
	m.releases, m.lastUpgrade, err = helm.Find(m, m.client.Client)
	return err
}

// readInstaller looks for a tool that will write the API server's flags again.
func (m *migration) readInstaller() error {
	var nodes corev1.NodeList
	query := url.Values{"labelSelector": {"rke.cattle.io/machine"}, "limit": {"1"}}
	if err := m.client.Do(m, kubeapi.Request{Method: http.MethodGet, Path: kubeapi.Nodes.Path("", ""), Query: query}, &nodes); err != nil {
		return err
	}
	m.rancher = len(nodes.Items) > 0
	return kubeapi.Each(m, m.client.Client, kubeapi.ConfigMaps, kubeapi.Filter{Fields: "metadata.namespace=kube-system,metadata.name=kubeadm-config"},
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
		if near := words.Nearest(name, names); near != "" {
			hint = "did you mean " + near + "?"
		}
		m.Warn("exempt_namespaces: there is no namespace %s; %s", name, hint)
	}
	for _, entry := range m.request.AcceptBlockers {
		// What a label refuses is no blocker once the label is there.
		if !m.settled() && !strings.Contains(entry, assess.Refused) && !slices.ContainsFunc(blockers, func(b assess.Blocker) bool { return b.Matches(entry) }) {
			m.Warn("accept_blockers: %.200q matches no blocker", entry)
		}
	}
}

// wantedDefault exempts kube-system besides labelling it, so that the control plane
// does not hang on one label.
func (m *migration) wantedDefault() wire.AdmissionDefault {
	d := wire.AdmissionDefault{Level: string(m.defaultLevel), Minor: m.minor, Exempt: []string{}}
	if slices.ContainsFunc(m.namespaces, func(n *assess.Namespace) bool { return n.Meta.Name == "kube-system" && n.Level == api.LevelPrivileged }) {
		d.Exempt = []string{"kube-system"}
	}
	return d
}
