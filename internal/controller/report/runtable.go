package report

import (
	"cmp"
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
	Changes []change.Change
	Notes   []string
}

func (s *Run) sections() (list []section) {
	if len(s.Changes) > 0 {
		list = append(list, section{Title: cmp.Or(s.Place, "CA directory"), Changes: s.Changes})
	}
	for _, name := range s.order {
		h := s.Hosts[name]
		sec := section{Title: name, Changes: h.Changes}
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

// closing returns the lines after the sections.
func (s *Run) closing() []string {
	lines := slices.Clone(s.Report)
	for _, warning := range s.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return append(lines, s.Closing()...)
}

// Diff returns one change's description before and after.
func (sec section) Diff(n int) (lines []string) {
	for i, text := range []string{sec.Changes[n].Before, sec.Changes[n].After} {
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
			rows = append(rows, []string{string(c.Action), c.Path, c.Why()})
		}
		for i, line := range columns(rows) {
			fmt.Fprintln(&out, " ", line)
			for _, line := range sec.Diff(i) {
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

func (s *Run) writePage(w io.Writer) error { return runPage(w, nil, s) }

func runPage(w io.Writer, overview [][]string, runs ...*Run) error {
	var parts []any
	for _, s := range runs {
		parts = append(parts, map[string]any{"Cluster": s.Cluster, "Msg": s.Msg, "Closing": s.closing(), "Sections": s.sections()})
	}
	return fill(w, "run.html", map[string]any{"Overview": overview, "Runs": parts})
}
