package main

import (
	"time"

	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("role", "the example role etcd_certs on 30 SSH hosts, beside a community.crypto playbook", benchRole)
}

// Both plays work on all hosts at once. No etcd runs, so the role's handler has nothing to restart.
func benchRole(b *bench) {
	c := b.cluster(b.Hosts("etcd", b.scaled(30)))
	b.show("hosts", len(c.hosts))
	playbook := b.WriteYAML("role.yml", []lab.Vars{{
		"hosts": "etcd", "gather_facts": false, "roles": []string{b.Checkout("examples/roles/etcd_certs")},
		"vars": lab.Vars{"pki_owner": c.hosts[0].User, "etcd_restart_command": "true"},
	}})
	run := func() *lab.Play { return c.Exec(c.ansible("ansible-playbook", playbook)).Play() }
	first := func() time.Duration {
		c.wipe()
		return timed(func() { run().Changed(c.hosts...) })
	}
	b.show("role, first run with a cold binary cache on each host", first())
	ours := b.medians(first, timing(func() { run().Unchanged() }))
	peerFirst, peerIdle := c.communityCrypto()
	b.show("role, first run", ours[0])
	b.show("community.crypto, first run (once)", peerFirst)
	b.show("role, no change", ours[1])
	b.show("community.crypto, no change (once)", peerIdle)
	b.atLeast("first run: community.crypto / role", ratio(peerFirst, ours[0]), 5)
	b.atLeast("no change: community.crypto / role", ratio(peerIdle, ours[1]), 5)
}
