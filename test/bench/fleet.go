package main

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/controller/transport/direct"
	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("direct", "certwright apply on 250 SSH hosts, beside ansible -m ping and a bare Go client", benchDirect)
	register("scaling", "time and controller memory with no change, from 25 to 250 SSH hosts", benchScaling)
}

// Each contender logs in anew, as a run does that is not minutes after another.
func benchDirect(b *bench) {
	c := b.cluster(b.Hosts("etcd", b.scaled(250)))
	b.show("hosts", len(c.hosts))
	first := c.apply("Done:")

	var idle usage
	t := b.medians(func() time.Duration {
		u := c.apply("No changes")
		idle.Peak, idle.CPU = max(idle.Peak, u.Peak), u.CPU
		return u.Wall
	}, timing(c.bareClient), timing(c.startOnly))
	ping := timed(c.ping)
	b.show("apply, no change", t[0])
	b.show("  of which the controller's CPU time", idle.CPU)
	b.show("bare Go client: connect and run true", t[1])
	b.show("  the same, but start the binary and do nothing", t[2])
	b.show("ansible -m ping (once)", ping)
	b.atLeast("ping / apply with no change", ratio(ping, t[0]), 10)
	b.atMost("apply with no change / bare client", ratio(t[0], t[1]), 1.3)
	b.under("memory of apply, no change", idle.Peak, 200)
	b.under("memory of apply, first run", first.Peak, 200)
}

// bareClient is the least that any tool must do, with the same parallelism as apply.
func (c *cluster) bareClient() { c.runEverywhere(func(*lab.Host) string { return "true" }) }

// startOnly is the bare client with the least that certwright must add: a start of the cached binary.
func (c *cluster) startOnly() {
	c.runEverywhere(func(h *lab.Host) string { return lab.Quote(h.Cache) + "/certwright-* version" })
}

func (c *cluster) runEverywhere(command func(*lab.Host) string) {
	pem, err := os.ReadFile(c.ClientKey)
	c.check(err)
	key, err := ssh.ParsePrivateKey(pem)
	c.check(err)
	var group errgroup.Group
	group.SetLimit(direct.DefaultForks)
	for _, h := range c.hosts {
		group.Go(func() error {
			client, err := ssh.Dial("tcp", h.Endpoint(), &ssh.ClientConfig{
				User: h.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(key)}, HostKeyCallback: ssh.FixedHostKey(h.HostKey),
			})
			if err != nil {
				return err
			}
			defer client.Close()
			session, err := client.NewSession()
			if err != nil {
				return err
			}
			return session.Run(command(h))
		})
	}
	c.check(group.Wait())
}

func benchScaling(b *bench) {
	hosts := b.Hosts("etcd", 10*b.scaled(25))
	type figures struct {
		times  []time.Duration
		memory []megabytes
	}
	ways := []string{"site", "apply"}
	measure := func(n int) (f figures) {
		c := b.cluster(hosts[:n])
		c.apply("")
		// The first run opens Ansible's connections.
		c.idleSite()
		result, site := b.treeMemory(c.ansible("ansible-playbook", "certwright.kube.site"))
		result.Play().Unchanged()
		f.memory = []megabytes{site, c.apply("No changes").Peak}
		f.times = b.medians(c.idleSite, func() time.Duration { return c.apply("No changes").Wall })
		for i, way := range ways {
			b.show(fmt.Sprintf("%s on %d hosts, in %s", way, n, f.memory[i]), f.times[i])
		}
		return f
	}
	few, many := measure(len(hosts)/10), measure(len(hosts))
	for i, way := range ways {
		b.atMost(way+": growth of time for ten times the hosts", ratio(many.times[i], few.times[i]), 12)
		b.atMost(way+": growth of memory for ten times the hosts", ratio(many.memory[i], few.memory[i]), 12)
	}
}
