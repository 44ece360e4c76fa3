//go:build long

package cluster_test

import (
	"testing"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

func TestANewClusterOfThreeControlPlanes(t *testing.T) {
	c := manage(t, nodes.Boot(t, "cp1", "cp2", "cp3", "w1"), lab.Vars{})
	c.play("site", nil).OK()
	issued := c.certificates()
	c.Form()
	c.step("kubeadm uses the files", func(c *cluster) {
		for path, cert := range c.certificates() {
			if !cert.Equal(issued[path]) {
				c.t.Errorf("kubeadm wrote %s", path)
			}
		}
		c.play("site", nil).Unchanged()
		c.works()
	})
	c.step("renew", (*cluster).renewUnnoticed)
	c.step("rotate_ca", (*cluster).rotateUnnoticed)
	c.step("kubeadm certs renew", func(c *cluster) {
		before, cp := c.certificates(), c.Node("cp2")
		cp.RenewWithKubeadm()
		c.renewed(before, cp)
		c.mustContain(cp.Run(nodes.Kubectl+"--server https://"+cp.Address+":6443 get nodes"), "w1")
		c.play("site", nil).OK()
		c.works()
	})
}

func TestExternalEtcdAndVerifiedKubelets(t *testing.T) {
	c := manage(t, nodes.Boot(t, "etcd1", "etcd2", "etcd3", "cp1", "cp2"), lab.Vars{"pki_kubelet_serving": true})
	c.play("site", nil).OK()
	c.StartEtcd()
	c.Form(verifyKubelets)
	c.step("a kubelet cannot pass for the API", func(c *cluster) {
		c.works()
		for _, n := range c.Group("control_plane") {
			for _, name := range []string{"api.lab.test", "kubernetes", "kubernetes.default.svc", "10.96.0.1"} {
				if c.served(n, 10250, "").VerifyHostname(name) == nil {
					c.t.Errorf("the kubelet of %s has a certificate for %s", n.Name, name)
				}
			}
		}
	})
	c.step("renew", func(c *cluster) {
		before := c.served(c.Node("cp2"), 10250, "")
		c.renewUnnoticed()
		if sameKey(before)(c.served(c.Node("cp2"), 10250, "")) {
			c.t.Error("the kubelet serves its old pair")
		}
	})
	c.step("rotate_ca", (*cluster).rotateUnnoticed)
}

func (c *cluster) rotateUnnoticed() {
	old := c.authorities()
	c.unnoticed(c.watch(func() { c.play("rotate_ca", lab.Vars{"pki_restart_pods": true}).OK("is complete") }))
	c.nothingTrusts(old)
	c.works()
}
