package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/podsecurity/assess"
	"github.com/certwright/certwright/internal/podsecurity/psp"
)

func (m *migration) outcome() *podsecurity.Outcome {
	o := &podsecurity.Outcome{
		Namespaces: map[string]podsecurity.Namespace{}, HelmReleases: []podsecurity.Release{},
		Remaining: m.remaining(), Default: m.wantedDefault(), Rancher: m.rancher,
	}
	o.Ready = len(o.Remaining) == 0
	for _, n := range m.namespaces {
		blockers := []string{}
		for _, b := range n.Blockers {
			blockers = append(blockers, b.String())
		}
		o.Namespaces[n.Meta.Name] = podsecurity.Namespace{
			Level: string(n.Level), Reason: n.Why, Label: string(n.Label), PSPs: psp.Names(n.Policies), PSPLevel: string(n.PolicyLevel),
			Looser: n.Loosened() || n.Narrower != "" || len(n.Opens) > 0, Unasked: n.Unasked, Gaps: n.Gaps, Blockers: blockers, Notes: append([]string{}, n.Notes...),
		}
	}
	for _, r := range m.releases {
		o.HelmReleases = append(o.HelmReleases, podsecurity.Release{Name: r.Name, Namespace: r.Namespace, PSPs: r.Policies, Command: m.helm.Command(r)})
	}
	o.Report = m.report(o)
	return o
}

// report puts the table first and the verdict last, where a terminal leaves it in sight.
func (m *migration) report(o *podsecurity.Outcome) []string {
	lines := append([]string{fmt.Sprintf("Kubernetes %s at %s", m.release, m.client.Server), ""}, m.table()...)
	section := func(title string, body []string) {
		if len(body) > 0 {
			lines = append(lines, "", title)
			for _, line := range strings.Split(strings.Join(body, "\n"), "\n") {
				lines = append(lines, "  "+line)
			}
		}
	}
	stopping, accepted, limits := m.blockerLines()
	section("Looser than PSP was:", m.gapLines())
	if m.settled() {
		section("Treated differently than under PSP, and not accepted:", stopping)
	} else {
		section("Blockers. Fix each, or put its ID in accept_blockers:", stopping)
	}
	section("Could not ask the API server, so these were judged by reading the PSPs:", m.unaskedLines())
	section("Accepted blockers:", accepted)
	section("Limits that end with PSP (these alone stop nothing):", limits)
	section("Notes:", m.noteLines())
	if !m.settled() || m.unproven != nil {
		if m.rancher {
			section("The cluster-wide default. Rancher owns it, so make this change there:", []string{o.Default.RancherChange(m.request.Servers.RancherFile)})
		} else {
			section("The cluster-wide default, for --admission-control-config-file. The role writes it:", []string{o.Default.Example()})
		}
	}
	section("Helm releases that hold a PSP:", m.releaseLines())
	section("Done:", m.done)
	section("Not ready for 1.25:", o.Remaining)
	switch {
	case o.Ready && !m.probed && m.hasPSP():
		section("Ready for 1.25, as far as a plan can see.", []string{"Run state: ready before the upgrade: it probes every namespace."})
	case o.Ready && !m.probed:
		section("Nothing depends on PSP.", []string{"This run has not probed the cluster-wide default; state: ready does."})
	case o.Ready && m.enforcing:
		steps := []string{"With the upgrade, the API servers must lose the plugin PodSecurityPolicy. RKE2 sees to that, once profile cis-1.6 is cis-1.23."}
		for _, step := range m.request.Servers.WithUpgrade {
			steps = append(steps, "With the upgrade, on "+step)
		}
		section("Ready for 1.25.", append(steps, "After it, state: ready removes what is left of "+bypassName+"."))
	case o.Ready:
		lines = append(lines, "", "Ready for 1.25: nothing depends on PSP.")
	}
	return lines
}

func (m *migration) table() []string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "NAMESPACE\tLEVEL\tLABEL NOW\tPSP\tWHY")
	for _, n := range m.namespaces {
		name := n.Meta.Name
		if n.System {
			name += " (system)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", name, n.Level, cmp.Or(n.Label, "-"), cmp.Or(some(psp.Names(n.Policies), ","), "-"), n.Why)
	}
	_ = w.Flush() // A Builder takes everything.
	return strings.Split(strings.TrimSuffix(b.String(), "\n"), "\n")
}

