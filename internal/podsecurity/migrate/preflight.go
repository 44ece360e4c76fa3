package migrate

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/helm"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

func (m *migration) readPermissions() []permission {
	resources := append(helm.Stores(), kubeapi.Namespaces, kubeapi.Nodes, kubeapi.Pods, kubeapi.Roles, kubeapi.RoleBindings, kubeapi.ClusterRoles, kubeapi.ClusterRoleBindings)
	for _, kind := range assess.Kinds() {
		resources = append(resources, resourceOf(kind))
	}
	if m.hasPSP() {
		resources = append(resources, kubeapi.PodSecurityPolicies)
	}
	var permissions []permission
	for _, r := range resources {
		permissions = append(permissions, may(r, "list")...)
	}
	return permissions
}

// preflight finds what would stop the run halfway, before its first change.
func (m *migration) preflight() error {
	var need []permission
	labelling := may(kubeapi.Namespaces, "patch")
	if len(m.trapped()) > 0 {
		labelling = append(labelling, may(kubeapi.PodSecurityPolicies, "patch")...)
	}
	probing := slices.Concat(may(kubeapi.Namespaces, "create", "delete"), may(kubeapi.Pods, "create"))
	var removing []permission
	for _, o := range m.ownObjects() {
		removing = append(removing, may(o.resource, "delete")...)
	}

	switch m.request.State {
	case wire.SecurityLabelled:
		need = labelling
	case wire.SecurityMigrated:
		need = slices.Concat(labelling, probing)
		if !m.settled() {
			// Whoever may use every PSP may also grant one, so no right to escalate is needed.
			need = slices.Concat(need, may(kubeapi.PodSecurityPolicies, "create", "delete", "use"),
				may(kubeapi.ClusterRoles, "create", "delete"), may(kubeapi.ClusterRoleBindings, "create", "patch", "delete"))
		} else if m.bypassed() && m.handOverNotes[compared] == "" {
			need = slices.Concat(need, removing, may(kubeapi.ClusterRoleBindings, "patch"))
		}
		if err := m.checkUpgrades(); err != nil {
			return err
		}
	case wire.SecurityReverted:
		need = removing
	case wire.SecurityRepaired:
		if m.hasPSP() {
			return fmt.Errorf("on %s Helm can still upgrade the releases, which also deletes their PSPs; use state: migrated with helm_upgrade. A repair is for 1.25 and later", m.release)
		}
		for _, r := range m.releases {
			if err := r.Obstacle(); err != nil {
				return err
			}
			for _, verb := range []string{"get", "patch"} {
				need = append(need, permission{Verb: verb, Resource: r.Store, Namespace: r.Namespace})
			}
		}
	case wire.SecurityReady:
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
