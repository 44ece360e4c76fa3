package cluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

// A cluster is nodes, and the variables of their inventory.
type cluster struct {
	*nodes.Cluster
	t    *testing.T
	vars lab.Vars
}

func manage(t *testing.T, c *nodes.Cluster, vars lab.Vars) *cluster {
	c.Binary()
	return &cluster{c, t, vars}
}

// step runs a subtest. The later ones need its cluster, so one that gives up ends the test.
func (c *cluster) step(name string, body func(*cluster)) {
	c.t.Helper()
	gaveUp := false
	c.t.Run(name, func(t *testing.T) {
		gaveUp = true
		sub := &cluster{c.With(t), t, c.vars}
		defer func() {
			if gaveUp {
				sub.describe()
			}
			c.Nodes = sub.With(c.t).Nodes
		}()
		body(sub)
		gaveUp = false
	})
	if gaveUp {
		c.t.FailNow()
	}
}

func (c *cluster) describe() {
	out, err := c.Node("cp1").Try(nodes.Kubectl + "--request-timeout=10s get nodes,pods --all-namespaces --output wide")
	c.t.Logf("the cluster (%v):\n%s\n%v", err, out, c.Processes())
}

func (c *cluster) arguments(playbook string, vars lab.Vars) []string {
	extra := lab.Vars{}
	maps.Copy(extra, vars)
	text, err := json.Marshal(extra)
	c.check(err)
	return []string{"-i", c.Inventory(c.vars), "certwright.kube." + playbook, "-e", string(text)}
}

func (c *cluster) play(playbook string, vars lab.Vars) *lab.Play {
	c.t.Helper()
	began := time.Now()
	play := c.Exec(c.AnsibleCommand("ansible-playbook", c.arguments(playbook, vars)...)).Play()
	c.t.Logf("%s %v took %.0f s:\n%s", playbook, vars, time.Since(began).Seconds(), play.Output)
	return play
}

func (c *cluster) watch(work func()) nodes.Report {
	c.t.Helper()
	stop := c.Watch()
	work()
	report := stop()
	c.t.Log(report)
	return report
}

// renewUnnoticed forces a renewal, which must cost no call, and no process of etcd or an API server.
func (c *cluster) renewUnnoticed() {
	before := c.certificates()
	report := c.watch(func() { c.play("renew", lab.Vars{"pki_force": true}).OK() })
	c.renewed(before, c.Nodes...)
	c.unnoticed(report)
	if len(report.Failed) > 0 {
		c.t.Errorf("%d calls failed", len(report.Failed))
	}
	c.keptServers(report)
	for _, n := range c.Group("control_plane") {
		for _, program := range []string{"kube-controller-manager", "kube-scheduler"} {
			if !slices.Contains(report.Restarted, n.Name+"/"+program) {
				c.t.Errorf("%s of %s still runs with its old kubeconfig", program, n.Name)
			}
		}
	}
	c.works()
}

// unnoticed fails unless a client that retries once saw nothing.
func (c *cluster) unnoticed(report nodes.Report) {
	c.t.Helper()
	c.noWriteLost(report)
	if len(report.FailedTwice) > 0 || len(report.NotReady) > 0 {
		c.t.Errorf("%d calls failed twice, and these nodes were not ready: %v", len(report.FailedTwice), report.NotReady)
	}
	if report.Calls <= report.Writes {
		c.t.Error("no pod made a call")
	}
}

func (c *cluster) noWriteLost(report nodes.Report) {
	c.t.Helper()
	if report.Writes == 0 || report.LostWrites > 0 {
		c.t.Errorf("%d of %d acknowledged writes are lost", report.LostWrites, report.Writes)
	}
}

func (c *cluster) keptServers(report nodes.Report) {
	c.t.Helper()
	for _, program := range report.Restarted {
		if strings.HasSuffix(program, "/etcd") || strings.HasSuffix(program, "/kube-apiserver") {
			c.t.Errorf("%s was restarted", program)
		}
	}
}

// works fails unless the controllers can start a pod, every kubelet gives the API server
// logs, the pods' calls succeed, and certwright finds nothing wrong and nothing to do.
func (c *cluster) works() {
	c.t.Helper()
	c.Settle()
	c.Kubectl("delete $(" + nodes.Kubectl + "get pods --selector app=web --output name | head -1)")
	c.Eventually("two replicas", func() error {
		if ready := c.Kubectl(`get pods --selector app=web --output jsonpath='{..containerStatuses[0].ready}'`); ready != "true true" {
			return fmt.Errorf("ready: %s", ready)
		}
		return nil
	})
	// An API server that finds its new pair during a handshake closes all its connections to kubelets, that one too.
	c.Eventually("the pods' logs", func() error {
		_, err := c.Node("cp1").Try(nodes.Kubectl + "logs --selector app=agent")
		return err
	})
	// One more call may fail on a connection that died earlier.
	c.Eventually("three seconds without a failed call", func() error {
		stop := c.Watch()
		time.Sleep(3 * time.Second)
		if report := stop(); len(report.Failed) > 0 || report.Calls <= report.Writes {
			return errors.New(report.String())
		}
		return nil
	})
	inventory := c.Inventory(c.vars)
	c.Certwright("audit", "-i", inventory).OK()
	c.Certwright("plan", "-i", inventory, "--exit-code").OK()
}

func (c *cluster) mustContain(text string, parts ...string) {
	c.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}
