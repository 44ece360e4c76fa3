package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/test/nodes"
)

func init() {
	register("cluster", "renew and rotate_ca on three control planes and a worker, as whole nodes under load", benchNodes)
}

func benchNodes(b *bench) {
	c := nodes.Boot(b, "cp1", "cp2", "cp3", "w1")
	inventory := c.Inventory(nil)
	c.Site(inventory).OK()
	c.Form()
	watch := func(what string, work func()) nodes.Report {
		c.Settle()
		stop := c.Watch()
		work()
		report := stop()
		b.show(what, report.Took)
		b.show(fmt.Sprintf("  of %d calls: failed, and failed again a second later", report.Calls), fmt.Sprintf("%d, %d", len(report.Failed), len(report.FailedTwice)))
		return report
	}
	none := func(what string, count int) { b.judge(what, fmt.Sprint(count), "none", count == 0) }

	renew := watch("playbook renew, forced", func() { c.Playbook(inventory, "certwright.kube.renew", "-e", "pki_force=true").OK() })
	none("renew: calls that failed", len(renew.Failed))
	none("renew: restarts of etcd or an API server", len(slices.DeleteFunc(renew.Restarted, func(program string) bool {
		return !strings.HasSuffix(program, "/etcd") && !strings.HasSuffix(program, "/kube-apiserver")
	})))

	rotate := watch("playbook rotate_ca with pki_restart_pods", func() {
		c.Playbook(inventory, "certwright.kube.rotate_ca", "-e", "pki_restart_pods=true").OK("is complete")
	})
	none("rotate_ca: nodes that were not ready", len(rotate.NotReady))
	none(fmt.Sprintf("rotate_ca: lost, of %d acknowledged writes", rotate.Writes), rotate.LostWrites)
	none("rotate_ca: calls that failed for a client that retries once", len(rotate.FailedTwice))

	var pods time.Duration
	bare := watch("bare restarts: each node three times, the pods twice", func() {
		for phase := range 3 {
			for _, n := range c.Nodes {
				n.Restart()
			}
			if phase > 0 {
				pods += timed(c.ReplacePods)
			}
		}
	})
	b.show("  of which for the pods", pods)
	b.atMost("rotate_ca / its bare restarts", ratio(rotate.Took, bare.Took), 1.5)

	peer := watch("kubeadm certs renew all, and the manifests away and back", func() {
		for _, n := range c.Group("control_plane") {
			n.RenewWithKubeadm()
		}
	})
	b.show("  nodes that were not ready", len(peer.NotReady))
	b.atLeast("kubeadm's way / renew", ratio(peer.Took, renew.Took), 5)
}
