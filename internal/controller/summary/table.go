package summary

import (
	"fmt"
	"html"
	"io"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
)

// A section is the CA directory or a host that has something to show.
type section struct {
	title   string
	changes []change.Change
	notes   []string
}

func (s *Summary) sections() (list []section) {
	if len(s.Changes) > 0 {
		list = append(list, section{title: "CA directory", changes: s.Changes})
	}
	for _, name := range s.order {
		h := s.Hosts[name]
		sec := section{title: name, changes: h.Changes}
		if h.Failed || h.Unreachable {
			sec.notes = append(sec.notes, state(h)+": "+strings.TrimPrefix(h.Msg, name+" is unreachable: "))
		} else if h.Msg != "" {
			sec.notes = append(sec.notes, h.Msg)
		}
		for _, warning := range h.Warnings {
			sec.notes = append(sec.notes, "warning: "+warning)
		}
		if len(sec.changes)+len(sec.notes) > 0 {
			list = append(list, sec)
		}
	}
	return list
}

// closing returns the lines after the sections. The last ones say which hosts failed,
// since those are the lines that stay on the screen.
func (s *Summary) closing() []string {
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
		lines = append(lines, fmt.Sprintf("No changes: %s up to date.", plural(counts["unchanged"])))
	default:
		lines = append(lines, fmt.Sprintf("%s: %s %s, %d unchanged, %d failed, %d unreachable.",
			verb, plural(counts["changed"]), changed, counts["unchanged"], counts["failed"], counts["unreachable"]))
	}
	hosts("Failed", s.FailedHosts)
	hosts("Unreachable", s.UnreachableHosts)
	return lines
}

func plural(hosts int) string {
	if hosts == 1 {
		return "1 host"
	}
	return fmt.Sprint(hosts, " hosts")
}

// diffLines returns a change's description before and after, if it was asked for.
func (s *Summary) diffLines(c change.Change) (lines []string) {
	for i, text := range []string{c.Before, c.After} {
		for line := range strings.Lines(text) {
			if s.diff {
				lines = append(lines, "-+"[i:i+1]+" "+strings.TrimRight(line, "\n"))
			}
		}
	}
	return lines
}

func writeTable(w io.Writer, s *Summary) error {
	var out strings.Builder
	for _, sec := range s.sections() {
		fmt.Fprintln(&out, sec.title)
		width := 0
		for _, c := range sec.changes {
			width = max(width, len(c.Path))
		}
		for _, c := range sec.changes {
			fmt.Fprintf(&out, "  %-7s  %-*s  %s\n", c.Action, width, c.Path, c.Reason)
			for _, line := range s.diffLines(c) {
				fmt.Fprintf(&out, "           %s\n", line)
			}
		}
		for _, note := range sec.notes {
			fmt.Fprintf(&out, "  %s\n", strings.ReplaceAll(note, "\n", "\n    "))
		}
		fmt.Fprintln(&out)
	}
	for _, line := range s.closing() {
		fmt.Fprintln(&out, line)
	}
	// Part of the text comes from hosts, which must not be able to drive the terminal.
	_, err := io.WriteString(w, shown.Text(out.String()))
	return err
}

func writeHTML(w io.Writer, s *Summary) error {
	var out strings.Builder
	add := func(format string, texts ...string) {
		escaped := make([]any, len(texts))
		for i, text := range texts {
			escaped[i] = html.EscapeString(text)
		}
		fmt.Fprintf(&out, format+"\n", escaped...)
	}
	add(`<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>certwright</title>
<style>:root{color-scheme:light dark}body{font-family:system-ui,sans-serif;margin:2rem}
th,td{text-align:left;vertical-align:top;padding:.2rem 1.5rem .2rem 0}pre{margin:0}</style>
<h1>certwright</h1>`)
	if s.Msg != "" {
		add("<p><strong>%s</strong></p>", s.Msg)
	}
	for _, line := range s.closing() {
		add("<p>%s</p>", line)
	}
	for _, sec := range s.sections() {
		add("<h2>%s</h2>", sec.title)
		for _, note := range sec.notes {
			add("<p>%s</p>", note)
		}
		if len(sec.changes) == 0 {
			continue
		}
		add("<table><tr><th>Action<th>File<th>Reason")
		for _, c := range sec.changes {
			add("<tr><td>%s<td><code>%s</code><pre>%s</pre><td>%s", string(c.Action), c.Path, strings.Join(s.diffLines(c), "\n"), string(c.Reason))
		}
		add("</table>")
	}
	_, err := io.WriteString(w, out.String()+"</html>\n")
	return err
}
