package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// A Run is a Job under way. Operations are written against it.
type Run struct {
	*Job
	Cluster *config.Cluster
	// Settings are the cluster's, with this run's key.
	Settings wire.CASettings
	// Targets are the selected hosts for which the layout has files, in the order of Cluster.Members.
	Targets []string
	// CA is the CA directory as of the last Look or Converge.
	CA     *wire.Overview
	Result *Result

	// approved are the changes of the saved plan that is being applied, if any.
	approved *change.Approved
	// mu guards Result, since hosts are worked on concurrently.
	mu sync.Mutex
}

// Start checks the inventory. It calls no host.
func Start(job *Job) (*Run, error) {
	r, err := Inspect(job)
	if err != nil {
		return nil, err
	}
	if out, in, err := r.planFiles(); err != nil || out+in != "" {
		return nil, cmp.Or(err, errors.New("pki_plan and pki_plan_out are only for site, plan and apply, and this run would make changes that no plan has; leave them out of it"))
	}
	return r, r.Cluster.Unsafe
}

// Inspect is Start for an operation that only looks, and so may go on with settings that are unsafe.
func Inspect(job *Job) (*Run, error) {
	cluster, err := config.NewCluster(job.Inventory)
	if err != nil {
		return nil, err
	}
	r := &Run{Job: job, Cluster: cluster, Settings: cluster.Settings, Result: &Result{Hosts: map[string]*HostResult{}}}
	r.Settings.RunKey = bundle.NewKey()
	for _, name := range job.Selected {
		r.HostResult(name)
	}
	selected := slices.DeleteFunc(slices.Clone(cluster.Members), func(name string) bool { return r.Result.Hosts[name] == nil })
	if r.Targets, err = r.Served(selected); err != nil {
		return nil, err
	}
	r.Warn(cluster.Warnings...)
	if len(r.Targets) == 0 {
		if all, err := r.Served(cluster.Members); err == nil && len(all) == 0 {
			return nil, fmt.Errorf("the layout %s has no files for the groups of this inventory; set pki_layout, or put the hosts in its groups", cluster.Layout.Name)
		}
	}
	return r, nil
}

// Served reads the hosts' settings, and returns those for which the layout has files.
func (r *Run) Served(names []string) ([]string, error) {
	var served []string
	for _, name := range names {
		h, err := r.Host(name)
		if err != nil {
			return nil, err
		}
		if len(h.Table.Items) > 0 || h.Declares {
			served = append(served, name)
		}
	}
	return served, nil
}

// Host returns a member's settings.
func (r *Run) Host(name string) (layout.Host, error) { return r.Cluster.Host(name) }

// HostResult returns a host's part of the result, with the facts that every operation sets.
func (r *Run) HostResult(name string) *HostResult {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Result.Hosts[name] == nil {
		r.Result.Hosts[name] = &HostResult{Facts: map[string]any{"pki_changed": false}}
		r.Result.Hosts[name].SetPending(nil)
	}
	return r.Result.Hosts[name]
}

// Warn adds warnings about the cluster as a whole, each once.
func (r *Run) Warn(warnings ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Result.Warnings = plan.Union(r.Result.Warnings, warnings...)
}

// withdraw takes back the warnings about what this run has since put right, such as an exposed key that it has replaced.
func withdraw[T fmt.Stringer](r *Run, before, after []T) {
	among := func(all []T, warning string) bool {
		return slices.ContainsFunc(all, func(e T) bool { return e.String() == warning })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Result.Warnings = slices.DeleteFunc(r.Result.Warnings, func(w string) bool { return among(before, w) && !among(after, w) })
}

// Gather asks all the hosts at once; the transport limits how many are called. It returns the answers and the failures.
func Gather[T any](r *Run, stage string, names []string, ask func(name string) (T, error)) (map[string]T, map[string]error) {
	answers, failures := map[string]T{}, map[string]error{}
	var wg sync.WaitGroup
	var mu sync.Mutex
	for _, name := range names {
		wg.Go(func() {
			answer, err := ask(name)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures[name] = err
			} else {
				answers[name] = answer
			}
			if r.Progress != nil {
				r.Progress(stage, len(answers)+len(failures), len(names))
			}
		})
	}
	wg.Wait()
	return answers, failures
}

// Each is Gather for work that has no answer.
func (r *Run) Each(stage string, names []string, do func(name string) error) map[string]error {
	_, failures := Gather(r, stage, names, func(name string) (struct{}, error) { return struct{}{}, do(name) })
	return failures
}

// Fail marks hosts as failed or unreachable.
func (r *Run) Fail(failures map[string]error) {
	for name, err := range failures {
		result := r.HostResult(name)
		_, result.Unreachable = errors.AsType[*transport.UnreachableError](err)
		if result.Failed, result.Msg = !result.Unreachable, err.Error(); result.Failed {
			result.Msg = fmt.Sprintf("host %s: %v", name, err)
		}
	}
}

// Explain lists failures for a message, a line per host.
func Explain(failures map[string]error) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		lines = append(lines, fmt.Sprintf("%s: %v", name, failures[name]))
	}
	return words.Indented(lines, 10)
}

// Look reads the CA directory into r.CA, and makes sure that it is this cluster's.
func (r *Run) Look(ctx context.Context) error {
	overview, err := AskCA(ctx, r, wire.Describe{CASettings: r.Settings})
	if err != nil {
		return err
	}
	if !overview.View.Valid() {
		return fmt.Errorf("CA host %s: its answer is damaged", r.Cluster.CAHost)
	}
	if r.CA != nil {
		withdraw(r, r.CA.Exposed, overview.Exposed)
		withdraw(r, r.CA.Left, overview.Left)
	}
	r.CA = overview
	r.Warn(r.CA.Warnings...)
	for _, gone := range r.CA.Left {
		if !r.Settings.Public { // The audit has a finding instead.
			r.Warn(gone.String())
		}
	}
	known := slices.Sorted(maps.Keys(r.CA.Hosts))
	if len(known) > 0 && !slices.ContainsFunc(known, r.Cluster.IsMember) && !r.Cluster.ConfirmDir {
		return fmt.Errorf("the CA directory %s on %s serves the hosts %s, and this inventory has none of them, but %s. "+
			"If this is another cluster, give it a pki_ca_dir or pki_cluster_name of its own; if the hosts were renamed or replaced, set pki_confirm_ca_dir: true",
			r.CA.Path, r.Cluster.CAHost, words.List(known), words.List(r.Cluster.Members))
	}
	return nil
}
