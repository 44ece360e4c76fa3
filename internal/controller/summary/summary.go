// Package summary presents what an operation did, or would do, to people and programs.
// It adds nothing to the operation's result but order and counts.
package summary

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
)

// A Summary is an operation's result with its hosts sorted by outcome.
type Summary struct {
	Check   bool `json:"check"`
	Changed bool `json:"changed"`
	Failed  bool `json:"failed"`
	// Msg says why the whole run stopped.
	Msg string `json:"msg,omitempty"`
	site.Result
	ChangedHosts     []string `json:"changed_hosts"`
	FailedHosts      []string `json:"failed_hosts"`
	UnreachableHosts []string `json:"unreachable_hosts"`
	// RestartHosts have services that run, or after a plan would run, with old files.
	RestartHosts []string `json:"restart_hosts"`

	// order lists the hosts as the inventory does.
	order []string
	diff  bool
}

// New sums up what an operation returned. Either of result and err may be nil.
func New(job *site.Job, result *site.Result, err error) *Summary {
	s := &Summary{Check: job.Check, diff: job.Diff, ChangedHosts: []string{}, FailedHosts: []string{}, UnreachableHosts: []string{}, RestartHosts: []string{}}
	if result != nil {
		s.Result = *result
	}
	if err != nil {
		s.Msg = shown.Text(err.Error())
	}
	s.Clean()
	if s.Changes == nil {
		s.Changes = []change.Change{}
	}
	if s.Hosts == nil {
		s.Hosts = map[string]*site.HostResult{}
	}
	seen := map[string]bool{}
	for _, name := range slices.Concat(job.Inventory.Groups["all"], slices.Sorted(maps.Keys(s.Hosts))) {
		h := s.Hosts[name]
		if h == nil || seen[name] {
			continue
		}
		seen[name], s.order = true, append(s.order, name)
		if h.Changes == nil {
			h.Changes = []change.Change{}
		}
		if h.Changed {
			s.ChangedHosts = append(s.ChangedHosts, name)
		}
		if h.Facts["pki_restart_needed"] == true {
			s.RestartHosts = append(s.RestartHosts, name)
		}
		if h.Unreachable {
			s.UnreachableHosts = append(s.UnreachableHosts, name)
		} else if h.Failed {
			s.FailedHosts = append(s.FailedHosts, name)
		}
	}
	s.Changed = len(s.Changes)+len(s.ChangedHosts) > 0
	s.Failed = err != nil || len(s.FailedHosts)+len(s.UnreachableHosts) > 0
	return s
}

// Formats returns the writer of each format, by its name.
func Formats() map[string]func(io.Writer, *Summary) error {
	return map[string]func(io.Writer, *Summary) error{
		"table": writeTable, "json": writeJSON, "prometheus": writePrometheus, "html": writeHTML,
	}
}

func writeJSON(w io.Writer, s *Summary) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(s)
}

// state is a host's outcome in one word.
func state(h *site.HostResult) string {
	switch {
	case h.Unreachable:
		return "unreachable"
	case h.Failed:
		return "failed"
	case h.Changed:
		return "changed"
	}
	return "unchanged"
}

func writePrometheus(w io.Writer, s *Summary) error {
	var out strings.Builder
	gauge := func(name, help string) { fmt.Fprintf(&out, "# HELP %s %s\n# TYPE %[1]s gauge\n", name, help) }
	label := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	bit := map[bool]int{true: 1}
	gauge("certwright_run_success", "Whether the run ended with no failed or unreachable host.")
	fmt.Fprintf(&out, "certwright_run_success %d\n", bit[!s.Failed])
	gauge("certwright_run_ca_changes", "Files of the CA directory that changed or, in a plan, would.")
	fmt.Fprintf(&out, "certwright_run_ca_changes %d\n", len(s.Changes))
	gauge("certwright_run_host_success", "Whether the host was reached and did not fail.")
	for _, name := range s.order {
		fmt.Fprintf(&out, "certwright_run_host_success{host=\"%s\"} %d\n", label(name), bit[!s.Hosts[name].Failed && !s.Hosts[name].Unreachable])
	}
	gauge("certwright_run_host_changes", "Files of the host that changed or, in a plan, would.")
	for _, name := range s.order {
		fmt.Fprintf(&out, "certwright_run_host_changes{host=\"%s\"} %d\n", label(name), len(s.Hosts[name].Changes))
	}
	gauge("certwright_run_restart_hosts", "Hosts with services that have yet to restart.")
	fmt.Fprintf(&out, "certwright_run_restart_hosts %d\n", len(s.RestartHosts))
	_, err := io.WriteString(w, out.String())
	return err
}
