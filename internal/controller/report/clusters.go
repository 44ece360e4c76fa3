package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/shown"
)

// A Cluster is one cluster's line in the report on many.
type Cluster struct {
	Name      string   `json:"name"`
	Inventory string   `json:"inventory"`
	Status    Severity `json:"status"`
	Layout    string   `json:"layout,omitempty"`
	Basis     string   `json:"basis,omitempty"`
	Summary   string   `json:"summary"`
	// Expires is when its first certificate stops working.
	Expires time.Time `json:"expires,omitzero"`

	report *Report
}

// As returns a finished report as that of one cluster among many.
func (r *Report) As(name, inventory string) Cluster {
	r.Cluster = name
	_, summary, _ := strings.Cut(r.Summary(), ": ")
	return Cluster{Name: name, Inventory: inventory, Status: r.Status, Layout: r.Layout, Basis: r.Basis, Summary: summary, Expires: r.firstExpiry(), report: r}
}

// Join returns one finished report on all the clusters, with the worst first.
func Join(clusters []Cluster, now time.Time) *Report {
	slices.SortStableFunc(clusters, func(a, b Cluster) int {
		return cmp.Or(b.Status.Compare(a.Status), a.Expires.Compare(b.Expires))
	})
	all := &Report{Time: now.UTC().Truncate(time.Second), Status: OK, Clusters: clusters}
	for _, c := range clusters {
		r := c.report
		all.Status = Worst(all.Status, r.Status)
		all.WarningSeconds, all.CriticalSeconds = max(all.WarningSeconds, r.WarningSeconds), max(all.CriticalSeconds, r.CriticalSeconds)
		all.Findings = appendOf(all.Findings, r.Findings, func(f *Finding) { f.Cluster = c.Name })
		all.Notes = appendOf(all.Notes, r.Notes, func(f *Finding) { f.Cluster = c.Name })
		all.Hosts = appendOf(all.Hosts, r.Hosts, func(h *Host) { h.Cluster = c.Name })
		all.Certificates = appendOf(all.Certificates, r.Certificates, func(cert *Certificate) { cert.Cluster = c.Name })
		all.Listeners = appendOf(all.Listeners, r.Listeners, func(l *Listener) { l.Cluster = c.Name })
	}
	slices.SortStableFunc(all.Findings, func(a, b Finding) int { return b.Severity.Compare(a.Severity) })
	all.sortSightings()
	return all
}

func appendOf[T any](all, more []T, label func(*T)) []T {
	for _, row := range more {
		label(&row)
		all = append(all, row)
	}
	return listed(all)
}

// Runs are the plans of many clusters, with the worst first.
type Runs struct {
	Check    bool   `json:"check"`
	Changed  bool   `json:"changed"`
	Failed   bool   `json:"failed"`
	Clusters []*Run `json:"clusters"`
}

// JoinRuns sums up runs that have their Cluster set.
func JoinRuns(runs []*Run) *Runs {
	order := []string{"failed", "unreachable", "changed", "restart", "unchanged"}
	slices.SortStableFunc(runs, func(a, b *Run) int {
		return cmp.Or(slices.Index(order, a.state())-slices.Index(order, b.state()), len(b.ChangedHosts)-len(a.ChangedHosts))
	})
	all := &Runs{Clusters: runs}
	for _, s := range runs {
		all.Check, all.Changed, all.Failed = s.Check, all.Changed || s.Changed, all.Failed || s.Failed
	}
	return all
}

// state is a run's outcome in one word.
func (s *Run) state() string {
	switch {
	case s.Msg != "" || len(s.FailedHosts) > 0:
		return "failed"
	case len(s.UnreachableHosts) > 0:
		return "unreachable"
	case s.Changed:
		return "changed"
	case len(s.RestartHosts) > 0:
		return "restart"
	}
	return "unchanged"
}

// Write writes the runs in one of Formats.
func (all *Runs) Write(w io.Writer, format string, style Style) error {
	return write(w, all, format, style)
}

// overview has a header, and a row for each cluster.
func (all *Runs) overview() [][]string {
	rows := [][]string{{"STATUS", "CLUSTER", "INVENTORY", "OUTCOME"}}
	for _, s := range all.Clusters {
		outcome, _, _ := strings.Cut(s.Msg, "\n")
		if outcome == "" {
			outcome = s.Closing()[0]
		}
		rows = append(rows, []string{s.state(), s.Cluster, s.Inventory, outcome})
	}
	return rows
}

// notable returns the runs that have more to say than their row.
func (all *Runs) notable() []*Run {
	return slices.DeleteFunc(slices.Clone(all.Clusters), func(s *Run) bool {
		return s.state() == "unchanged" && len(s.sections())+len(s.Warnings)+len(s.Next) == 0
	})
}

func (all *Runs) table(style Style) string {
	text := strings.Join(columns(all.overview()), "\n") + "\n"
	for _, s := range all.notable() {
		text += fmt.Sprintf("\n== %s ==\n%s", shown.Line(s.Cluster), s.table(style))
		if s.Msg != "" {
			text += s.Msg + "\n"
		}
	}
	return text
}

func (all *Runs) measure(m *metrics) {
	for _, s := range all.Clusters {
		s.measure(m)
	}
}

func (all *Runs) writePage(w io.Writer) error { return runPage(w, all.overview(), all.notable()...) }
