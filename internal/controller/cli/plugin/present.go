package plugin

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/sys/disk"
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
	Summary  []string              `json:"summary,omitempty"`
	Show     []string              `json:"show,omitempty"`
}

type hostResult struct {
	site.HostResult
	Diff []ansible.Diff `json:"diff,omitempty"`
}

func present(req *request, run *report.Run) *taskResult {
	task := &taskResult{Failed: run.Msg != "", Msg: run.Msg, Warnings: run.Warnings, Report: run.Report, Show: run.Brief()}
	task.Changes, task.Diff = req.split(cmp.Or(run.Place, "CA host"), run.Changes)
	// A run that only saves a plan must not set off the play's handlers.
	idle := run.Check && !req.Check
	// Ansible counts this task for the batch's first host. So it is changed only if the
	// recap would otherwise say that nothing was.
	if task.Changed = len(run.Changes) > 0 && !idle; !task.Failed {
		task.Hosts, task.Summary = map[string]hostResult{}, run.Closing()
	}

	selected := map[string]bool{}
	for _, name := range req.Selected {
		selected[name] = true
	}
	unreported := map[string]error{}
	for _, name := range slices.Sorted(maps.Keys(run.Hosts)) {
		host := hostResult{HostResult: *run.Hosts[name]}
		// A host that host_result will not run for is reported here or nowhere.
		if task.Failed || !selected[name] {
			if why := strings.TrimPrefix(host.Msg, "host "+name+": "); (host.Failed || host.Unreachable) && !strings.Contains(task.Msg, why) {
				unreported[name] = errors.New(why)
			}
			task.Warnings = append(task.Warnings, host.Warnings...)
			continue
		}
		if host.Changed = !idle && (host.Changed || len(host.Changes) > 0); idle {
			host.Facts["pki_changed"] = false
			host.SetPending(nil)
		}
		host.Changes, host.Diff = req.split(name, host.Changes)
		// Ansible counts a host that is both as failed.
		host.Failed = host.Failed && !host.Unreachable
		task.Changed = task.Changed && !host.Changed
		task.Hosts[name] = host
	}
	if len(unreported) > 0 {
		task.Show = append(task.Show, "These hosts failed:\n"+site.Explain(unreported))
	}
	if task.Show = append(task.Show, run.Report...); task.Failed {
		// Ansible prints a failed task's result as one line of JSON, in which the message would be lost.
		if task.Changes, task.Report = []change.Change{}, nil; strings.Contains(task.Msg, "\n") {
			task.Show = append(task.Show, task.Msg)
		}
		task.Show = append(task.Show, run.Closing()...)
	}
	return task
}

// split gives changes and diff. Ansible prints a diff before it says whose it is.
func (req *request) split(owner string, changes []change.Change) ([]change.Change, []ansible.Diff) {
	plain, diffs := ansible.Present(changes, req.Diff)
	for i := range diffs {
		header := shown.Line(fmt.Sprintf("%s (%s)", changes[i].Path, owner))
		diffs[i].BeforeHeader, diffs[i].AfterHeader = header, header
	}
	return plain, diffs
}

// saveReport writes the command line's JSON to pki_report. A later batch of serial adds to what the earlier ones wrote.
func saveReport(job *site.Job, run *report.Run, later bool, now time.Time) error {
	if len(job.Selected) == 0 {
		return nil
	}
	v := config.HostVars(job.Inventory.Hosts[job.Selected[0]])
	path := config.ReadText(v, disk.ExpandHome, "pki_report")
	if path == "" {
		return v.Err
	}
	var earlier site.Result
	if later && disk.Exists(path) {
		data, _, _ := disk.Read(path, math.MaxInt32)
		_ = json.Unmarshal(data, &earlier) // Anything else in that place is kept, or refused, below.
	}
	var text bytes.Buffer
	if err := report.WriteJSON(&text, cmp.Or(run.Document, any(run.After(job, &earlier)))); err != nil {
		return err
	}
	notice, err := report.Save(path, text.Bytes(), now)
	if err != nil {
		return fmt.Errorf("pki_report: %w", err)
	}
	if notice != "" {
		job.Progress(notice, 0, 1)
	}
	return nil
}
