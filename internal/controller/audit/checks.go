// Package audit turns what was found on hosts into a report.
//
// Drift is whatever plan.Make would change. On top of that it judges what a plan leaves
// alone: dates against the user's thresholds, files that other programs keep, what hosts
// say about each other, and what listeners serve. It never writes, and needs no CA key.
// checks.go lists what it looks for.
package audit

import (
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// A new finding is a method in one of these three lists, which calls a.Find or, for a host's file, a.say.
// They run in this order. Of the findings with the same file and reason, a.say keeps the first.
var (
	// directoryChecks judge the inventory and the CA directory.
	directoryChecks = []func(*audit){(*audit).inventory, (*audit).directory, (*audit).issued}
	// hostChecks judge each host that answered.
	hostChecks = []func(*audit, *Member){(*audit).state, (*audit).files, (*audit).encryption, (*audit).drift, (*audit).listeners}
	// clusterChecks compare the hosts with each other.
	clusterChecks = []func(*audit){(*audit).agreement, (*audit).tokenKeys}
)

// Judge returns the report on a cluster. It is a pure function.
func Judge(c *Cluster) *finding.Report {
	a := &audit{Judge: judge.New(c.Limits, c.Now), c: c, view: &plan.View{}, everywhere: judge.NewIssuers(nil), onDisk: map[string]bool{}}
	if c.Directory != nil && len(c.Directory.View.CAs) > 0 {
		a.view = c.Directory.View
	}
	a.CALimits = c.Limits.Fit(c.Stated, judge.Lifetime{ValidFor: c.Settings.CA.ValidFor})
	a.fixes = newFixes(c, a.managed())
	a.Cluster, a.Layout, a.Basis = c.Settings.Cluster, c.Layout.Name, a.basis()
	for _, m := range c.Members {
		a.admit(m)
	}
	for _, check := range directoryChecks {
		check(a)
	}
	if a.nothingFound() {
		return a.Conclude()
	}
	for _, m := range a.members {
		a.plan(m)
	}
	a.takeCensus()
	if a.findLoneKeys(); a.fixes.adopt {
		a.fixes.outvoted = a.outvoted()
	}
	for _, m := range a.members {
		for _, check := range hostChecks {
			check(a, m)
		}
	}
	for _, check := range clusterChecks {
		check(a)
	}
	return a.Conclude()
}

// inventory reports what is doubtful in the inventory, and the Nodes that it lacks.
func (a *audit) inventory() {
	for _, warning := range a.c.Warnings {
		a.Find(judge.Place{}, finding.OK, change.Content, "", "%s", warning)
	}
	for _, node := range a.c.Strangers {
		a.Find(judge.Place{Host: node}, finding.Warning, change.Missing, judge.Command("kubectl", "get", "node", node, "-o", "wide"),
			"this Node is not in the inventory, so its certificates are neither audited nor renewed; "+
				"add it there, or list it in pki_retired_hosts if it has gone")
	}
}

// harmlessSkew allows for the time between a host reading its clock and its answer arriving.
const harmlessSkew = time.Minute

// state judges what is true of the host as a whole.
func (a *audit) state(m *Member) {
	if skew := m.skew(); skew.Abs() > harmlessSkew {
		severity, effect := finding.Warning, ""
		if -skew >= pki.Backdate {
			severity, effect = finding.Critical, ", so it will refuse new certificates"
		}
		a.say(m, "", severity, finding.ClockSkew, a.fixes.on(m.Host.ID, "timedatectl set-ntp true"), "its clock is %s %s that of the machine that runs the audit%s",
			finding.Span(m.have.Clock, m.Received), map[bool]string{true: "ahead of", false: "behind"}[skew > 0], effect)
	}
	if fault := m.Answer.StateFault; fault != nil {
		a.say(m, "", finding.Warning, change.Unreadable, a.fixes.state(m, fault), "%s", fault.Message)
	}
	if m.Answer.Interrupted {
		a.sayForSite(m, "", finding.Critical, change.Content, "an install was interrupted, so old and new files may be mixed")
	}
	// A restart by hand leaves this mark, so only a handshake can make it a finding.
	for _, service := range m.have.Pending {
		a.say(m, "", finding.OK, finding.Restart, a.fixes.reload(m, service), "%s has not been restarted by certwright since its files changed", service)
	}
}
