package migrate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/psp"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// Annotations of the binding that step b makes.
const (
	// policiesThen lists the PSPs that there were. Once one is gone, step c has begun.
	policiesThen = "certwright.kube/policies"
	// compared says that step b has ended. What differs later is not its doing.
	compared = "certwright.kube/compared"
)

// bypassed says whether only our unrestricted PSP keeps the old ones out of play.
func (c *cluster) bypassed() bool { return c.enforcing && c.settled() }

// interrupted says whether a run ended between the binding and the comparison.
func (c *cluster) interrupted() bool {
	_, begun := c.handOverNotes[policiesThen]
	return c.bypassed() && begun && c.handOverNotes[compared] == ""
}

// stepCBegun says whether a workload may have lost its own PSP, and would stop with the old ones.
func (c *cluster) stepCBegun() bool {
	then, noted := c.handOverNotes[policiesThen]
	if !noted {
		return len(c.policies) == 0 || c.lastUpgrade.After(c.handedOver)
	}
	return slices.ContainsFunc(strings.Fields(then), func(name string) bool { return !slices.Contains(psp.Names(c.policies), name) })
}

// compare ends step b. The plan holds what the server says without PSP against what was before.
func (m *migration) compare() error {
	differences := m.stoppers(assess.Blocker.Stops)
	switch {
	case differences == "":
	case m.handOverNotes[compared] != "" || m.stepCBegun():
		m.Warn("some pods are treated differently than under PSP, without being accepted. PSP is not put back at this stage; the report lists them")
	default:
		if err := m.removeBypass(); err != nil {
			return fmt.Errorf("pods are treated differently without PSP, and it could not be put back (%w); use state: reverted:\n%s", err, differences)
		}
		m.awaitBinding(false)
		return errors.New("PSP is put back in force, because the API server treats pods differently without it. Fix them, or list them in accept_blockers:\n" + differences)
	}
	if m.handOverNotes[compared] != "" {
		return nil
	}
	if len(m.changes) == 0 {
		m.record(kubeapi.ClusterRoleBindings.Name+"/"+bypassName, change.Replace, "", compared+": true")
	}
	if m.Check {
		return nil
	}
	m.handOverNotes = map[string]string{compared: "true"}
	patch := map[string]any{"metadata": map[string]any{"annotations": m.handOverNotes}}
	return m.client.Patch(m, kubeapi.ClusterRoleBindings.Path("", bypassName), patch)
}

// A cause is what several blockers have in common.
type cause struct {
	name, because string
	blockers      []assess.Blocker
}

// grouped parts the blockers that meet a condition into causes, and the rest.
func (m *migration) grouped(wanted func(assess.Blocker) bool) (causes []*cause, single []assess.Blocker) {
	byName := map[string]*cause{}
	for _, n := range m.namespaces {
		for _, b := range n.Blockers {
			switch {
			case !wanted(b):
			case b.Cause == "":
				single = append(single, b)
			default:
				if byName[b.Cause] == nil {
					byName[b.Cause] = &cause{name: b.Cause, because: b.Because}
					causes = append(causes, byName[b.Cause])
				}
				byName[b.Cause].blockers = append(byName[b.Cause].blockers, b)
			}
		}
	}
	slices.SortFunc(causes, func(a, b *cause) int { return strings.Compare(a.name, b.name) })
	return causes, single
}

func (c *cause) ids() string {
	var ids []string
	for _, b := range c.blockers {
		ids = append(ids, b.ID())
	}
	return some(ids, ", ")
}

// acceptLine returns the variable that accepts every open cause, and what is accepted already.
func (m *migration) acceptLine() string {
	entries := slices.Clone(m.request.AcceptBlockers)
	causes, _ := m.grouped(assess.Blocker.Stops)
	for _, c := range causes {
		entries = append(entries, c.name)
	}
	for i, entry := range entries {
		quoted, _ := json.Marshal(entry) // It is a string.
		entries[i] = string(quoted)
	}
	return "pod_security_accept_blockers: [" + strings.Join(entries, ", ") + "]"
}

// stoppers lists the blockers that meet a condition for an error, or returns "".
func (m *migration) stoppers(wanted func(assess.Blocker) bool) string {
	causes, single := m.grouped(wanted)
	var lines []string
	for _, b := range single {
		lines = append(lines, b.String())
	}
	if len(lines) > 0 {
		lines = []string{some(lines, "\n")}
	}
	for _, c := range causes {
		lines = append(lines, fmt.Sprintf("%s: %s: %s", c.name, c.because, c.ids()))
	}
	if len(causes) > 0 {
		lines = append(lines, "This line accepts those that are listed by their cause:", m.acceptLine())
	}
	return strings.Join(lines, "\n")
}
