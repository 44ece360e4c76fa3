package main

import (
	"fmt"
	"time"

	"github.com/certwright/certwright/test/lab"
)

const roundTrip = 100 * time.Millisecond

func init() {
	register("cold", "the first apply on 250 SSH hosts that lack the binary, beside hosts that have it", benchCold)
	register("distant", "apply and site on 30 SSH hosts at a round trip of 100 ms, beside a bare Go client and ansible -m ping", benchDistant)
}

func benchCold(b *bench) {
	c := b.cluster(b.Hosts("etcd", b.scaled(250)))
	b.show("hosts", len(c.hosts))
	first := func(forget func()) func() time.Duration {
		return func() time.Duration {
			forget()
			return c.apply("Done:").Wall
		}
	}
	t := b.medians(first(c.wipeCaches), first(c.wipe))
	b.show("apply, first run, cold caches", t[0])
	b.show("apply, first run, warm caches", t[1])
	b.atMost("first apply: cold / warm", ratio(t[0], t[1]), 2)
}

func benchDistant(b *bench) {
	hosts := b.Hosts("etcd", b.scaled(30))
	network := b.distant(hosts, roundTrip)
	c := b.cluster(hosts)
	b.show("hosts", len(hosts))
	counted := func(what string, work func()) {
		var took time.Duration
		t := network.count(func() { took = timed(work) })
		b.show(fmt.Sprintf("%s: %d round trips, %d kB a host", what, t.roundTrips, t.sent/len(hosts)/1000), took)
	}
	idle := func() time.Duration { return c.apply("No changes").Wall }
	counted("apply, first run, cold caches", func() { c.apply("Done:") })
	c.wipe()
	counted("apply, first run", func() { c.apply("Done:") })
	counted("apply, no change", func() { idle() })
	counted("bare Go client", c.bareClient)

	// The same CA directory, reached through the first host.
	remote := &cluster{b, hosts, b.Inventory(lab.Groups{"etcd": hosts}, lab.Vars{"pki_ca_host": hosts[0].Name})}
	remote.apply("")
	c.ping() // It opens Ansible's connections.
	t := b.medians(idle, func() time.Duration { return remote.apply("No changes").Wall }, timing(c.bareClient), c.idleSite, timing(c.ping))
	b.show("apply, no change", t[0])
	b.show("  the same with a CA host that is distant too", t[1])
	b.show("bare Go client: connect and run true", t[2])
	b.show("site, no change", t[3])
	b.show("ansible -m ping", t[4])
	b.atMost("distant apply with no change / bare client", ratio(t[0], t[2]), 1.3)
	b.show("  the same with a distant CA host", fmt.Sprintf("%.2fx", ratio(t[1], t[2])))
	b.atMost("distant site with no change / ping", ratio(t[3], t[4]), 0.5)
}
