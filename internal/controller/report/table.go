package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Style says how the table is drawn.
type Style struct {
	Colour bool
	// All lists every certificate, listener and note, and not just the first of each.
	All bool
}

const (
	// briefRows is the length of the lists that are not findings, unless all is asked for.
	briefRows = 15
	// widestColumn keeps one long cell from pushing all other rows off the screen.
	widestColumn = 64
)

var colours = map[Severity]string{OK: "32", Warning: "33", Unknown: "35", Critical: "1;31"}

type table struct {
	*bufio.Writer
	Style
	// local is set when there is one nameless machine, and so no column of hosts.
	local bool
}

// Brief returns the lines of the summary and of the worst findings, at most limit of them.
func (r *Report) Brief(limit int) []string {
	var text strings.Builder
	t := table{Writer: bufio.NewWriter(&text)}
	t.findings(r, limit)
	_ = t.Flush() // A Builder takes everything.
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}

func (r *Report) writeTable(w io.Writer, style Style) error {
	t := table{bufio.NewWriter(w), style, len(r.Hosts) == 0}
	t.findings(r, len(r.Findings))
	t.inventory(r)
	return t.Flush()
}

func (t table) findings(r *Report, limit int) {
	fmt.Fprintln(t, t.paint(colours[r.Status], r.Summary()))
	if r.Basis != "" {
		fmt.Fprintln(t, Printable(r.Basis))
	}

	var rows [][]string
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
		rows = append(rows, []string{string(f.Severity), f.Host, f.Path, string(f.Reason), number, f.Message})
	}
	t.section("SEVERITY HOST PATH REASON FIX FINDING", rows, len(rows))
	if more := len(r.Findings) - len(rows); more > 0 {
		fmt.Fprintf(t, "and %d more\n", more)
	}
	if len(fixes) > 0 {
		fmt.Fprintln(t)
	}
	for i, fix := range fixes {
		fmt.Fprintf(t, "[%d] %s\n", i+1, Printable(fix))
	}
}

func (t table) inventory(r *Report) {
	var rows [][]string
	for _, c := range r.Certificates {
		left, place := Span(c.Expires, r.Time), c.Path
		if c.Expires.Before(r.Time) {
			left = "-" + left
		}
		if c.Part != "" {
			place += " (" + c.Part + ")"
		}
		rows = append(rows, []string{string(c.Status), c.Host, place, Date(c.Expires), left, string(c.Kind), c.KeyType, c.Subject})
	}
	t.section("STATUS HOST CERTIFICATE EXPIRES LEFT KIND KEY SUBJECT", rows, briefRows)

	rows = nil
	for _, l := range r.Listeners {
		rows = append(rows, []string{string(l.Status), l.Host, l.Address, l.Service, string(l.State)})
	}
	t.section("STATUS HOST LISTENER SERVICE STATE", rows, briefRows)

	rows = nil
	for _, n := range r.Notes {
		rows = append(rows, []string{string(n.Reason), n.Host, n.Path, n.Message})
	}
	t.section("ABOUT HOST PATH NOTE", rows, briefRows)
}

// section draws rows whose first cell may be a severity and whose second is the host.
func (t table) section(header string, rows [][]string, limit int) {
	if len(rows) == 0 {
		return
	}
	hidden := 0
	if !t.All && len(rows) > limit {
		rows, hidden = rows[:limit], len(rows)-limit
	}
	rows = append([][]string{strings.Fields(header)}, rows...)
	widths := make([]int, len(rows[0]))
	for i, row := range rows {
		if t.local {
			row = slices.Delete(row, 1, 2)
			rows[i] = row
		}
		for column, cell := range row {
			row[column] = cmp.Or(Printable(cell), "-")
			widths[column] = max(widths[column], min(utf8.RuneCountInString(row[column]), widestColumn))
		}
	}
	fmt.Fprintln(t)
	for i, row := range rows {
		for column, cell := range row {
			gap := strings.Repeat(" ", max(widths[column]-utf8.RuneCountInString(cell), 0)+2)
			if column == len(row)-1 {
				gap = "\n"
			}
			if i == 0 {
				cell = t.paint("1", cell)
			} else if column == 0 {
				cell = t.paint(colours[Severity(cell)], cell)
			}
			fmt.Fprint(t, cell, gap)
		}
	}
	if hidden > 0 {
		fmt.Fprintf(t, "and %d more, which --all lists\n", hidden)
	}
}

func (t table) paint(colour, text string) string {
	if !t.Colour || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}
