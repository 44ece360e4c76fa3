// Package sitetest runs whole clusters inside one test process: every host is a
// folder, and every module call a function call. A run takes milliseconds.
package sitetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/modules"
)

// TB is the part of testing.TB that property tests have too.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
}

// InMemory moves temporary folders to memory, where there is such a place. Thousands of
// runs would otherwise wait for a real disk's syncs.
func InMemory() {
	if dir, err := os.MkdirTemp("/dev/shm", ""); err == nil && os.Remove(dir) == nil {
		_ = os.Setenv("TMPDIR", "/dev/shm")
	}
}

// Layouts names those that have files of their own.
func Layouts() []string {
	return slices.DeleteFunc(layout.Names(), func(name string) bool { return name == "none" })
}

// Vars are inventory variables.
type Vars = map[string]any

// A Cluster is an inventory with its hosts and its CA directory.
type Cluster struct {
	T     TB
	Dir   string
	CADir string
	// Vars hold for all hosts, and HostVars beat them.
	Vars     Vars
	HostVars map[string]Vars
	Groups   map[string][]string
	// Down hosts are unreachable.
	Down map[string]bool
	// Intercept, if set, is asked before each call, and may replace the arguments or fail it.
	Intercept func(host, module string, args []byte) ([]byte, error)

	mu sync.Mutex
	// Calls lists "host module" for the last run, and Output holds all that its modules printed.
	Calls  []string
	Output []byte
}

// New returns a cluster in dir. Each group is "name:host,host".
func New(t TB, dir, layoutName string, groups ...string) *Cluster {
	c := &Cluster{T: t, Dir: dir, CADir: filepath.Join(dir, "ca"), HostVars: map[string]Vars{}, Groups: map[string][]string{}, Down: map[string]bool{}}
	c.Vars = Vars{"pki_layout": layoutName, "pki_ca_host": "localhost", "pki_ca_dir": c.CADir, "etcd_owner": fmt.Sprint(os.Getuid()), "etcd_cert_group": fmt.Sprint(os.Getgid())}
	for _, g := range groups {
		group, hosts, _ := strings.Cut(g, ":")
		for name := range strings.SplitSeq(hosts, ",") {
			c.Add(group, name)
		}
	}
	return c
}

// Add puts a host in a group, and gives it an address and folders if it is new.
func (c *Cluster) Add(group, name string) {
	c.Groups[group] = append(c.Groups[group], name)
	if c.HostVars[name] != nil {
		return
	}
	l, err := layout.Get(fmt.Sprint(c.Vars["pki_layout"]))
	c.must(err)
	c.Groups["all"] = append(c.Groups["all"], name)
	home := filepath.Join(c.Dir, fmt.Sprintf("host%d", len(c.HostVars)+1))
	c.HostVars[name] = Vars{"ansible_host": fmt.Sprintf("127.0.1.%d", len(c.HostVars)+1), "pki_root": home + l.Root, "pki_state_dir": home + ".state"}
}

func (c *Cluster) must(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatalf("%v", err)
	}
}

// Path returns a file under a host's pki_root.
func (c *Cluster) Path(host, rel string) string {
	return filepath.Join(fmt.Sprint(c.HostVars[host]["pki_root"]), rel)
}

// Read returns a host's file.
func (c *Cluster) Read(host, rel string) []byte {
	c.T.Helper()
	data, err := os.ReadFile(c.Path(host, rel))
	c.must(err)
	return data
}

// Write sets the content of a host's file.
func (c *Cluster) Write(host, rel string, data []byte) {
	c.T.Helper()
	c.must(os.MkdirAll(filepath.Dir(c.Path(host, rel)), 0o700))
	c.must(os.WriteFile(c.Path(host, rel), data, 0o600))
}

// Call implements transport.Transport.
func (c *Cluster) Call(ctx context.Context, host, module string, args []byte) (out []byte, err error) {
	if c.Down[host] {
		return nil, &transport.UnreachableError{Host: host, Err: errors.New("it is switched off")}
	}
	if c.Intercept != nil {
		if args, err = c.Intercept(host, module, args); err != nil {
			return nil, err
		}
	}
	out = modules.Call(ctx, module, args)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Calls, c.Output = append(c.Calls, host+" "+module), append(c.Output, out...)
	return out, nil
}

