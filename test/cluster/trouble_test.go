//go:build long

package cluster_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

func TestTrouble(t *testing.T) {
	c := manage(t, nodes.Up(t, "cp1", "cp2", "cp3", "w1"), lab.Vars{"pki_adopt": true})
	c.play("site", nil).OK()
	c.step("a member is away", (*cluster).renewWithoutAMember)
	c.step("everything has expired", (*cluster).repairExpired)
	c.step("a run is killed in each phase", (*cluster).killInEachPhase)
}

func (c *cluster) renewWithoutAMember() {
	before, away := c.certificates(), c.Node("cp3")
	away.PowerOff()
	c.Kubectl("wait --timeout=3m --for=condition=Ready=Unknown node/cp3")
	// Pods lose calls for as long as the Service has the dead server, so only the writes count.
	report := c.watch(func() { c.play("renew", lab.Vars{"pki_force": true}).Fails("cp3") })
	c.renewed(before, c.Node("cp1"), c.Node("cp2"))
	c.keptServers(report)
	c.noWriteLost(report)

	away.PowerOn()
	c.Settle()
	c.play("renew", nil).OK()
	c.works()
}

func (c *cluster) repairExpired() {
	var signers []tls.Certificate
	for _, name := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		signer, err := tls.LoadX509KeyPair(c.Node("cp1").File(pki+name+".crt"), c.Node("cp1").File(pki+name+".key"))
		c.check(err)
		signers = append(signers, signer)
	}
	for _, n := range c.Nodes {
		n.Run("systemctl stop kubelet") // It would renew its own pair.
		texts := files(n)
		own := n.Run("readlink -f /var/lib/kubelet/pki/kubelet-client-current.pem")
		texts[own] = n.Read(own)
		for path, text := range texts {
			n.Write(path, c.expire(text, signers))
		}
	}
	for _, n := range c.Nodes {
		n.PowerOff()
	}
	for _, n := range c.Nodes {
		n.PowerOn()
	}
	c.Eventually("the kubelet to give up", func() error {
		_, err := c.Node("cp1").Try("journalctl --unit=kubelet | grep expired")
		return err
	})
	if out, err := c.Node("cp1").Try(nodes.Kubectl + "--request-timeout=5s get nodes"); err == nil {
		c.t.Fatalf("the cluster still answers:\n%s", out)
	}
	c.Certwright("audit", "-i", c.Inventory(c.vars)).Fails("expired")
	c.play("renew", nil).OK()
	c.works()
}

// expire replaces the leaves in a text with the same ones, but for having ended yesterday.
func (c *cluster) expire(text string, signers []tls.Certificate) string {
	encode := func(der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}) }
	for _, cert := range parse(text) {
		if cert.IsCA {
			continue
		}
		signer := signers[slices.IndexFunc(signers, func(s tls.Certificate) bool { return cert.CheckSignatureFrom(s.Leaf) == nil })]
		cert.NotBefore, cert.NotAfter = time.Now().AddDate(-1, 0, -1), time.Now().AddDate(0, 0, -1)
		der, err := x509.CreateCertificate(rand.Reader, cert, signer.Leaf, cert.PublicKey, signer.PrivateKey)
		c.check(err)
		old, ended := encode(cert.Raw), encode(der)
		text = strings.NewReplacer(string(old), string(ended), base64.StdEncoding.EncodeToString(old), base64.StdEncoding.EncodeToString(ended)).Replace(text)
	}
	for _, cert := range parse(text) {
		if !cert.IsCA && time.Now().Before(cert.NotAfter) {
			c.t.Fatalf("%s has not expired", cert.Subject)
		}
	}
	return text
}

// killInEachPhase kills the controller at the worst moment, when a member's API server has just ended.
func (c *cluster) killInEachPhase() {
	old := c.authorities()
	c.unnoticed(c.watch(func() {
		for i, phase := range []string{"trust", "switch", "drop"} {
			vars, ends := lab.Vars{"pki_restart_pods": true, "pki_rotation_pause_after": phase}, "Paused"
			if phase == "drop" {
				vars, ends = lab.Vars{"pki_restart_pods": true}, "is complete"
			}
			c.killRotation(c.Group("control_plane")[i], vars)
			if c.play("rotate_ca", vars).OK(ends); phase == "trust" {
				c.kubeletsKnowTheCAs()
			}
		}
	}))
	c.nothingTrusts(old)
	c.works()
}

func (c *cluster) killRotation(at *nodes.Node, vars lab.Vars) {
	c.t.Helper()
	pid := at.Run("pgrep -x kube-apiserver")
	kill, wait := c.Background(c.AnsibleCommand("ansible-playbook", c.arguments("rotate_ca", vars)...))
	go func() {
		_, _ = at.Try("tail --pid=" + pid + " -s 0.1 -f /dev/null") // If this fails, the check below does.
		kill()
	}()
	result := wait()
	if _, err := at.Try("test ! -e /proc/" + pid); err != nil || result.Code != -1 {
		c.t.Fatalf("the run ended before it had stopped the API server of %s:\n%s", at.Name, result.Output)
	}
	c.t.Logf("killed at %s:\n%s", at.Name, result.Output)
}
