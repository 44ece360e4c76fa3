package site_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
)

// alias adds the host "twin", which has these variables of the host "a".
func alias(c *sitetest.Cluster, group string, variables ...string) {
	c.Add(group, "twin")
	for _, name := range variables {
		c.HostVars["twin"][name] = c.HostVars["a"][name]
	}
}

func TestTwoNamesOfOneMachineAreRefused(t *testing.T) {
	const refusal = "a and twin are one machine"
	for layout, group := range map[string]string{"etcd": "etcd", "k3s": "control_plane", "kubeadm": "workers"} {
		t.Run(layout, func(t *testing.T) {
			c := cluster(t, t.TempDir(), layout)
			alias(c, group, "pki_root", "pki_state_dir", "ansible_host")
			c.Refused(c.Job(), refusal, "ansible_host", "pki_root")
			c.Refused(c.Job("a"), refusal)
			preview := c.Job()
			preview.Check = true
			result, err := sitetest.Try(site.Site, preview)
			must(t, err)
			sitetest.Warned(t, result, "a, twin seem to share")
		})
	}
	t.Run("added later, through a link, with a state folder of its own", func(t *testing.T) {
		c := ready(t, "etcd")
		alias(c, "etcd")
		c.HostVars["twin"]["pki_root"] = c.Dir + "/link"
		must(t, os.Symlink(c.Path("a", ""), c.Dir+"/link"))
		c.Refused(c.Job(), refusal)
		c.Refused(c.Job("twin"), refusal)
		c.Site("a", "b")
	})
}

func TestTwoNamesWithoutACommonCertificateAreServed(t *testing.T) {
	c := sitetest.New(t, t.TempDir(), "kubespray", "etcd:a")
	c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"] = "ecdsa-p256", "ecdsa-p256"
	alias(c, "etcd", "pki_root", "pki_state_dir")
	c.Site()
	c.Settled()
}

func TestARenamedHostIsNoAlias(t *testing.T) {
	c := ready(t, "etcd")
	alias(c, "etcd", "pki_root", "pki_state_dir")
	c.Groups["etcd"], c.Groups["all"] = c.Groups["etcd"][1:], c.Groups["all"][1:]
	c.Site()
	c.Settled()
}

// clones makes all hosts report the same folders, as copies of one running machine do.
type clones struct{ *sitetest.Cluster }

func (c clones) Call(ctx context.Context, host, module string, args []byte) ([]byte, error) {
	// Each can see only its own state folder.
	for name, vars := range c.HostVars {
		if dir, _ := vars["pki_state_dir"].(string); name != host && module == "node.survey" {
			args = []byte(strings.ReplaceAll(string(args), dir, dir+"-elsewhere"))
		}
	}
	out, err := c.Cluster.Call(ctx, host, module, args)
	return regexp.MustCompile(`("places":\{"[^"]*":")\w+`).ReplaceAll(out, []byte("${1}same")), err
}

func TestClonesAreServed(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	for _, calls := range []int{0, len(c.HostVars) + 1} {
		job := c.Job()
		job.Transport = clones{c}
		result, err := sitetest.Try(site.Site, job)
		if must(t, err); calls == 0 {
			sitetest.Warned(t, result, "seem to share")
		} else if len(c.Calls) != calls {
			t.Errorf("a run with no change made the calls %q", c.Calls)
		}
	}

	// A copy of a's disk has its certificates.
	alias(c, "etcd")
	must(t, os.CopyFS(c.Path("twin", ""), os.DirFS(c.Path("a", ""))))
	before := c.Snapshot()
	if w := warnings(c.Site("twin")); strings.Contains(w, "seem to share") || before[c.Path("a", "server.crt")] != c.Snapshot()[c.Path("a", "server.crt")] {
		t.Errorf("the copy was taken for a: %s", w)
	}
	c.Settled()
}
