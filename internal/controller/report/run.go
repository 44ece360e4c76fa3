package report

import (
	"io"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/shown"
)

// A Run is what an operation did or would do, with its hosts sorted by outcome.
type Run struct {
	// Cluster and Inventory are set for one run among many.
	Cluster   string `json:"cluster,omitempty"`
	Inventory string `json:"inventory,omitempty"`

	Check   bool `json:"check"`
	Changed bool `json:"changed"`
	Failed  bool `json:"failed"`
	// Msg says why the whole run stopped.
	Msg string `json:"msg,omitempty"`
	site.Result
	ChangedHosts     []string `json:"changed_hosts"`
	FailedHosts      []string `json:"failed_hosts"`
	UnreachableHosts []string `json:"unreachable_hosts"`
	// RestartHosts have services that run, or after a plan would run, with old files.
	RestartHosts []string `json:"restart_hosts"`

	// order lists the hosts as the inventory does.
	order []string
	diff  bool
	// renew is how the user restarts services.
	renew string
}

// NewRun sums up what an operation returned. Either of result and err may be nil.
func NewRun(job *site.Job, result *site.Result, err error) *Run {
	s := &Run{Check: job.Check, diff: job.Diff, renew: job.Command("renew"), ChangedHosts: []string{}, FailedHosts: []string{}, UnreachableHosts: []string{}, RestartHosts: []string{}}
	if result != nil {
		s.Result = *result
	}
	if err != nil {
		s.Msg = shown.Text(err.Error())
	}
	// Part of the messages comes from hosts and from the inventory.
	s.Warnings, s.Report = shown.Texts(s.Warnings), shown.Texts(s.Report)
	s.Changes = s.listed(s.Changes)
	if s.Hosts == nil {
		s.Hosts = map[string]*site.HostResult{}
	}
	seen := map[string]bool{}
	for _, name := range slices.Concat(job.Inventory.Groups["all"], slices.Sorted(maps.Keys(s.Hosts))) {
		h := s.Hosts[name]
		if h == nil || seen[name] {
			continue
		}
		seen[name], s.order = true, append(s.order, name)
		h.Changes, h.Msg, h.Warnings = s.listed(h.Changes), shown.Text(h.Msg), shown.Texts(h.Warnings)
		if h.Changed {
			s.ChangedHosts = append(s.ChangedHosts, name)
		}
		if h.Facts["pki_restart_needed"] == true {
			s.RestartHosts = append(s.RestartHosts, name)
		}
		if h.Unreachable {
			s.UnreachableHosts = append(s.UnreachableHosts, name)
		} else if h.Failed {
			s.FailedHosts = append(s.FailedHosts, name)
		}
	}
	s.Changed = len(s.Changes)+len(s.ChangedHosts) > 0
	s.Failed = err != nil || len(s.FailedHosts)+len(s.UnreachableHosts) > 0
	return s
}

// After returns the run joined to that of the earlier batches of the same play.
func (s *Run) After(job *site.Job, earlier *site.Result) *Run {
	if len(earlier.Hosts) == 0 {
		return s
	}
	maps.Copy(earlier.Hosts, s.Hosts)
	earlier.Changes, earlier.Report = append(earlier.Changes, s.Changes...), append(earlier.Report, s.Report...)
	earlier.Warnings, earlier.Next = plan.Union(earlier.Warnings, s.Warnings...), plan.Union(earlier.Next, s.Next...)
	all := NewRun(job, earlier, nil)
	all.Msg, all.Failed = s.Msg, all.Failed || s.Failed
	return all
}

// listed leaves out the diffs that the run needed, unless they were asked for.
func (s *Run) listed(changes []change.Change) []change.Change {
	for i, c := range changes {
		if !s.diff {
			changes[i] = change.Change{Path: c.Path, Action: c.Action, Reason: c.Reason, Detail: c.Detail}
		}
	}
	return finding.Listed(changes)
}

// Write writes the run in one of Formats. It has no use for a style.
func (s *Run) Write(w io.Writer, format string, style Style) error { return write(w, s, format, style) }

// state is a host's outcome in one word.
func state(h *site.HostResult) string {
	switch {
	case h.Unreachable:
		return "unreachable"
	case h.Failed:
		return "failed"
	case h.Changed:
		return "changed"
	}
	return "unchanged"
}

func (s *Run) measure(m *metrics) {
	m.cluster = s.Cluster
	m.gauge("run_success", "Whether the run ended with no failed or unreachable host.", bit(!s.Failed))
	m.gauge("run_ca_changes", "Files of the CA directory that changed or, in a plan, would.", int64(len(s.Changes)))
	for _, name := range s.order {
		h := s.Hosts[name]
		m.gauge("run_host_success", "Whether the host was reached and did not fail.", bit(!h.Failed && !h.Unreachable), "host", name)
		m.gauge("run_host_changes", "Files of the host that changed or, in a plan, would.", int64(len(h.Changes)), "host", name)
	}
	m.gauge("run_restart_hosts", "Hosts with services that have yet to restart.", int64(len(s.RestartHosts)))
}
