package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/psp"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

const (
	probeLabel = "certwright.kube/probe"
	// An API server learns of a new PSP or label a moment after it was written.
	cacheDelay = 10 * time.Second
	retryPause = 100 * time.Millisecond
)

// awaitCache looks again and again until done comes true or the deadline has passed, and at least once.
func (m *migration) awaitCache(deadline time.Time, done func() bool) {
	clock.Wait{Pause: retryPause}.Until(m, func() bool { return done() || !clock.Now(m).Before(deadline) })
}

func isProbeNamespace(ns *corev1.Namespace) bool {
	return ns.GenerateName == probeName+"-" && ns.Labels[probeLabel] == "true"
}

// prove returns nil only if Pod Security Admission itself refuses a privileged pod in a
// new namespace and in every protected one.
func (m *migration) prove() (err error) {
	defer func() {
		m.probed, m.unproven = true, err
		err = errors.Join(err, m.clearProbes())
	}()
	if !m.settled() {
		// PSP answers first, so it must admit the probe. This policy is bound to nobody:
		// the prober uses it by its own right to use any, which preflight has checked.
		if _, err := m.create(object{kubeapi.PodSecurityPolicies, probeName, psp.Unrestricted(probeName)}); err != nil {
			return err
		}
	}
	fresh := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: probeName + "-", Labels: map[string]string{probeLabel: "true"}}}
	if err := m.client.Do(m, kubeapi.Request{Method: http.MethodPost, Path: kubeapi.Namespaces.Path("", ""), Body: fresh}, fresh); err != nil {
		return err
	}
	m.ours[kubeapi.Namespaces.Path("", fresh.Name)] = true
	if err := m.onEveryServer(func(c *server) (bool, error) { return true, m.proveDefault(c, fresh.Name) }); err != nil {
		return err
	}
	if err := m.proveNamespaces(); err != nil || m.request.State != wire.SecurityMigrated || !m.enforcing {
		return err
	}
	found, err := m.findExemptions(fresh.Name)
	if err != nil || !found {
		return err
	}
	return m.readWorkloads()
}

// clearProbes also clears what an interrupted run left. A namespace goes in its own
// time, which is never if the controller manager is down, so nothing waits for it.
func (m *migration) clearProbes() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(m), time.Minute)
	defer cancel()
	for path := range m.ours {
		if strings.Contains(path, "/"+probeName) {
			if err := m.client.Delete(ctx, path); err != nil {
				return fmt.Errorf("cannot clear away a probe, which the next run will: %w", err)
			}
			delete(m.ours, path)
		}
	}
	return nil
}

// clearLeftovers is clearProbes for a run that makes no probes, where it counts as a change.
func (m *migration) clearLeftovers() error {
	for _, path := range slices.Sorted(maps.Keys(m.ours)) {
		if strings.Contains(path, "/"+probeName) {
			m.record(filepath.Base(filepath.Dir(path))+"/"+filepath.Base(path), change.Remove, "", "")
		}
	}
	if m.Check {
		return nil
	}
	return m.clearProbes()
}

// tryUntil repeats a probe until the answer is final or the deadline has passed.
func (m *migration) tryUntil(c *server, namespace string, deadline time.Time, final func(answer) bool) (a answer, err error) {
	m.awaitCache(deadline, func() bool {
		a, err = m.tryPrivileged(c, namespace)
		return err != nil || final(a)
	})
	return a, cmp.Or(err, m.Err())
}

func (m *migration) proveDefault(c *server, namespace string) error {
	a, err := m.tryUntil(c, namespace, clock.Now(m).Add(cacheDelay), func(a answer) bool { return a.level != "" || a.admitted != nil })
	switch {
	case err != nil:
		return err
	case a.admitted != nil:
		m.open = true
		remedy := "The role pod_security writes the admission configuration and restarts the API servers; the report shows that file"
		if m.rancher {
			remedy = "Rancher owns this cluster's admission configuration; the report shows the change to its cluster spec"
		}
		return fmt.Errorf("no cluster-wide default is in force: at %s, Pod Security Admission admits a privileged pod in a new namespace (or exempts the kubeconfig's user). %s", c.Server, remedy)
	case a.level == "":
		return fmt.Errorf("cannot tell whether a cluster-wide default is in force: at %s, something else refuses the probe first: %s", c.Server, a.refusal)
	case assess.Looser(a.level, m.defaultLevel):
		m.Warn("new namespaces get %s, which is looser than the planned default, %s", a.level, m.defaultLevel)
	}
	return nil
}

// inferDefault stands in for prove in a run that makes no namespace, and returns nil only
// on evidence. A namespace without a label shows the default. Failing that, a server that
// has run since before step b has the default that was proved then, as it reads it only once.
func (m *migration) inferDefault() error {
	bare := slices.IndexFunc(m.namespaces, func(n *assess.Namespace) bool { return n.Label == "" && n.Protected() })
	err := m.onEveryServer(func(c *server) (bool, error) {
		if bare >= 0 {
			name := m.namespaces[bare].Meta.Name
			switch a, err := m.tryPrivileged(c, name); {
			case err != nil || a.level != "":
				return true, err
			case a.admitted != nil:
				return false, fmt.Errorf("%s admits a privileged pod in %s, which has no label", c.Server, name)
			}
		}
		if m.handedOver.IsZero() {
			return false, errors.New("that takes a new namespace")
		}
		started, err := c.Started(m)
		if err == nil && !started.Before(m.handedOver) {
			err = fmt.Errorf("%s has restarted since step b", c.Server)
		}
		return true, err
	})
	if err != nil {
		return fmt.Errorf("this run cannot confirm that the cluster-wide default is in force: %w. Use state: ready, without check mode, which probes it", err)
	}
	return nil
}

func (m *migration) proveNamespaces() error {
	const admitted = ": it is admitted."
	deadline := clock.Now(m).Add(cacheDelay)
	failures := make([]string, len(m.namespaces))
	err := each(m.namespaces, func(i int, n *assess.Namespace) error {
		if !n.Protected() {
			return nil
		}
		guarded := func(a answer) bool { return a.level != "" && !assess.Looser(a.level, n.Level) }
		gone := func(a answer) bool {
			return strings.Contains(a.refusal, "is being terminated") || a.refusal == fmt.Sprintf("namespaces %q not found", n.Meta.Name)
		}
		// With a default in force, only a label that was just raised can admit the pod for a moment.
		wasOpen := n.Meta.Labels[api.EnforceLevelLabel] == string(api.LevelPrivileged)
		a, err := m.tryUntil(m.client, n.Meta.Name, deadline, func(a answer) bool { return guarded(a) || gone(a) || a.admitted != nil && !wasOpen })
		switch {
		case a.admitted != nil:
			failures[i] = n.Meta.Name + admitted + " If the admission configuration exempts the namespace, take it out there, or list it in exempt_namespaces"
		case !guarded(a) && !gone(a):
			failures[i] = fmt.Sprintf("%s: it is not refused as %s: %s", n.Meta.Name, n.Level, a.refusal)
		}
		return err
	})
	m.open = slices.ContainsFunc(failures, func(f string) bool { return strings.Contains(f, admitted) })
	if failures = slices.DeleteFunc(failures, func(f string) bool { return f == "" }); err == nil && len(failures) > 0 {
		return fmt.Errorf("a probe shows that Pod Security Admission does not itself refuse a privileged pod in every protected namespace:\n%s", some(failures, "\n"))
	}
	return err
}
