// Package site runs an operation over all hosts of an inventory. A Run makes a Plan from
// what the hosts have, and applies it. The package decides who is asked what and in which
// order; it touches no host except through a transport.
package site

import (
	"context"
	"strings"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/plan"
)

// A Job is one run of an operation, from a playbook or from the command line.
type Job struct {
	// Inventory is the whole inventory, whatever --limit says. "localhost" may be
	// called even if it is not listed.
	Inventory *inventory.Inventory
	// Selected names the hosts that may be changed: those left by --limit and serial.
	Selected  []string
	Transport transport.Transport
	Check     bool
	Diff      bool
	// Playbook is set unless the job is a command's. Batched is set if serial gives other hosts to other jobs.
	Playbook, Batched bool
	// Progress, if set, is told what the run is doing. It is called concurrently.
	Progress func(stage string, done, total int)
}

// Command names an operation as the user of this job would run it.
func (j *Job) Command(operation string) string {
	if j.Playbook {
		return "certwright.kube." + operation
	}
	return "certwright " + strings.ReplaceAll(operation, "_", "-")
}

// An Operation is what a playbook or command does. With an error it may also return
// what it had done by then.
type Operation func(context.Context, *Job) (*Result, error)

// A Result is what an operation did or, in check mode, would do.
type Result struct {
	// Changes are those in the CA directory or, if it is set, in Place.
	Place    string                 `json:"place,omitempty"`
	Changes  []change.Change        `json:"changes"`
	Hosts    map[string]*HostResult `json:"hosts"`
	Warnings []string               `json:"warnings,omitempty"`
	// Report is text for the operator, a line per entry.
	Report []string `json:"report,omitempty"`
	// Next says what the operator has left to do, besides restarts.
	Next []string `json:"next,omitempty"`
	// Document, if set, is what the command line gives as JSON in place of the result.
	Document any `json:"-"`
}

// A HostResult is one host's part of a Result.
type HostResult struct {
	Changed     bool            `json:"changed"`
	Failed      bool            `json:"failed,omitempty"`
	Unreachable bool            `json:"unreachable,omitempty"`
	Msg         string          `json:"msg,omitempty"`
	Changes     []change.Change `json:"changes"`
	Warnings    []string        `json:"warnings,omitempty"`
	// Reloaded names the services that took new files without a restart.
	Reloaded []string `json:"reloaded,omitempty"`
	// Facts become the host's Ansible facts.
	Facts map[string]any `json:"facts,omitempty"`
}

// Record adds changes to the host's files.
func (h *HostResult) Record(changes []change.Change) {
	h.Changes = append(h.Changes, changes...)
	h.Changed = h.Changed || len(changes) > 0
	h.Facts["pki_changed"] = h.Changed
}

// SetPending sets the facts that say which services still run with old files.
func (h *HostResult) SetPending(services []string) {
	h.Facts["pki_restart_needed"] = len(services) > 0
	h.Facts["pki_restart_services"] = append([]string{}, services...)
}

// Warn adds warnings, each once.
func (h *HostResult) Warn(warnings ...string) { h.Warnings = plan.Union(h.Warnings, warnings...) }