// Module runs one of the users' modules on the controller, and returns its failure.
func (c *Cluster) Module(name string, options Vars) error {
	args, err := json.Marshal(options)
	c.must(err)
	var result struct {
		Failed bool
		Msg    string
	}
	if c.must(json.Unmarshal(modules.Call(context.Background(), name, args), &result)); result.Failed {
		return errors.New(result.Msg)
	}
	return nil
}

// Job returns a job for the given hosts, or for all.
func (c *Cluster) Job(limit ...string) *site.Job {
	c.T.Helper()
	inv := &inventory.Inventory{Hosts: map[string]*inventory.Host{}, Groups: c.Groups}
	for name, own := range c.HostVars {
		merged := maps.Clone(c.Vars)
		maps.Copy(merged, own)
		data, err := json.Marshal(merged)
		c.must(err)
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		decoder.UseNumber()
		inv.Hosts[name] = &inventory.Host{Name: name}
		c.must(decoder.Decode(&inv.Hosts[name].Vars))
	}
	if len(limit) == 0 {
		limit = c.Groups["all"]
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Calls, c.Output = nil, nil
	return &site.Job{Inventory: inv, Selected: limit, Transport: c, Diff: true}
}

// Try runs an operation. Its hosts' failures are part of the error.
func Try(op site.Operation, job *site.Job) (*site.Result, error) {
	result, err := op(context.Background(), job)
	if result != nil {
		for _, h := range result.Hosts {
			if h.Failed || h.Unreachable {
				err = errors.Join(err, errors.New(h.Msg))
			}
		}
	}
	return result, err
}

// Site runs site, which must succeed.
func (c *Cluster) Site(limit ...string) *site.Result {
	c.T.Helper()
	result, err := Try(site.Site, c.Job(limit...))
	c.must(err)
	return result
}

// Settled runs site, which must find nothing to change.
func (c *Cluster) Settled() *site.Result {
	c.T.Helper()
	before := c.Snapshot()
	result := c.Site()
	if got := c.Changes(result); len(got)+len(result.Changes) > 0 {
		c.T.Fatalf("site changed %q and %v", got, result.Changes)
	}
	for _, path := range c.Differences(before) {
		if !strings.HasPrefix(path, c.CADir) {
			c.T.Fatalf("site reported no change but touched %s", path)
		}
	}
	return result
}

// Refused runs site, which must fail with all the texts in its message and leave all hosts' files and the CA directory as they were.
func (c *Cluster) Refused(job *site.Job, texts ...string) {
	c.T.Helper()
	before := c.Snapshot()
	_, err := Try(site.Site, job)
	if err == nil {
		c.T.Fatalf("site succeeded; want an error with %q", texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			c.T.Fatalf("the error lacks %q: %v", text, err)
		}
	}
	if touched := c.Differences(before); len(touched) > 0 {
		c.T.Fatalf("site failed (%v) but touched %q", err, touched)
	}
}

// Changes lists a result's changes on hosts as "host file reason", sorted.
func (c *Cluster) Changes(r *site.Result) []string {
	var lines []string
	for name, h := range r.Hosts {
		for _, change := range h.Changes {
			lines = append(lines, fmt.Sprintf("%s %s %s", name, strings.TrimPrefix(change.Path, c.Path(name, "")+"/"), change.Reason))
		}
	}
	slices.Sort(lines)
	return lines
}

// Snapshot returns the mode and content of everything but the hosts' state folders.
func (c *Cluster) Snapshot() map[string]string {
	c.T.Helper()
	files := map[string]string{}
	c.must(filepath.WalkDir(c.Dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if strings.HasSuffix(path, ".state") {
			return fs.SkipDir
		}
		info, err := d.Info()
		if err == nil {
			data, _ := os.ReadFile(path) //nolint:gosec // A folder has no content, and the tree is the test's own.
			files[path] = fmt.Sprintf("%v %s", info.Mode(), data)
		}
		return err
	}))
	return files
}

// Differences lists the paths that are not as in the snapshot.
func (c *Cluster) Differences(before map[string]string) []string {
	c.T.Helper()
	after := c.Snapshot()
	all := maps.Clone(after)
	maps.Copy(all, before)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(path string) bool { return before[path] == after[path] })
}
