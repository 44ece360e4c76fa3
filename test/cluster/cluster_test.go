// Package cluster_test runs the playbooks, with their default restart commands, on whole nodes.
// "make test" has the scenario in this file. The others have the build tags long and soak.
package cluster_test

import (
	"testing"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

func TestAClusterThatKubeadmMade(t *testing.T) {
	c := manage(t, nodes.Up(t, "cp1", "w1"), lab.Vars{"pki_adopt": true})

	c.step("audit and adopt", func(c *cluster) {
		before := c.certificates()
		c.play("audit", lab.Vars{"pki_audit_dir": c.Path("audit")}).OK()
		c.mustContain(c.ReadFile("audit/audit.json"), "/etc/kubernetes/pki/apiserver.crt", "kubelet-client-current.pem")
		c.play("site", nil).OK()
		c.play("site", nil).Unchanged()
		for path, cert := range c.certificates() {
			if !cert.Equal(before[path]) {
				c.t.Errorf("adoption changed %s", path)
			}
		}
	})
	c.step("renew", (*cluster).renewUnnoticed)
	c.step("rotate_ca", func(c *cluster) {
		old := c.authorities()
		// The only API server has to stop, so calls fail.
		report := c.watch(func() {
			c.play("rotate_ca", lab.Vars{"pki_restart_pods": true, "pki_accept_downtime": true}).OK("is complete")
		})
		c.noWriteLost(report)
		c.nothingTrusts(old)
		c.works()
	})
	c.step("join", func(c *cluster) {
		worker := c.Add("w2")[0]
		c.play("site", nil).OK()
		c.Join(worker)
		c.works()
	})
}
