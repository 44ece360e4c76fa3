package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

const cannotImpersonate = "the kubeconfig's user cannot act as the controllers, which takes the right to impersonate"

var (
	byPolicy = regexp.MustCompile(`^pods ("[^"]*" )?is forbidden: PodSecurityPolicy: `)
	webhook  = regexp.MustCompile(`webhook "[^"]*"`)
)

// dryRuns returns the way to put pods to the API server in another's name.
func (m *migration) dryRuns() (assess.Server, error) {
	var err error
	if m.impersonates, err = m.client.Impersonates(m); err != nil {
		return nil, err
	}
	// An API server may learn of step b a moment late.
	settled, deadline := m.settled(), clock.Now(m).Add(cacheDelay)
	var denied sync.Map
	return func(as assess.Identity, pod *corev1.PodTemplateSpec) (assess.Answer, error) {
		who := fmt.Sprint(as.User, len(as.Groups))
		if _, known := denied.Load(who); known || !m.impersonates {
			return assess.Answer{Unasked: cannotImpersonate}, nil
		}
		var a answer
		var err error
		m.awaitCache(deadline, func() bool {
			a, err = m.try(m.client, as, pod)
			return err != nil || !settled || !byPolicy.MatchString(a.refusal)
		})
		switch {
		case err != nil:
			return assess.Answer{}, err
		case a.admitted != nil:
			a.admitted.ManagedFields = nil
			return assess.Answer{Pod: a.admitted}, nil
		case a.level != "" || byPolicy.MatchString(a.refusal):
			return assess.Answer{Level: a.level, ByPSP: a.level == ""}, nil
		case strings.Contains(a.refusal, "cannot impersonate"):
			denied.Store(who, true)
		}
		return assess.Answer{Unasked: hindrance(a.refusal)}, nil
	}, nil
}

// hindrance words a refusal so that all of one kind read the same. It does not quote it,
// since it may repeat a value from the pod.
func hindrance(refusal string) string {
	hook := webhook.FindString(refusal)
	for _, known := range [][2]string{
		{"failed calling webhook", hook + " does not answer"},
		{"does not support dry run", hook + " takes no dry runs"},
		{"admission webhook", hook + " refuses the pod"},
		{"cannot impersonate", cannotImpersonate},
		{"cannot create resource", "RBAC does not let the pod's creator make pods there"},
		{"quota", "a quota refuses the pod"},
		{"looking up service account", "the pod's service account does not exist"},
		{"RuntimeClass", "the pod's runtime class does not exist"},
		{" is invalid", "the API server finds the pod invalid"},
	} {
		if strings.Contains(refusal, known[0]) {
			return known[1]
		}
	}
	return "something other than PSP or Pod Security Admission refuses the pod"
}

// readWebhooks returns a function that names the mutating webhooks for a namespace's pods.
func (m *migration) readWebhooks() (func(*corev1.Namespace) string, error) {
	type configuration struct {
		Webhooks []struct {
			Name              string
			NamespaceSelector *metav1.LabelSelector
			Rules             []struct{ Resources []string }
		}
	}
	var names []string
	var selectors []labels.Selector
	err := kubeapi.Each(m, m.client.Client, kubeapi.MutatingWebhooks, kubeapi.Filter{}, func(c *configuration) {
		for _, hook := range c.Webhooks {
			var resources []string
			for _, rule := range hook.Rules {
				resources = append(resources, rule.Resources...)
			}
			selector, err := metav1.LabelSelectorAsSelector(cmp.Or(hook.NamespaceSelector, &metav1.LabelSelector{}))
			if err == nil && slices.ContainsFunc(resources, func(r string) bool { return r == "pods" || r == "pods/*" || r == "*" || r == "*/*" }) {
				names, selectors = append(names, hook.Name), append(selectors, selector)
			}
		}
	})
	if kubeapi.Status(err) == http.StatusForbidden {
		return func(*corev1.Namespace) string { return "unknown" }, nil
	}
	return func(ns *corev1.Namespace) (hooks string) {
		for i, selector := range selectors {
			if selector.Matches(labels.Set(ns.Labels)) {
				hooks += fmt.Sprint(i, names[i], " ")
			}
		}
		return hooks
	}, err
}

// findExemptions looks for runtime classes and users whose privileged pod gets into a
// namespace that refuses anyone else's. It says whether it found one that was not known.
// Users that no binding names cannot be guessed: the role reads those from the admission file.
func (m *migration) findExemptions(namespace string) (found bool, err error) {
	type candidate struct {
		as    assess.Identity
		class *string
	}
	var candidates []candidate
	err = kubeapi.Each(m, m.client.Client, kubeapi.RuntimeClasses, kubeapi.Filter{}, func(c *metav1.PartialObjectMetadata) {
		if !slices.Contains(m.exemptions.RuntimeClasses, c.Name) {
			candidates = append(candidates, candidate{class: &c.Name})
		}
	})
	if kubeapi.Status(err) == http.StatusForbidden {
		m.Warn("the kubeconfig's user may not list runtime classes, so exempt ones were not looked for")
		err = nil
	}
	for _, user := range m.grants.PodMakers() {
		if m.impersonates && !slices.Contains(m.exemptions.Users, user) {
			candidates = append(candidates, candidate{as: assess.Administrator(user)})
		}
	}
	var mu sync.Mutex
	err = errors.Join(err, each(candidates, func(_ int, c candidate) error {
		pod := probePod(namespace)
		pod.Spec.HostPID, pod.Spec.RuntimeClassName = true, c.class
		a, err := m.try(m.client, c.as, pod)
		if a.admitted != nil {
			mu.Lock()
			defer mu.Unlock()
			if found = true; c.class != nil {
				m.exemptions.RuntimeClasses = append(m.exemptions.RuntimeClasses, *c.class)
			} else {
				m.exemptions.Users = append(m.exemptions.Users, c.as.User)
			}
		}
		return err
	}))
	slices.Sort(m.exemptions.RuntimeClasses)
	slices.Sort(m.exemptions.Users)
	return found, err
}

// seekExemptions is findExemptions for a run that has not made a namespace. It needs one
// in which a level is enforced already, so it tries one with a label and one without.
func (m *migration) seekExemptions(a *assess.Assessor) error {
	for _, name := range a.Samples() {
		answer, err := m.tryPrivileged(m.client, name)
		if err != nil {
			return err
		}
		if answer.level != "" {
			if _, err = m.findExemptions(name); err == nil {
				a.Guards, err = m.enforcedLevels(a.Names())
			}
			return err
		}
	}
	return nil
}
