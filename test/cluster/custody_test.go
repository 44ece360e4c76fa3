//go:build long

package cluster_test

import (
	"maps"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

// useController makes the controller the CA host, so that no node has the CA directory either.
func (c *cluster) useController() { c.vars["pki_ca_host"], c.vars["pki_ca_dir"] = "localhost", c.CADir }

// useVault starts Vault on the loopback of the controller's network, which no node reaches.
func (c *cluster) useVault() {
	vault := c.Vault()
	maps.Copy(c.vars, vault.Login(vault.Policy("kube-ca", "kube-etcd-ca", "kube-front-proxy-ca")))
	maps.Copy(c.vars, lab.Vars{"pki_ca_signer": "vault://transit/kube", "pki_ca_keys_on_nodes": false})
}

// caKeys lists the nodes' CA keys, in their places or in the state folders.
func (c *cluster) caKeys() (found []string) {
	for _, n := range c.Nodes {
		for path := range strings.FieldsSeq(n.Run("find /etc/kubernetes /var/lib/certwright -name '*ca.key'")) {
			found = append(found, n.Name+":"+path)
		}
	}
	return found
}

// livesWithoutKeys has a node join, and every kubelet take a certificate from certwright.
func (c *cluster) livesWithoutKeys() {
	c.step("join", func(c *cluster) {
		worker := c.Add("w2")[0]
		c.play("site", nil).OK()
		c.Join(worker)
		c.works()
	})
	c.step("renew", func(c *cluster) {
		const stored = "cat /var/lib/kubelet/pki/kubelet-client-current.pem"
		before := map[string]string{}
		for _, n := range c.Nodes {
			before[n.Name] = n.Run(stored)
		}
		c.noWriteLost(c.watch(func() { c.play("renew", lab.Vars{"pki_force": true}).OK() }))
		for _, n := range c.Nodes {
			if n.Run(stored) == before[n.Name] {
				c.t.Errorf("the kubelet of %s has its old certificate", n.Name)
			}
		}
		c.works()
		if keys := c.caKeys(); len(keys) > 0 {
			c.t.Errorf("the nodes have %q", keys)
		}
	})
}

func TestANewClusterWithItsKeysInVault(t *testing.T) {
	c := manage(t, nodes.Boot(t, "cp1", "cp2", "w1"), lab.Vars{})
	c.useController()
	c.useVault()
	c.play("site", nil).OK()
	c.Form()
	c.livesWithoutKeys()
}

func TestAClusterThatKubeadmMadeMovesToVault(t *testing.T) {
	c := manage(t, nodes.Up(t, "cp1", "w1"), lab.Vars{})
	c.useController()
	c.play("site", lab.Vars{"pki_adopt": true}).OK()
	c.useVault()
	c.step("rotate_ca", func(c *cluster) {
		old, keys := c.authorities(), c.Node("cp1").Run("cd /etc/kubernetes/pki && cat ca.key front-proxy-ca.key etcd/ca.key")
		// The only API server has to stop, so calls fail.
		c.noWriteLost(c.watch(func() {
			c.play("rotate_ca", lab.Vars{"pki_restart_pods": true, "pki_accept_downtime": true}).OK("is complete", "pki_remove_dropped_ca_keys")
		}))
		c.nothingTrusts(old)
		if len(c.caKeys()) != 3 || c.Node("cp1").Run("cd /etc/kubernetes/pki && cat ca.key front-proxy-ca.key etcd/ca.key") != keys {
			c.t.Errorf("the nodes have more than the dropped keys, or less: %q", c.caKeys())
		}
	})
	c.step("remove the dropped keys", func(c *cluster) {
		c.play("site", lab.Vars{"pki_remove_dropped_ca_keys": true}).OK()
		if keys := c.caKeys(); len(keys) > 0 {
			c.t.Errorf("the nodes have %q", keys)
		}
		c.mustContain(c.Node("cp1").Run("kubeadm certs check-expiration | tr -s ' ' | grep '^ca '"), " yes")
		c.works()
	})
	c.livesWithoutKeys()
}
