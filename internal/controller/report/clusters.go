package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/shown"
)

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
