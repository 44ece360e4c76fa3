package site_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/layout"
)

// cluster has two servers and one host of the layout's other kind, with quick keys.
func cluster(t sitetest.TB, dir, layoutName string) *sitetest.Cluster {
	groups := []string{"control_plane:a,b", "workers:c"}
	switch layoutName {
	case "etcd", "openshift":
		groups = []string{"etcd:a,b", "etcd_clients:c"}
	case "kubespray":
		groups = []string{"etcd:a,b", "kube_control_plane:a,b", "kube_node:c"}
	}
	c := sitetest.New(t, dir, layoutName, groups...)
	c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"] = "ecdsa-p256", "ecdsa-p256"
	if layoutName == "openshift" {
		c.Vars["pki_owner"] = os.Getuid()
	}
	return c
}

func ready(t *testing.T, layoutName string) *sitetest.Cluster {
	t.Helper()
	c := cluster(t, t.TempDir(), layoutName)
	c.Site()
	return c
}

func must(t sitetest.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func equal(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func warnings(r *site.Result) string {
	all := r.Warnings
	for _, h := range r.Hosts {
		all = slices.Concat(all, h.Warnings)
	}
	return strings.Join(all, "\n")
}

func TestEveryLayoutConverges(t *testing.T) {
	for _, name := range sitetest.Layouts() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, t.TempDir(), name)
			l, _ := layout.Get(name)
			if c.Vars["pki_encrypt_secrets"] = l.Secret(layout.EncryptionConfig) != nil; l.Secret(layout.Passwd) != nil {
				c.Vars["pki_token"] = "the-join-password"
			}

			job := c.Job()
			job.Check = true
			preview, err := sitetest.Try(site.Site, job)
			must(t, err)
			if entries, _ := os.ReadDir(c.Dir); len(entries) > 0 {
				t.Fatalf("check mode wrote %v", entries)
			}

			first := c.Site()
			equal(t, c.Changes(preview), c.Changes(first)...)
			if len(first.Changes) == 0 || len(preview.Changes) != len(first.Changes) || !first.Hosts["a"].Changed || first.Hosts["a"].Facts["pki_restart_needed"] != false {
				t.Fatalf("first run: %v, %v", first.Changes, first.Hosts["a"].Facts)
			}
			if len(c.Calls) > 2*3+2 {
				t.Errorf("a first run made the calls %q", c.Calls)
			}
			for _, secret := range []string{"PRIVATE KEY", "the-join-password"} {
				if bytes.Contains(c.Output, []byte(secret)) {
					t.Errorf("a module printed %s", secret)
				}
			}

			before := c.Snapshot()
			if w := warnings(c.Settled()); w != "" || len(c.Calls) != 3+1 {
				t.Errorf("a run with no change warned %q and made the calls %q", w, c.Calls)
			}
			equal(t, c.Differences(before))
		})
	}
}

func TestAMovedRootTakesTheSecondFolderAlong(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubespray")
	for name, vars := range c.HostVars {
		vars["pki_root"] = c.Dir + "/" + name
	}
	// Check mode, so that a failure cannot write to this machine's own folder.
	job := c.Job()
	job.Check = true
	preview, err := sitetest.Try(site.Site, job)
	must(t, err)
	for _, change := range preview.Hosts["a"].Changes {
		if !strings.HasPrefix(change.Path, c.Dir+"/a/") {
			t.Fatalf("%s is outside the root", change.Path)
		}
	}
	sitetest.Warned(t, c.Site(), "pki_config_root")
	c.Read("a", "kubernetes/admin.conf")
	c.Settled()
}

func TestBlankAddressesLeaveTheDefault(t *testing.T) {
	c := ready(t, "etcd")
	for _, blank := range []any{"", " , ", []any{""}, []any{nil}} {
		c.HostVars["a"]["pki_addresses"] = blank
		equal(t, c.Changes(c.Site()))
	}
	c.HostVars["a"]["pki_addresses"] = []any{}
	equal(t, c.Changes(c.Site()), "a peer.crt names", "a server.crt names")
}

func TestRunsAtOnceShareOneCA(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	jobs := []*site.Job{c.Job(), c.Job(), c.Job()}
	var wg sync.WaitGroup
	for _, job := range jobs {
		wg.Go(func() {
			if _, err := sitetest.Try(site.Site, job); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	c.Settled()
}

func TestAddingAHostChangesOnlyThatHost(t *testing.T) {
	for layoutName, group := range map[string]string{"etcd": "etcd", "kubeadm": "control_plane", "kubespray": "kube_control_plane", "k3s": "control_plane"} {
		c := ready(t, layoutName)
		c.Add(group, "d")
		if r := c.Site("d"); len(r.Hosts) != 1 || !r.Hosts["d"].Changed || len(r.Changes) > 0 {
			t.Fatalf("%s: %q", layoutName, c.Changes(r))
		}
		if slices.Contains(c.Calls, "a node.survey") {
			t.Errorf("%s: a host outside the limit was called", layoutName)
		}
		c.Settled()
	}
}

func TestAnUnreachableHostFailsAlone(t *testing.T) {
	c := ready(t, "etcd")
	c.Down["b"], c.Vars["pki_extra_sans"] = true, "etcd.example.com"
	r, err := site.Site(t.Context(), c.Job())
	must(t, err)
	if !r.Hosts["b"].Unreachable || !r.Hosts["a"].Changed {
		t.Fatalf("%+v %+v", r.Hosts["a"], r.Hosts["b"])
	}
}
