package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
)

// A section is the CA directory or a host that has something to show.
type section struct {
	Title   string
	Changes []row
	Notes   []string
}

// A row is a change, with its diff if that was asked for.
type row struct {
	change.Change
	Diff []string
}

func (s *Run) rows(changes []change.Change) []row {
	rows := make([]row, len(changes))
	for i, c := range changes {
		if rows[i].Change = c; s.diff {
			rows[i].Diff = diffLines(c)
		}
	}
	return rows
}

func (s *Run) sections() (list []section) {
	if len(s.Changes) > 0 {
		list = append(list, section{Title: "CA directory", Changes: s.rows(s.Changes)})
	}
	for _, name := range s.order {
		h := s.Hosts[name]
		sec := section{Title: name, Changes: s.rows(h.Changes)}
		if h.Failed || h.Unreachable {
			sec.Notes = append(sec.Notes, state(h)+": "+strings.TrimPrefix(h.Msg, name+" is unreachable: "))
		} else if h.Msg != "" {
			sec.Notes = append(sec.Notes, h.Msg)
		}
		for _, warning := range h.Warnings {
			sec.Notes = append(sec.Notes, "warning: "+warning)
		}
		if len(sec.Changes)+len(sec.Notes) > 0 {
			list = append(list, sec)
		}
	}
	return list
}

// closing returns the lines after the sections. The last ones say which hosts failed,
// since those are the lines that stay on the screen.
func (s *Run) closing() []string {
	lines := slices.Clone(s.Report)
	for _, warning := range s.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	counts := map[string]int{}
	for _, name := range s.order {
		counts[state(s.Hosts[name])]++
	}
	hosts := func(label string, names []string) {
		if len(names) > 0 {
			lines = append(lines, label+": "+strings.Join(names, ", "))
		}
	}
	verb, changed, when := "Done", "changed", ""
	if s.Check {
		verb, changed, when = "Plan", "to change", " afterwards"
	}
	hosts("Restart needed"+when, s.RestartHosts)
	if s.Msg != "" {
		verb = "Stopped"
	}
	switch {
	case s.Msg != "" && !s.Changed && counts["failed"]+counts["unreachable"] == 0:
	case !s.Changed && !s.Failed:
		lines = append(lines, fmt.Sprintf("No changes: %s up to date.", Plural(counts["unchanged"], "host")))
	default:
		lines = append(lines, fmt.Sprintf("%s: %s %s, %d unchanged, %d failed, %d unreachable.",
			verb, Plural(counts["changed"], "host"), changed, counts["unchanged"], counts["failed"], counts["unreachable"]))
	}
	hosts("Failed", s.FailedHosts)
	hosts("Unreachable", s.UnreachableHosts)
	return lines
}

// diffLines returns a change's description before and after.
func diffLines(c change.Change) (lines []string) {
	for i, text := range []string{c.Before, c.After} {
		for line := range strings.Lines(text) {
			lines = append(lines, "-+"[i:i+1]+" "+strings.TrimRight(line, "\n"))
		}
	}
	return lines
}

func (s *Run) table(Style) string {
	var out strings.Builder
	for _, sec := range s.sections() {
		fmt.Fprintln(&out, sec.Title)
		var rows [][]string
		for _, c := range sec.Changes {
			rows = append(rows, []string{string(c.Action), c.Path, string(c.Reason)})
		}
		for i, line := range columns(rows) {
			fmt.Fprintln(&out, " ", line)
			for _, line := range sec.Changes[i].Diff {
				fmt.Fprintln(&out, "          ", line)
			}
		}
		for _, note := range sec.Notes {
			fmt.Fprintln(&out, " ", strings.ReplaceAll(note, "\n", "\n    "))
		}
		fmt.Fprintln(&out)
	}
	for _, line := range s.closing() {
		fmt.Fprintln(&out, line)
	}
	// Part of the text comes from hosts, which must not be able to drive the terminal.
	return shown.Text(out.String())
}

func (s *Run) writePage(w io.Writer) error {
	return fill(w, "run.html", map[string]any{"Msg": s.Msg, "Closing": s.closing(), "Sections": s.sections()})
}
