package main

import (
	"time"

	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("audit", "an audit of 30 SSH hosts, beside site and apply with no change", benchAudit)
}

// Three of the hosts run etcd, and every host shakes hands with both ports of one of them.
func benchAudit(b *bench) {
	hosts := b.Hosts("etcd", max(b.scaled(30), 3))
	for i, h := range hosts {
		h.Vars["pki_endpoints"] = []string{hosts[i%3].Address + ":2379", hosts[i%3].Address + ":2380"}
	}
	c := b.cluster(hosts)
	c.apply("Done:")
	b.Etcd(lab.Nodes("etcd", hosts[:3]...)...)
	c.idleSite()
	b.show("hosts", len(hosts))

	playbook := func() { b.Exec(c.ansible("ansible-playbook", "certwright.kube.audit")).OK("OK: no findings") }
	command := func() time.Duration {
		result, u := c.metered(c.Command(c.Binary(), "audit", "-i", c.inventory))
		result.OK("OK: no findings", "current")
		return u.Wall
	}
	t := b.medians(timing(playbook), c.idleSite, command, func() time.Duration { return c.apply("No changes").Wall })
	for i, what := range []string{"the playbook audit", "site, no change", "certwright audit", "apply, no change"} {
		b.show(what, t[i])
	}
	b.atMost("the playbook audit / site with no change", ratio(t[0], t[1]), 1.5)
	b.atMost("certwright audit / apply with no change", ratio(t[2], t[3]), 1.5)
}
