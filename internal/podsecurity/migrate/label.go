package migrate

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/psp"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// seccompBefore is the annotation that records which seccomp profiles a policy allowed before step a.
const seccompBefore = "certwright.kube/seccomp-profiles-before"

// label is step a. No label is written until every one has passed a dry run.
func (m *migration) label() error {
	if blockers := m.stoppers(func(b assess.Blocker) bool { return b.BySeccomp && b.Stops() }); blockers != "" {
		return fmt.Errorf("nothing was changed, because step a would change the settings of pods. Set them in the template, or list these in accept_blockers:\n%s", blockers)
	}
	todo := slices.DeleteFunc(slices.Clone(m.namespaces), func(n *assess.Namespace) bool { return !n.Relabel || n.Held() })
	if err := each(todo, func(_ int, n *assess.Namespace) error { return m.rehearse(n) }); err != nil {
		return err
	}
	if err := m.allowSeccomp(); err != nil {
		return err
	}
	written := make([]bool, len(todo))
	err := each(todo, func(i int, n *assess.Namespace) (err error) {
		if !m.Check {
			_, err = m.writeLabels(n, false)
		}
		written[i] = err == nil
		return err
	})
	for i, n := range todo {
		if written[i] {
			m.recordLabels(n)
		}
	}
	if err != nil {
		return err
	}
	held := map[string]bool{}
	for _, n := range m.namespaces {
		held[n.Meta.Name] = n.Held()
	}
	if blockers := m.stoppers(func(b assess.Blocker) bool { return held[b.Namespace] && b.ByLabel && b.Stops() }); blockers != "" {
		return fmt.Errorf("some namespaces were left unlabelled, because their label would change which pods are admitted. Fix them, or list them in accept_blockers:\n%s", blockers)
	}
	return nil
}

func each[T any](items []T, do func(int, T) error) error {
	var group errgroup.Group
	group.SetLimit(parallel)
	for i, item := range items {
		group.Go(func() error { return do(i, item) })
	}
	return group.Wait()
}

// newLabels pins the version, so that an upgrade cannot tighten a level unseen, and warns
// at the level that PSP kept. What the namespace says about either stays, but for an older pin.
func (m *migration) newLabels(n *assess.Namespace) map[string]string {
	labels := map[string]string{api.EnforceLevelLabel: string(n.Level)}
	if n.Level == api.LevelPrivileged {
		return labels
	}
	warn := n.Level
	if n.Loosened() {
		warn = n.PolicyLevel
	}
	for name, value := range map[string]string{api.EnforceVersionLabel: fmt.Sprintf("v1.%d", m.minor), api.WarnLevelLabel: string(warn)} {
		if _, set := n.Meta.Labels[name]; !set || name == api.EnforceVersionLabel && n.Repin {
			labels[name] = value
		}
	}
	return labels
}

func (m *migration) writeLabels(n *assess.Namespace, dryRun bool) (warnings []string, err error) {
	// With the version that was read, a label that someone raised meanwhile is not lowered.
	metadata := map[string]any{"resourceVersion": n.Meta.ResourceVersion, "labels": m.newLabels(n)}
	if n.Exempt {
		metadata["annotations"] = map[string]string{assess.ExemptAnnotation: "true"}
	}
	request := kubeapi.Request{Method: http.MethodPatch, Path: kubeapi.Namespaces.Path("", n.Meta.Name), Body: map[string]any{"metadata": metadata}, DryRun: dryRun}
	header, err := m.client.Exchange(m, request, nil)
	parsed, _ := utilnet.ParseWarningHeaders(header["Warning"]) // A proxy may add one of another form.
	for _, w := range parsed {
		warnings = append(warnings, w.Text)
	}
	if code := kubeapi.Status(err); code == http.StatusConflict || code == http.StatusNotFound {
		return nil, fmt.Errorf("namespace %s changed while the plan was made; run again", n.Meta.Name)
	}
	return warnings, err
}

// rehearse asks the server whether existing pods would violate the label. Its silence
// proves little, so the plan does not rest on it; but a violation that the plan did not
// foresee means that the plan is out of date.
func (m *migration) rehearse(n *assess.Namespace) error {
	warnings, err := m.writeLabels(n, true)
	if err != nil {
		return err
	}
	violated := slices.ContainsFunc(warnings, func(w string) bool { return strings.HasPrefix(w, "existing pods in namespace") })
	if violated && !n.Violated {
		return fmt.Errorf("no namespace was labelled: the dry run for %s found pods that the plan had not seen (%s); run again", n.Meta.Name, some(warnings, "; "))
	}
	return nil
}

func (m *migration) recordLabels(n *assess.Namespace) {
	var before, after strings.Builder
	labels := m.newLabels(n)
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if old, set := n.Meta.Labels[name]; set {
			fmt.Fprintf(&before, "%s: %s\n", name, old)
		}
		fmt.Fprintf(&after, "%s: %s\n", name, labels[name])
	}
	action := change.Replace
	if n.Label == "" {
		action = change.Create
	}
	m.record("namespaces/"+n.Meta.Name+"/labels", action, before.String(), after.String())
	if !m.Check {
		n.Label, n.Relabel = n.Level, false
	}
}

// trapped returns the policies that must allow the seccomp profile which the level restricted demands.
func (m *migration) trapped() []*psp.Policy { return m.assessor.Trapped(m.namespaces) }

func (m *migration) allowSeccomp() error {
	for _, p := range m.trapped() {
		before := p.Annotations[psp.SeccompAllowed]
		after, _ := p.SeccompFix()
		annotations := map[string]string{psp.SeccompAllowed: after, seccompBefore: before}
		request := kubeapi.Request{
			Method: http.MethodPatch, Path: kubeapi.PodSecurityPolicies.Path("", p.Name), DryRun: m.Check,
			Body: map[string]any{"metadata": map[string]any{"resourceVersion": p.ResourceVersion, "annotations": annotations}},
		}
		if err := m.client.Do(m, request, nil); err != nil {
			return err
		}
		m.record("podsecuritypolicies/"+p.Name, change.Replace, psp.SeccompAllowed+": "+before, psp.SeccompAllowed+": "+after)
		if !m.Check {
			p.Annotations = labels.Merge(p.Annotations, annotations)
			m.done = append(m.done, fmt.Sprintf("PSP %s now allows the seccomp profile runtime/default.", p.Name))
		}
	}
	return nil
}
