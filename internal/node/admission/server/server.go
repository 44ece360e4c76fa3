// Package server puts the cluster-wide default in force on one control-plane host: it
// saves the old files, writes the new ones and restarts the API server. If that does not
// come back, the old files do. It never decides whether the cluster can spare the host.
package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// A Request holds the options of the module pod_security_config.
type Request struct {
	admission.Server
	Default  podsecurity.Default `json:"default" required:"true" doc:"The default to put in force, as C(pod_security) returns it."`
	StateDir string              `json:"state_dir" path:"true" doc:"Where the replaced files are kept, in a folder C(pod-security). Unset, C(/var/lib/certwright) for root."`
	Service
	Inspect  bool   `json:"inspect" default:"false" doc:"Change nothing, and return C(cluster_id) and C(findings)."`
	ClientCA string `json:"client_ca" path:"true" doc:"The file of the API server's client CA, for C(inspect)."`
}

// A Status is what the module returns.
type Status struct {
	ansible.Result
	Rancher   bool   `json:"rancher" doc:"Whether Rancher writes this server's configuration, which is then left alone."`
	Unhealthy string `json:"unhealthy" doc:"Why the API server was not healthy at the start, or empty."`

	ClusterID string               `json:"cluster_id" doc:"The UID of C(kube-system), if this host's API server told it."`
	Findings  podsecurity.Findings `json:"findings" doc:"What this host's files show."`
	Unread    string               `json:"unread" doc:"Why the findings are incomplete, or empty."`
}

// Run applies the request or, in check mode, says what that would change.
func Run(c *ansible.Context, r *Request) (*Status, error) {
	if r.Inspect {
		return inspect(c, r), nil
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	dir := r.StateDir
	if dir == "" {
		var err error
		if dir, err = statedir.DataDir(); err != nil {
			return nil, err
		}
	}
	j, err := openJournal(filepath.Join(dir, "pod-security"), c.Check)
	if err != nil {
		return nil, err
	}
	defer j.lock.Release()

	// A kubelet restarts a static pod when its manifest changes, and at no other time.
	r.Stamp = r.Program == "" && r.RestartCommand == ""
	edits, err := admission.Plan(r.Server, r.Default)
	if errors.Is(err, admission.ErrRancher) {
		return &Status{Rancher: true}, nil
	}
	if err != nil {
		return nil, err
	}
	status := &Status{}
	if err := r.healthy(c); err != nil {
		status.Unhealthy = err.Error()
	}
	status.Changes = describe(edits, j)
	if c.Check || len(status.Changes) == 0 {
		return status, nil
	}
	started, _ := r.API.startTime(c) // A server that is down or out of reach has none.
	if err := j.write(edits, c.Now); err != nil {
		return nil, err
	}
	// From here the work is finished either way, even if the controller hangs up.
	ctx := context.WithoutCancel(c)
	if err := r.restart(ctx, r.Program, started); err != nil {
		return nil, rollBack(ctx, r, j, err)
	}
	return status, j.finish()
}

func describe(edits []admission.Edit, j *journal) []change.Change {
	var changes []change.Change
	for _, e := range edits {
		c := change.Change{Path: e.Path, Action: change.Replace, Reason: change.Content, After: e.Summary}
		if e.Remove {
			c.Action = change.Remove
		} else if !disk.Exists(e.Path) {
			c.Action, c.Reason = change.Create, change.Missing
		}
		changes = append(changes, c)
	}
	if len(changes) == 0 {
		for _, f := range j.Files {
			changes = append(changes, change.Change{Path: f.Path, Action: change.Replace, Reason: change.Content, After: "written by an earlier run; the restart is still to do"})
		}
	}
	return changes
}

func rollBack(ctx context.Context, r *Request, j *journal, cause error) error {
	cause = fmt.Errorf("the API server did not come back with the new admission configuration (%w)", cause)
	if err := j.restore(); err != nil {
		return fmt.Errorf("%w, and the old files could not be put back (%w); %s lists them", cause, err, j.path())
	}
	// The old process may never have stopped, so any healthy one will do.
	if err := errors.Join(r.restart(ctx, r.Program, ""), j.finish()); err != nil {
		return fmt.Errorf("%w. The old files are back, but it is not healthy with them either (%w); see its log", cause, err)
	}
	return fmt.Errorf("%w. The old files are back and it is healthy again; its log says what it refused", cause)
}
