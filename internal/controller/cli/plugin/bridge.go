// Package plugin runs an operation for the action plugin cluster_pki, which lends it
// Ansible's inventory and connections. It never logs what the two say to each other.
//
// They talk in lines of JSON:
//
//	to the plugin    {"wants": ...}     once: which variables to resolve
//	from the plugin  a request          once: the operation and the inventory
//	to the plugin    {"call": ...}      run a module on a host
//	from the plugin  a reply            to each call, in any order
//	to the plugin    {"progress": ...}  a line for the operator
//	to the plugin    {"result": ...}    last: the task's result
//
// The end of the plugin's output cancels the operation.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport/direct"
	"github.com/certwright/certwright/internal/controller/transport/playbook"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/sys/clock"
)

type wants struct {
	inventory.Wants
	// Direct is wanted too for a host whose pki_transport is direct.
	Direct []string `json:"direct"`
}

type request struct {
	Operation string                     `json:"operation"`
	Check     bool                       `json:"check"`
	Diff      bool                       `json:"diff"`
	Forks     int                        `json:"forks"`
	Groups    map[string][]string        `json:"groups"`
	Hosts     map[string]*inventory.Host `json:"hosts"`
	Selected  []string                   `json:"selected"`
	Task      *task                      `json:"task"`
	// Sources are the inventory's files and folders.
	Sources []string `json:"sources"`
	// Batched is set under serial, and Later for every batch but the first.
	Batched bool `json:"batched"`
	Later   bool `json:"later"`
}

// Serve runs the one of operations that the plugin asks for. The operation's own error
// goes to the plugin; Serve fails only if the two cannot talk.
func Serve(ctx context.Context, in io.Reader, out io.Writer, operations map[string]site.Operation) error {
	p := playbook.NewConn(in, out)
	err := p.Send("wants", wants{config.Wants("playbook_dir"), direct.Variables()})
	if err != nil {
		return err
	}
	var req request
	if err := p.Read(&req); err != nil {
		return errors.New("no job arrived; this command is only for the action plugin certwright.kube.cluster_pki")
	}
	for name, host := range req.Hosts {
		host.Name = name
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.Listen(req.Forks, cancel)
	if req.Task != nil {
		return p.Send("result", req.Task.do(ctx, p, &req))
	}
	job := &site.Job{
		Inventory: &inventory.Inventory{Hosts: req.Hosts, Groups: req.Groups}, Selected: req.Selected,
		Check: req.Check, Diff: req.Diff, Playbook: true, Batched: req.Batched, Progress: progress(p),
	}
	result, err := run(ctx, p, &req, job, operations)
	summary := report.NewRun(job, result, err)
	if unsaved := saveReport(job, summary, req.Later, clock.Now(ctx)); unsaved != nil {
		summary = report.NewRun(job, result, errors.Join(err, unsaved))
	}
	return p.Send("result", present(&req, summary))
}

func run(ctx context.Context, p *playbook.Conn, req *request, job *site.Job, operations map[string]site.Operation) (*site.Result, error) {
	operation, ok := operations[req.Operation]
	if !ok {
		return nil, fmt.Errorf("unknown operation %q; the operations are %s",
			req.Operation, strings.Join(slices.Sorted(maps.Keys(operations)), ", "))
	}
	if err := config.OneCluster(req.Sources, nil); err != nil {
		return nil, err
	}
	routes, err := playbook.NewRouter(job.Inventory, p, req.Forks)
	if err != nil {
		return nil, err
	}
	defer routes.Close()
	job.Transport = routes
	return operation(ctx, job)
}

// progress keeps a short run silent, and a long one from looking stuck. A step that has
// only begun, such as a restart, is always told.
func progress(p *playbook.Conn) func(stage string, done, total int) {
	// A count of a few hosts tells nothing.
	const interval, few = 5 * time.Second, 5
	var mu sync.Mutex
	last := time.Now()
	return func(stage string, done, total int) {
		mu.Lock()
		defer mu.Unlock()
		if done > 0 && (time.Since(last) < interval || total <= few) {
			return
		}
		last = time.Now()
		if total > 1 {
			stage = fmt.Sprintf("%s: %d of %d", stage, done, total)
		}
		_ = p.Send("progress", shown.Text(stage)) // A lost plugin cancels the operation anyway.
	}
}
