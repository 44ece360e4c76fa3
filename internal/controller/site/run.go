package site

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/change"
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
	// CA is the CA directory as of the last Look or Converge, and LookedAt the time of that Look.
	CA       *wire.Overview
	LookedAt time.Time
	Result   *Result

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
	return newRun(job, cluster)
}

func newRun(job *Job, cluster *config.Cluster) (_ *Run, err error) {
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

// With returns a run that asks the CA host with other settings, and adds to this one's result.
// The two must not be used at the same time.
func (r *Run) With(adjust func(*wire.CASettings)) *Run {
	settings := r.Settings
	adjust(&settings)
	return &Run{Job: r.Job, Cluster: r.Cluster, Settings: settings, Targets: r.Targets, CA: r.CA, Result: r.Result}
}

// Served reads the hosts' settings, and returns those for which the layout has files.
func (r *Run) Served(names []string) ([]string, error) {
	var served []string
	for _, name := range names {
		h, err := r.Cluster.Host(name)
		if err != nil {
			return nil, err
		}
		if len(h.Table.Items) > 0 || h.Declares {
			served = append(served, name)
		}
	}
	return served, nil
}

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
