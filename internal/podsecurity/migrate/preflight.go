package migrate

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/helm"
	"github.com/certwright/certwright/internal/podsecurity/kube"
)

func (m *migration) readPermissions() []kube.Permission {
	resources := append(helm.Stores(), kube.Namespaces, kube.Nodes, kube.Pods, kube.Roles, kube.RoleBindings, kube.ClusterRoles, kube.ClusterRoleBindings)
	for _, kind := range assess.Kinds() {
		resources = append(resources, resourceOf(kind))
	}
	if m.hasPSP() {
		resources = append(resources, kube.PodSecurityPolicies)
	}
	var permissions []kube.Permission
	for _, r := range resources {
		permissions = append(permissions, kube.May(r, "list")...)
	}
	return permissions
}

// preflight finds what would stop the run halfway, before its first change.
func (m *migration) preflight() error {
	var need []kube.Permission
	labelling := kube.May(kube.Namespaces, "patch")
	if len(m.trapped()) > 0 {
		labelling = append(labelling, kube.May(kube.PodSecurityPolicies, "patch")...)
	}
	probing := slices.Concat(kube.May(kube.Namespaces, "create", "delete"), kube.May(kube.Pods, "create"))
	var removing []kube.Permission
	for _, o := range m.ownObjects() {
		removing = append(removing, kube.May(o.resource, "delete")...)
	}

	switch m.request.State {
	case podsecurity.Labelled:
		need = labelling
	case podsecurity.Migrated:
		need = slices.Concat(labelling, probing)
		if !m.settled() {
			// Whoever may use every PSP may also grant one, so no right to escalate is needed.
			need = slices.Concat(need, kube.May(kube.PodSecurityPolicies, "create", "delete", "use"),
				kube.May(kube.ClusterRoles, "create", "delete"), kube.May(kube.ClusterRoleBindings, "create", "patch", "delete"))
		} else if m.bypassed() && m.handOverNotes[compared] == "" {
			need = slices.Concat(need, removing, kube.May(kube.ClusterRoleBindings, "patch"))
		}
		if err := m.checkUpgrades(); err != nil {
			return err
		}
	case podsecurity.Reverted:
		need = removing
	case podsecurity.Repaired:
		if m.hasPSP() {
			return fmt.Errorf("on %s Helm can still upgrade the releases, which also deletes their PSPs; use state: migrated with helm_upgrade. A repair is for 1.25 and later", m.release)
		}
		for _, r := range m.releases {
			if err := r.Obstacle(); err != nil {
				return err
			}
			for _, verb := range []string{"get", "patch"} {
				need = append(need, kube.Permission{Verb: verb, Resource: r.Store(), Namespace: r.Namespace})
			}
		}
	case podsecurity.Ready:
		if need = probing; !m.enforcing {
			need = append(need, removing...)
		}
	}
	return m.client.Require(m, "reach state "+m.request.State, need)
}

func (m *migration) checkUpgrades() error {
	if !m.request.HelmUpgrade || len(m.releases) == 0 {
		return nil
	}
	if !m.hasPSP() {
		return fmt.Errorf("on %s Helm cannot upgrade a release that holds a PSP; use state: repaired first", m.release)
	}
	if _, err := exec.LookPath("helm"); err != nil {
		return errors.New("helm_upgrade needs helm on the controller's PATH; install it, or leave the option out and run the plan's commands elsewhere")
	}
	var obstacles []error
	for _, r := range m.releases {
		obstacles = append(obstacles, m.helm.Obstacle(r))
	}
	return errors.Join(obstacles...)
}