func (m *migration) gapLines() []string {
	var lines []string
	for _, n := range m.namespaces {
		if n.Narrower != "" {
			lines = append(lines, fmt.Sprintf("%s gets privileged, which limits nothing, where %s.", n.Meta.Name, n.Narrower),
				"  Whoever may create pods there can take over a node. Keep only the workloads that need the node in it.")
		}
		if !n.Loosened() {
			continue
		}
		lines = append(lines, fmt.Sprintf("%s gets %s, where PSP amounted to %s.", n.Meta.Name, n.Level, n.PolicyLevel))
		for _, workload := range slices.Sorted(maps.Keys(n.Gaps)) {
			lines = append(lines, fmt.Sprintf("  %s would pass %s with:", workload, n.PolicyLevel))
			for _, field := range n.Gaps[workload] {
				lines = append(lines, "    "+field)
			}
		}
	}
	return lines
}

// blockerLines says each cause and each limit once, however many namespaces it has.
func (m *migration) blockerLines() (stopping, accepted, limits []string) {
	causes, single := m.grouped(assess.Blocker.Stops)
	for _, b := range single {
		stopping = append(stopping, b.ID(), "  "+strings.NewReplacer("; ", "\n    ", ". Set ", ". Set:\n    ").Replace(b.Text))
	}
	for _, c := range causes {
		stopping = append(stopping, c.name, "  "+c.because+":", "  "+c.ids())
		if first := c.blockers[0]; first.Kind == assess.Refused {
			stopping = append(stopping, "  "+first.String())
		}
	}
	if len(causes) > 0 {
		stopping = append(stopping, "This line accepts those that are listed by their cause:", "  "+m.acceptLine())
	}
	causes, single = m.grouped(func(b assess.Blocker) bool { return b.Accepted && !b.Harmless() })
	for _, b := range single {
		accepted = append(accepted, b.ID())
	}
	for _, c := range causes {
		accepted = append(accepted, c.name+": "+c.ids())
	}
	losers := map[string][]string{}
	_, single = m.grouped(assess.Blocker.Harmless)
	for _, b := range single {
		losers[b.Text] = append(losers[b.Text], b.Namespace)
	}
	return stopping, accepted, listed(losers, ": in ")
}

// listed returns a line for each key, with the first few of its items.
func listed(groups map[string][]string, joint string) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		lines = append(lines, key+joint+some(groups[key], ", "))
	}
	return lines
}

func (m *migration) unaskedLines() []string {
	byReason := map[string][]string{}
	for _, n := range m.namespaces {
		for _, what := range slices.Sorted(maps.Keys(n.Unasked)) {
			byReason[n.Unasked[what]] = append(byReason[n.Unasked[what]], n.Meta.Name+"/"+what)
		}
	}
	return listed(byReason, ": ")
}

func (m *migration) noteLines() []string {
	var lines []string
	for _, n := range m.namespaces {
		for _, note := range n.Notes {
			lines = append(lines, n.Meta.Name+": "+note)
		}
	}
	for _, p := range m.trapped() {
		allowed, _ := p.SeccompFix()
		lines = append(lines, fmt.Sprintf("PSP %s refuses the seccomp profile that restricted demands, so step a first sets its allowed profiles to %q. Add runtime/default to templates only then.", p.Name, allowed))
	}
	return lines
}

func (m *migration) releaseLines() []string {
	var lines []string
	for _, r := range m.releases {
		lines = append(lines, fmt.Sprintf("%s: %s", r.ID(), cmp.Or(r.Unreadable, strings.Join(r.Policies, ", "))))
		switch command := m.helm.Command(r); {
		case r.Unreadable != "":
		case command == "":
			lines = append(lines, fmt.Sprintf("  No value of chart %s is known to turn it off; upgrade to a version without it.", r.Chart))
		case strings.Contains(command, " REPO/"):
			lines = append(lines, "  "+command, "  Helm does not record where a chart came from: replace REPO, or set helm_charts.")
		default:
			lines = append(lines, "  "+command)
		}
	}
	if len(lines) > 0 && !m.settled() {
		lines = append(lines, "Upgrade only after step b: until then, their pods need their PSPs.")
	}
	return lines
}
