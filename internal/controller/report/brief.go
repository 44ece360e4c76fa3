package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/words"
)

// briefLines is where Brief stops listing files.
const briefLines = 60

// A group is the hosts on which the same changed.
type group struct {
	hosts, lines []string
	// dir is the folder that the lines are relative to, if all the hosts have the same.
	dir string
}

// Brief says what changed and why, for a playbook. Hosts with the same changes share their lines.
func (s *Run) Brief() (lines []string) {
	verb := "changed"
	if s.Check {
		verb = "would change"
	}
	show := func(g *group) {
		title := words.List(g.hosts) + " " + verb
		if g.dir != "" {
			title += " in " + g.dir
		}
		lines = append(append(lines, shown.Line(title)+":"), g.lines...)
	}
	if len(s.Changes) > 0 {
		show(describe(cmp.Or(s.Place, "CA directory"), s.Changes))
	}
	var rest, reasons []string
	for _, g := range s.groups() {
		if len(lines) < briefLines {
			show(g)
			continue
		}
		rest = append(rest, g.hosts...)
		for _, c := range s.Hosts[g.hosts[0]].Changes {
			reasons = append(reasons, string(c.Reason))
		}
	}
	if slices.Sort(reasons); len(rest) > 0 {
		lines = append(lines, fmt.Sprintf("%s %s too (%s); pki_report lists every file", shown.Line(words.List(rest)), verb, strings.Join(slices.Compact(reasons), ", ")))
	}
	return lines
}

func (s *Run) groups() (groups []*group) {
	byLines := map[string]*group{}
	for _, name := range s.order {
		if len(s.Hosts[name].Changes) == 0 {
			continue
		}
		own := describe(name, s.Hosts[name].Changes)
		// kubespray's files have the host's name in theirs.
		general := strings.NewReplacer("-"+name+".pem", "-<host>.pem", "-"+name+"-key.pem", "-<host>-key.pem").Replace(strings.Join(own.lines, "\n"))
		g := byLines[general]
		if g == nil {
			byLines[general], groups = own, append(groups, own)
			continue
		}
		if g.hosts, g.lines = append(g.hosts, name), strings.Split(general, "\n"); g.dir != own.dir {
			g.dir = ""
		}
	}
	return groups
}

// describe gives a line to each file that is replaced, and one to all that are created for the same reason.
func describe(owner string, changes []change.Change) *group {
	g := &group{hosts: []string{owner}}
	for dir := path.Dir(changes[0].Path); path.IsAbs(dir) && dir != "/" && g.dir == ""; dir = path.Dir(dir) {
		if !slices.ContainsFunc(changes, func(c change.Change) bool { return !strings.HasPrefix(c.Path, dir+"/") }) {
			g.dir = dir
		}
	}
	var created words.Tally
	for _, c := range changes {
		file := c.Path
		if g.dir != "" {
			file = strings.TrimPrefix(file, g.dir+"/")
		}
		switch {
		case c.Action == change.Create && c.Reason == change.Missing:
			created.Add(cmp.Or(c.Detail, "missing, created"), file)
		case c.Action == change.Remove:
			created.Add("removed", file)
		default:
			g.lines = append(g.lines, shown.Line(fmt.Sprintf("  %s: %.300s", file, c.Why())))
		}
	}
	for _, row := range created {
		for files := range slices.Chunk(row.Hosts, 6) {
			g.lines = append(g.lines, shown.Line(fmt.Sprintf("  %s: %s", strings.Join(files, ", "), row.What)))
		}
	}
	return g
}

// Closing returns the lines that end a run: how it went, and what to do next.
func (s *Run) Closing() (lines []string) {
	counts := map[string]int{}
	for _, name := range s.order {
		counts[state(s.Hosts[name])]++
	}
	verb, changed := "Done", "changed"
	if s.Check {
		verb, changed = "Plan", "to change"
	}
	if s.Msg != "" {
		verb = "Stopped"
	}
	switch {
	case s.Place != "" && len(s.order) == 0, s.Msg != "" && !s.Changed && counts["failed"]+counts["unreachable"] == 0:
		return nil
	case !s.Changed && !s.Failed:
		lines = append(lines, fmt.Sprintf("No changes: %s up to date.", finding.Plural(counts["unchanged"], "host")))
	default:
		lines = append(lines, fmt.Sprintf("%s: %s %s, %d unchanged, %d failed, %d unreachable.",
			verb, finding.Plural(counts["changed"], "host"), changed, counts["unchanged"], counts["failed"], counts["unreachable"]))
	}
	if len(s.FailedHosts) > 0 {
		lines = append(lines, "Failed: "+words.List(s.FailedHosts))
	}
	if len(s.UnreachableHosts) > 0 {
		lines = append(lines, "Unreachable: "+words.List(s.UnreachableHosts))
	}
	if len(s.ChangedHosts) > 0 && len(s.RestartHosts) == 0 && !s.Failed && !s.Check {
		lines = append(lines, "No service is waiting for a restart.")
	}
	return shown.Texts(slices.Concat(lines, s.restarts(), s.Next))
}

// restarts has a line for each set of services that run with old files.
func (s *Run) restarts() (lines []string) {
	var waiting words.Tally
	for _, name := range s.RestartHosts {
		services, _ := s.Hosts[name].Facts["pki_restart_services"].([]string)
		waiting.Add(layout.NameServices(services), name)
	}
	for _, row := range waiting {
		format := "%s need %s restarted: run %s"
		if s.Check && s.Changed {
			format = "%s would need %s restarted, which %s does"
		} else if len(row.Hosts) == 1 {
			format = "%s needs %s restarted: run %s"
		}
		lines = append(lines, fmt.Sprintf(format, words.List(row.Hosts), row.What, s.renew))
	}
	return lines
}
