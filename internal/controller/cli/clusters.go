package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport/direct"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A cluster is the inventory of -i, or one of those of --clusters.
type cluster struct {
	name  string
	paths []string
	// job has an empty inventory if err says why the real one cannot be used.
	job *site.Job
	err error
}

func (f *jobFlags) addClusters() {
	f.flags.StringArrayVar(&f.clusters, "clusters", nil, "in place of -i, take each inventory that matches `GLOB` as a cluster of its own; may be repeated")
}

func (f *jobFlags) many() bool { return len(f.clusters) > 0 }

// matchClusters expands the patterns. A cluster's name is what the wildcards matched, until its inventory gives one.
func matchClusters(patterns []string) (all []*cluster, err error) {
	seen := map[string]bool{}
	for _, pattern := range patterns {
		if pattern, err = disk.ExpandHome(pattern); err != nil {
			return nil, err
		}
		paths, err := filepath.Glob(filepath.Clean(pattern))
		paths = slices.DeleteFunc(paths, inventory.PassedOver)
		if err != nil || len(paths) == 0 {
			return nil, Usagef("--clusters %q matches no inventory; give a pattern such as 'inventories/*/hosts.yml'", pattern)
		}
		for _, path := range paths {
			var matched []string
			parts := strings.Split(strings.TrimSuffix(path, filepath.Ext(filepath.Base(pattern))), "/")
			for i, part := range strings.Split(filepath.Clean(pattern), "/") {
				if strings.ContainsAny(part, "*?[") {
					matched = append(matched, parts[i])
				}
			}
			if abs, _ := filepath.Abs(path); !seen[abs] {
				seen[abs], all = true, append(all, &cluster{name: cmp.Or(strings.Join(matched, "/"), path), paths: []string{path}})
			}
		}
	}
	return all, nil
}

// eachCluster runs do for all clusters side by side, with --forks hosts at a time in all. No cluster's
// fault stops another. Args are further inventories, as from a pattern that the shell has expanded.
// Without --clusters, there is one cluster: that of -i.
func eachCluster[T any](ctx context.Context, env *Env, f *jobFlags, args []string, do func(*cluster) T) ([]*cluster, []T, error) {
	if !f.many() {
		job, done, err := f.job(ctx, env, args)
		if errors.As(err, new(usageError)) {
			return nil, nil, err
		} else if err == nil {
			defer done()
		}
		c := &cluster{paths: f.sources.Paths, job: cmp.Or(job, &site.Job{Inventory: &inventory.Inventory{}}), err: err}
		return []*cluster{c}, []T{do(c)}, nil
	}
	if len(f.sources.Paths) > 0 {
		return nil, nil, Usagef("-i names one cluster and --clusters many; give one of them")
	}
	all, err := matchClusters(slices.Concat(f.clusters, args))
	if err != nil {
		return nil, nil, err
	}
	load, err := f.loader(ctx, env)
	if err != nil {
		return nil, nil, err
	}
	shared, line := direct.New(nil, direct.Options{Forks: f.forks, Debugf: env.Log.Debugf}), newProgress(env)
	defer line.clear()
	var running errgroup.Group
	var done atomic.Int64
	running.SetLimit(f.forks)
	results, names := make([]T, len(all)), map[string]int{}
	for i, c := range all {
		if c.job, c.err = load(c.paths); c.err != nil {
			c.job = &site.Job{Inventory: &inventory.Inventory{}}
		} else {
			c.name = cmp.Or(config.HostVars(c.job.Inventory.Hosts[c.job.Selected[0]]).String("pki_cluster_name"), c.name)
		}
		names[c.name]++
		running.Go(func() error {
			own := shared.For(c.job.Inventory)
			defer own.Close()
			c.job.Transport = own
			results[i] = do(c)
			line.update("clusters", int(done.Add(1)), len(all))
			return nil
		})
	}
	_ = running.Wait() // None fails.
	for _, c := range all {
		if names[c.name] > 1 {
			c.name = fmt.Sprintf("%s (%s)", c.name, c.paths[0])
		}
	}
	return all, results, nil
}
