package migrate

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/psp"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// bypassName names the unrestricted PSP, its role and its binding. A PSP that admits a
// pod unchanged wins over all that would change it, whatever their names.
const bypassName = "certwright-unrestricted"

// An object is one of ours. All are cluster-wide.
type object struct {
	resource kubeapi.Resource
	name     string
	body     any
}

func (o object) path() string { return o.resource.Path("", o.name) }

func (o object) String() string { return o.resource.Name + "/" + o.name }

// bypass returns what takes PSP out of play. Only the last one takes effect.
func bypass(policies ...string) []object {
	meta := metav1.ObjectMeta{Name: bypassName}
	return []object{
		{kubeapi.PodSecurityPolicies, bypassName, psp.Unrestricted(bypassName)},
		{kubeapi.ClusterRoles, bypassName, rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{"policy"}, Resources: []string{kubeapi.PodSecurityPolicies.Name}, ResourceNames: []string{bypassName}, Verbs: []string{"use"},
		}}}},
		{kubeapi.ClusterRoleBindings, bypassName, rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: bypassName, Annotations: map[string]string{policiesThen: strings.Join(policies, " ")}},
			RoleRef:    rbacv1.RoleRef{APIGroup: kubeapi.RBACGroup, Kind: "ClusterRole", Name: bypassName},
			Subjects:   []rbacv1.Subject{{APIGroup: kubeapi.RBACGroup, Kind: rbacv1.GroupKind, Name: "system:authenticated"}},
		}},
	}
}

// ownObjects returns the parts of the bypass that exist.
func (c *cluster) ownObjects() []object {
	return slices.DeleteFunc(bypass(), func(o object) bool { return !c.ours[o.path()] })
}

// create says whether the object was missing.
func (m *migration) create(o object) (missing bool, err error) {
	if m.ours[o.path()] {
		return false, nil
	}
	if m.Check {
		return true, nil
	}
	err = m.client.Do(m, kubeapi.Request{Method: http.MethodPost, Path: o.resource.Path("", ""), Body: o.body}, nil)
	m.ours[o.path()] = err == nil
	return err == nil, err
}

// handOver is step b: from here on, Pod Security Admission alone guards the cluster.
func (m *migration) handOver() error {
	if m.settled() {
		return m.resume()
	}
	if err := m.unblocked(); err != nil {
		return err
	}
	if m.Check {
		m.Warn("check mode cannot run the probes; PSP is handed over only if they show a cluster-wide default in force")
	} else if err := m.prove(); err != nil {
		return fmt.Errorf("PSP stays in force: %w", err)
	} else if err := m.unblocked(); err != nil {
		return err
	}
	for _, o := range bypass(psp.Names(m.policies)...) {
		missing, err := m.create(o)
		if err != nil {
			return err
		}
		if missing {
			m.record(o.String(), change.Create, "", "lets every user make any pod, as far as PSP is concerned")
		}
	}
	if m.Check {
		return nil
	}
	m.handOverNotes = map[string]string{policiesThen: strings.Join(psp.Names(m.policies), " ")}
	m.awaitBinding(true)
	if err := m.readWorkloads(); err != nil {
		return fmt.Errorf("PSP is out of play, but the pods could not be compared: %w. Run again, or use state: reverted", err)
	}
	if err := m.compare(); err != nil {
		return err
	}
	m.done = append(m.done, "The probes passed, and PSP "+bypassName+" is now the default. No pod is treated differently but for what was accepted. To undo that: state: reverted.")
	return nil
}

func (m *migration) unblocked() error {
	if blockers := m.stoppers(assess.Blocker.Stops); blockers != "" {
		return errors.New("PSP stays in force, because of blockers. Fix them, or list them in accept_blockers:\n" + blockers)
	}
	return nil
}

// resume is step b where PSP is out of play already. It probes too: "migrated" means that the cluster is guarded now.
func (m *migration) resume() error {
	var unproven error
	if !m.Check {
		unproven = m.prove()
	}
	switch {
	case !m.bypassed():
		return unproven
	case unproven == nil || m.stoppers(assess.Blocker.Stops) != "":
		return errors.Join(m.compare(), unproven)
	case m.handOverNotes[compared] == "" && !m.stepCBegun() && m.open:
		return errors.Join(fmt.Errorf("PSP is put back in force: %w", unproven), m.removeBypass())
	}
	return unproven
}

// awaitBinding lets the authorizer catch up, so that the caller's next pod sees the change.
// It is a courtesy, and gives up quietly.
func (m *migration) awaitBinding(allowed bool) {
	// Only one server will answer, so the others get a moment first.
	if m.Check || !clock.Sleep(m, retryPause) {
		return
	}
	use := permission{Verb: "use", Resource: kubeapi.PodSecurityPolicies, Name: bypassName}
	m.awaitCache(clock.Now(m).Add(cacheDelay), func() bool {
		granted, err := m.client.allows(m, use.review("system:authenticated"))
		return err != nil || granted == allowed
	})
}

// revert undoes step b. The labels stay, as they do no harm beside PSP.
func (m *migration) revert() error {
	if err := m.clearLeftovers(); err != nil {
		return err
	}
	if len(m.ownObjects()) == 0 {
		return nil
	}
	if !m.enforcing {
		return errors.New("there is nothing to go back to: the API servers no longer run PodSecurityPolicy")
	}
	if len(m.policies) == 0 {
		return fmt.Errorf("%s is the only PSP left, and without one no pod is admitted; restore the old ones first", bypassName)
	}
	if err := m.removeBypass(); err != nil {
		return err
	}
	for _, n := range m.namespaces {
		if len(n.Stranded) > 0 {
			m.Warn("namespace %s: the old PSPs refuse new pods of %s", n.Meta.Name, some(n.Stranded, ", "))
		}
	}
	m.awaitBinding(false)
	return nil
}

func (m *migration) removeBypass() error {
	for _, o := range slices.Backward(m.ownObjects()) {
		if !m.Check {
			if err := m.client.Delete(m, o.path()); err != nil {
				return err
			}
			delete(m.ours, o.path())
			m.done = append(m.done, fmt.Sprintf("Removed %s.", o))
		}
		m.record(o.String(), change.Remove, "", "")
	}
	return nil
}
