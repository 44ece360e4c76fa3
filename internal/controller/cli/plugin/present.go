package plugin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
)

// A taskResult is what cluster_pki returns, and the lines that it shows.
type taskResult struct {
	Changed  bool                  `json:"changed"`
	Failed   bool                  `json:"failed,omitempty"`
	Msg      string                `json:"msg,omitempty"`
	Changes  []change.Change       `json:"changes"`
	Diff     []ansible.Diff        `json:"diff,omitempty"`
	Warnings []string              `json:"warnings,omitempty"`
	Report   []string              `json:"report,omitempty"`
	Hosts    map[string]hostResult `json:"hosts,omitzero"`
	Show     []string              `json:"show,omitempty"`
}

type hostResult struct {
	site.HostResult
	Diff []ansible.Diff `json:"diff,omitempty"`
}

func present(req *request, result *site.Result, err error) *taskResult {
	if result == nil {
		result = &site.Result{}
	}
	result.Clean()
	task := &taskResult{Warnings: result.Warnings, Report: result.Report}
	task.Changes, task.Diff = req.split(cmp.Or(result.Place, "CA host"), result.Changes)
	task.Show = req.describe(cmp.Or(result.Place, "CA directory"), result.Changes)
	// Ansible counts this task for the batch's first host. So it is changed only if the
	// recap would otherwise say that nothing was.
	task.Changed = len(result.Changes) > 0
	if err != nil {
		task.Failed, task.Msg = true, shown.Text(err.Error())
	} else {
		task.Hosts = map[string]hostResult{}
	}

	selected := map[string]bool{}
	for _, name := range req.Selected {
		selected[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(result.Hosts)) {
		host := hostResult{HostResult: *result.Hosts[name]}
		host.Changed = host.Changed || len(host.Changes) > 0
		// A host that host_result will not run for is reported here or nowhere.
		reported := err == nil && selected[name]
		if req.Check || !reported {
			task.Show = append(task.Show, req.describe(name, host.Changes)...)
		}
		if !reported {
			if (host.Failed || host.Unreachable) && host.Msg != task.Msg {
				task.Show = append(task.Show, name+": "+host.Msg)
			}
			task.Warnings = append(task.Warnings, host.Warnings...)
			continue
		}
		host.Changes, host.Diff = req.split(name, host.Changes)
		// Ansible counts a host that is both as failed.
		host.Failed = host.Failed && !host.Unreachable
		task.Changed = task.Changed && !host.Changed
		task.Hosts[name] = host
	}
	task.Show = append(task.Show, result.Report...)
	if err != nil {
		// Ansible prints a failed task's result as one line of JSON, in which the message would be lost.
		if task.Changes, task.Report = []change.Change{}, nil; strings.Contains(task.Msg, "\n") {
			task.Show = append(task.Show, task.Msg)
		}
	}
	return task
}

// split gives changes and diff. Ansible prints a diff before it says whose it is.
func (req *request) split(owner string, changes []change.Change) ([]change.Change, []ansible.Diff) {
	plain, diffs := ansible.Present(changes)
	if !req.Diff {
		return plain, nil
	}
	for i := range diffs {
		header := shown.Line(fmt.Sprintf("%s (%s)", changes[i].Path, owner))
		diffs[i].BeforeHeader, diffs[i].AfterHeader = header, header
	}
	return plain, diffs
}

func (req *request) describe(owner string, changes []change.Change) []string {
	if len(changes) == 0 {
		return nil
	}
	lines := []string{owner + " changed:"}
	if req.Check {
		lines[0] = owner + " would change:"
	}
	for _, c := range changes {
		lines = append(lines, fmt.Sprintf("  %-7s %s (%s)", c.Action, shown.Line(c.Path), c.Reason))
	}
	return lines
}
