package sitetest

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Sound fails unless every key on a host matches its certificate, the ledger knows every
// leaf, and no unfinished write is left anywhere. It asks crypto/tls, not the planner.
func (c *Cluster) Sound() {
	c.T.Helper()
	recorded, err := os.ReadFile(filepath.Join(c.CADir, cadir.LedgerFile))
	c.must(err)
	c.Verifies()
	leaves := 0
	c.must(filepath.WalkDir(c.Dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && disk.Own(d.Name()) && d.Name() != disk.LockName {
			err = fmt.Errorf("%s is left over", path)
		}
		if err != nil || d.IsDir() || strings.Contains(path, ".state/") || strings.HasPrefix(path, c.CADir) {
			return err
		}
		cert, key := pairAt(path)
		if key == nil {
			return nil
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		if leaves++; !pair.Leaf.IsCA && !strings.Contains(string(recorded), `"serial":"`+pki.Serial(pair.Leaf)+`"`) {
			return fmt.Errorf("the ledger does not know %s", path)
		}
		return nil
	}))
	if leaves == 0 {
		c.T.Fatalf("no host has a certificate")
	}
}

// Verifies fails unless the ledger's chain is whole.
func (c *Cluster) Verifies() {
	c.T.Helper()
	file, err := ledger.OpenCopy(c.CADir)
	c.must(err)
	defer file.Close()
	verdict, err := file.Verify("")
	if c.must(err); !verdict.OK {
		c.T.Fatalf("the ledger does not verify: %q", verdict.Problems)
	}
}

// Events lists the ledger's entries but those of leaves, as "event what".
func (c *Cluster) Events() (events []string) {
	c.T.Helper()
	file, err := ledger.OpenCopy(c.CADir)
	c.must(err)
	defer file.Close()
	for e, err := range file.Lines(0).Entries(nil) {
		if c.must(err); !e.Event.OfLeaf() {
			events = append(events, strings.TrimSpace(fmt.Sprintf("%s %s%s%s", e.Event, e.CA, e.File, e.Phase)))
		}
	}
	return events
}

// pairAt returns the certificate at path with its key, which is nil if there is none.
func pairAt(path string) (cert, key []byte) {
	cert, _ = os.ReadFile(path) // Whether a file is missing is for Settled to say.
	if base, ok := strings.CutSuffix(path, ".crt"); ok {
		key, _ = os.ReadFile(base + ".key")
	} else if base, ok := strings.CutSuffix(path, ".pem"); ok {
		key, _ = os.ReadFile(base + "-key.pem")
	} else if config, err := kubeconfig.Parse(cert); err == nil && strings.HasSuffix(path, ".conf") {
		return config.Cert.Data, config.Key.Data
	}
	return cert, key
}

// Precious returns every copy of a CA key or a shared secret that is in place, by path.
func (c *Cluster) Precious() map[string]string {
	c.T.Helper()
	l, err := layout.Get(fmt.Sprint(c.Vars["pki_layout"]))
	c.must(err)
	var names []string
	for _, ca := range l.CAs {
		names = append(names, ca.Key)
	}
	for _, s := range l.Secrets {
		names = append(names, s.Path)
	}
	found := map[string]string{}
	for _, name := range names {
		paths := []string{filepath.Join(c.CADir, name)}
		for host := range c.HostVars {
			paths = append(paths, c.Path(host, name))
		}
		for _, path := range paths {
			if data, err := os.ReadFile(path); err == nil {
				found[path] = string(data)
			}
		}
	}
	return found
}

// Keeps fails unless all that Precious returned earlier is unchanged.
func (c *Cluster) Keeps(precious map[string]string) {
	c.T.Helper()
	now := c.Precious()
	for _, path := range slices.Sorted(maps.Keys(precious)) {
		if now[path] != precious[path] {
			c.T.Fatalf("%s has changed", path)
		}
	}
}

// Checkpoint returns a function that puts all hosts and the CA directory back as they are now.
func (c *Cluster) Checkpoint() (rewind func()) {
	c.T.Helper()
	var steps []func() error
	c.must(filepath.Walk(c.Dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == c.Dir {
			return err
		}
		data, _ := os.ReadFile(path) // Only a regular file's content is used.
		if target, err := os.Readlink(path); err == nil {
			steps = append(steps, func() error { return os.Symlink(target, path) })
		} else if info.IsDir() {
			steps = append(steps, func() error { return errors.Join(os.Mkdir(path, 0o700), os.Chmod(path, info.Mode())) })
		} else {
			steps = append(steps, func() error { return errors.Join(os.WriteFile(path, data, 0o600), os.Chmod(path, info.Mode())) })
		}
		return nil
	}))
	return func() {
		c.T.Helper()
		entries, err := os.ReadDir(c.Dir)
		c.must(err)
		for _, e := range entries {
			c.must(os.RemoveAll(filepath.Join(c.Dir, e.Name())))
		}
		for _, step := range steps {
			c.must(step())
		}
	}
}

// Adopts previews and then runs site, which may change the CA directory but no file on any
// host. It then unsets pki_adopt, and a further run must change nothing at all.
func (c *Cluster) Adopts() *site.Result {
	c.T.Helper()
	before, job := c.Snapshot(), c.Job()
	job.Check = true
	preview, err := Try(site.Site, job)
	c.must(err)
	if touched := c.Differences(before); len(touched)+len(c.Changes(preview)) > 0 {
		c.T.Fatalf("the preview would change %q, and touched %q", c.Changes(preview), touched)
	}
	result := c.Site()
	output := c.Output
	touched := slices.DeleteFunc(c.Differences(before), func(path string) bool { return strings.HasPrefix(path, c.CADir) })
	if len(touched)+len(c.Changes(result)) > 0 || len(result.Changes) != len(preview.Changes) {
		c.T.Fatalf("adoption changed %q and %v, and touched %q", c.Changes(result), result.Changes, touched)
	}
	c.Settled()
	delete(c.Vars, "pki_adopt")
	c.Settled()
	c.Output = output
	return result
}

// Warned fails unless the result's warnings hold each of the texts.
func Warned(t TB, r *site.Result, texts ...string) {
	t.Helper()
	all := r.Warnings
	for _, h := range r.Hosts {
		all = slices.Concat(all, h.Warnings)
	}
	for _, text := range texts {
		if !strings.Contains(strings.Join(all, "\n"), text) {
			t.Fatalf("no warning has %q: %q", text, all)
		}
	}
}
