// Package layouts_test shows that each layout's files are what its distribution needs: by running
// the real programs on them where those can run, and otherwise by the distribution's own rules.
// It never reads certwright's tables, so that a mistake in one cannot hide itself.
package layouts_test

import (
	"crypto/x509"
	"maps"
	"slices"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

type cluster struct {
	*lab.Lab
	t      *testing.T
	layout string
	groups lab.Groups
	vars   lab.Vars
	// servers are the control plane, and hosts are all.
	servers, workers, hosts []*lab.Host
}

func newCluster(t *testing.T, layout string, servers, workers int, vars lab.Vars, options ...lab.HostOptions) *cluster {
	t.Helper()
	c := &cluster{Lab: lab.New(t), t: t, layout: layout, groups: lab.Groups{}, vars: lab.Vars{}}
	maps.Copy(c.vars, vars)
	c.servers = c.add("control_plane", c.Hosts("cp", servers, options...))
	c.workers = c.add("workers", c.Hosts("worker", workers, options...))
	return c
}

func (c *cluster) add(group string, hosts []*lab.Host) []*lab.Host {
	for _, h := range hosts {
		h.UseLayout(c.layout)
		c.groups[group] = append(c.groups[group], h)
	}
	c.hosts = append(c.hosts, hosts...)
	return hosts
}

func (c *cluster) inventory() string { return c.Inventory(c.groups, c.vars) }

func (c *cluster) site(args ...string) *lab.Play { return c.Site(c.inventory(), args...) }

// apply runs the same engine as site, without the seconds that Ansible takes to start.
func (c *cluster) apply() *lab.Result { return c.Certwright("apply", "-i", c.inventory()) }

// files is a snapshot of what is installed on all hosts.
func (c *cluster) files() lab.Tree {
	all := lab.Tree{}
	for _, h := range c.hosts {
		for name, entry := range c.Snapshot(h.FS("/")) {
			all[h.Name+":/"+name] = entry
		}
	}
	return all
}

// changesNothing fails the test if any installed file differs after action.
func (c *cluster) changesNothing(what string, action func()) {
	c.t.Helper()
	before := c.files()
	action()
	if diff := before.Diff(c.files()); len(diff) > 0 {
		c.t.Errorf("%s changed files: %q", what, diff)
	}
}

// shell changes a host's files as an operator or a distribution would, from its pki_root.
func (c *cluster) shell(h *lab.Host, script string) {
	c.t.Helper()
	c.Run("/bin/sh", "-ec", "cd "+lab.Quote(h.Root)+"\n"+script).OK()
}

func names(cert *x509.Certificate) []string {
	all := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		all = append(all, ip.String())
	}
	return all
}

func sameSet(t *testing.T, what string, got, want []string) {
	t.Helper()
	if extra, lacking := without(got, want), without(want, got); len(extra)+len(lacking) > 0 {
		t.Errorf("%s: lacks %q, and has too many: %q", what, lacking, extra)
	}
}

func hasAll(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if lacking := without(want, got); len(lacking) > 0 {
		t.Errorf("%s: %q lacks %q", what, got, lacking)
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return slices.Contains(some, s) })
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
