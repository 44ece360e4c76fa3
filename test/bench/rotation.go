package main

import (
	"fmt"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/load"
)

func init() {
	register("rotation", "renew and rotate_ca on a three-member etcd that takes writes", benchRotation)
}

func benchRotation(b *bench) {
	hosts := b.Hosts("etcd", 3)
	c := b.cluster(hosts)
	c.site().OK()
	etcd := b.Etcd(lab.Nodes("etcd", hosts...)...)
	for i, m := range etcd.Members {
		hosts[i].Install("systemctl", m.RestartCommand())
	}
	under := func(what string, do func()) time.Duration {
		check := load.Writes(etcd, etcd.Members[0].Client)
		took := timed(do)
		result := check()
		b.check(result.Err)
		b.show(what, took)
		b.show(fmt.Sprintf("  longest pause among %d writes, none failed or lost", result.Done), result.Pause)
		return took
	}
	bare := under("nine bare restarts, one at a time", func() {
		for i := range 9 {
			etcd.Members[i%3].Restart()
		}
	})
	under("playbook renew, forced", func() { b.Exec(c.ansible("ansible-playbook", "certwright.kube.renew", "-e", "pki_force=true")).OK() })
	under("certwright rotate-ca", func() { b.Certwright("rotate-ca", "-i", c.inventory).OK("is complete") })
	took := under("playbook rotate_ca", func() { b.Exec(c.ansible("ansible-playbook", "certwright.kube.rotate_ca")).OK("is complete") })
	b.show("playbook rotate_ca / its nine restarts alone", fmt.Sprintf("%.2fx", ratio(took, bare)))
	b.judge("playbook rotate_ca", took.Round(time.Second).String(), "under 1m0s", took < time.Minute)
}
