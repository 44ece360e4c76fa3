package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/shown"
)

// A Style says how the table is drawn.
type Style struct {
	Colour bool
	// All lists every certificate, listener and note, and not just the first of each.
	All bool
}

// briefRows is the length of the lists that are not findings, unless all is asked for.
const briefRows = 15

var colours = map[finding.Severity]string{finding.OK: "32", finding.Warning: "33", finding.Unknown: "35", finding.Critical: "1;31"}

type table struct {
	*strings.Builder
	Style
	// idle names the columns that would say nothing: CLUSTER for one cluster, and HOST for one nameless machine.
	idle map[string]bool
}

func newTable(r *finding.Report, style Style) table {
	return table{&strings.Builder{}, style, map[string]bool{"CLUSTER": len(r.Clusters) == 0, "HOST": len(r.Hosts) == 0}}
}

// Brief returns the lines of the summary and of the worst findings, at most limit of them.
func Brief(r *finding.Report, limit int) []string {
	t := newTable(r, Style{})
	t.findings(r, limit)
	return strings.Split(strings.TrimSuffix(t.String(), "\n"), "\n")
}

func (r audit) table(style Style) string {
	t := newTable(r.Report, style)
	t.findings(r.Report, len(r.Findings))
	t.inventory(r.Report)
	return t.String()
}

func (t table) findings(r *finding.Report, limit int) {
	fmt.Fprintln(t, t.paint(colours[r.Status], r.Summary()))
	if r.Basis != "" {
		fmt.Fprintln(t, shown.Line(r.Basis))
	}

	var rows [][]string
	for _, c := range r.Clusters {
		rows = append(rows, []string{string(c.Status), c.Name, c.Inventory, c.Summary})
	}
	t.section("STATUS CLUSTER INVENTORY SUMMARY", rows, len(rows))

	rows = nil
	var fixes []string
	numbers := map[string]int{}
	for _, f := range r.Findings[:min(limit, len(r.Findings))] {
		number := "-"
		if f.Fix != "" {
			if numbers[f.Fix] == 0 {
				fixes = append(fixes, f.Fix)
				numbers[f.Fix] = len(fixes)
			}
			number = fmt.Sprintf("[%d]", numbers[f.Fix])
		}
		rows = append(rows, []string{string(f.Severity), f.Cluster, f.Host, f.Path, string(f.Reason), number, f.Message})
	}
	t.section("SEVERITY CLUSTER HOST PATH REASON FIX FINDING", rows, len(rows))
	if more := len(r.Findings) - len(rows); more > 0 {
		fmt.Fprintf(t, "and %d more\n", more)
	}
	if len(fixes) > 0 {
		fmt.Fprintln(t)
	}
	for i, fix := range fixes {
		fmt.Fprintf(t, "[%d] %s\n", i+1, shown.Line(fix))
	}
}

func (t table) inventory(r *finding.Report) {
	var rows [][]string
	for _, c := range r.Certificates {
		left, place := finding.Span(c.Expires, r.Time), c.Path
		if c.Expires.Before(r.Time) {
			left = "-" + left
		}
		if c.Part != "" {
			place += " (" + c.Part + ")"
		}
		rows = append(rows, []string{string(c.Status), c.Cluster, c.Host, place, finding.Date(c.Expires), left, string(c.Kind), c.KeyType, c.Subject})
	}
	t.section("STATUS CLUSTER HOST CERTIFICATE EXPIRES LEFT KIND KEY SUBJECT", rows, briefRows)

	rows = nil
	for _, l := range r.Listeners {
		rows = append(rows, []string{string(l.Status), l.Cluster, l.Host, l.Address, l.Service, string(l.State)})
	}
	t.section("STATUS CLUSTER HOST LISTENER SERVICE STATE", rows, briefRows)

	rows = nil
	for _, n := range r.Notes {
		rows = append(rows, []string{string(n.Reason), n.Cluster, n.Host, n.Path, n.Message})
	}
	t.section("ABOUT CLUSTER HOST PATH NOTE", rows, briefRows)
}

// section draws rows whose first cell may be a severity.
func (t table) section(header string, rows [][]string, limit int) {
	if len(rows) == 0 {
		return
	}
	hidden := 0
	if !t.All && len(rows) > limit {
		rows, hidden = rows[:limit], len(rows)-limit
	}
	rows = append([][]string{strings.Fields(header)}, rows...)
	for column, name := range slices.Backward(strings.Fields(header)) {
		for i := 0; t.idle[name] && i < len(rows); i++ {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	// Colours come after the layout, in which they would count as width.
	lines := columns(rows)
	fmt.Fprintf(t, "\n%s\n", t.paint("1", lines[0]))
	for _, line := range lines[1:] {
		first, rest, _ := strings.Cut(line, " ")
		fmt.Fprintln(t, t.paint(colours[finding.Severity(first)], first), rest)
	}
	if hidden > 0 {
		fmt.Fprintf(t, "and %d more, which --all lists\n", hidden)
	}
}

// columns returns a line for each row, with the cells aligned and safe for a terminal.
func columns(rows [][]string) []string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(shown.Line(cell), "-")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // A Builder takes everything.
	return strings.Split(text.String(), "\n")[:len(rows)]
}

func (t table) paint(colour, text string) string {
	if !t.Colour || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}
