package main

import (
	"path/filepath"
	"time"

	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("ansible", "the playbook site on 30 SSH hosts, beside ansible -m ping", benchAnsible)
	register("crypto", "the playbook site on 30 SSH hosts, beside a community.crypto playbook", benchCrypto)
}

func benchAnsible(b *bench) {
	c := b.cluster(b.Hosts("etcd", b.scaled(30)))
	b.show("hosts", len(c.hosts))
	c.ping()
	b.show("site, first run with a cold binary cache on each host", c.firstSite())

	t := b.medians(c.firstSite, c.idleSite, timing(c.ping), timing(func() { c.site("-e", "pki_transport=direct").Unchanged() }))
	b.show("site, first run", t[0])
	b.show("site, no change", t[1])
	b.show("ansible -m ping", t[2])
	b.show("site with pki_transport: direct, no change", t[3])
	b.atMost("site with no change / ping", ratio(t[1], t[2]), 1)
}

func benchCrypto(b *bench) {
	c := b.cluster(b.Hosts("etcd", b.scaled(30)))
	b.show("hosts", len(c.hosts))
	c.firstSite()
	ours := b.medians(c.firstSite, c.idleSite)
	first, idle := c.communityCrypto()
	b.show("site, first run", ours[0])
	b.show("community.crypto, first run (once)", first)
	b.show("site, no change", ours[1])
	b.show("community.crypto, no change (once)", idle)
	b.atLeast("first run: community.crypto / site", ratio(first, ours[0]), 20)
	b.atLeast("no change: community.crypto / site", ratio(idle, ours[1]), 30)
}

// communityCrypto times the peer's first run, and one with no change. certwright has served the hosts already.
func (c *cluster) communityCrypto() (first, idle time.Duration) {
	tools := filepath.Dir(c.Tool("ansible-community"))
	peer := func(expect func(*lab.Play, ...*lab.Host) *lab.Play) time.Duration {
		cmd := c.ansible("ansible-playbook", c.Checkout("test/bench/community_crypto.yml"),
			"-e", "ansible_python_interpreter="+filepath.Join(tools, "python"), "-e", "peer_ca_dir="+c.Path("peer-ca"))
		cmd.Path = filepath.Join(tools, "ansible-playbook")
		cmd.Args[0] = cmd.Path
		cmd.Env = append(cmd.Env, "ANSIBLE_COLLECTIONS_SCAN_SYS_PATH=true")
		return timed(func() { expect(c.Exec(cmd).Play(), c.hosts...) })
	}
	first, idle = peer((*lab.Play).Changed), peer((*lab.Play).Unchanged)
	// Both must have done the same job.
	last := c.hosts[len(c.hosts)-1]
	for _, root := range []string{last.Root, last.Root + "-peer"} {
		for _, name := range []string{"server", "peer", "client"} {
			c.Verify(root+"/ca.crt", root+"/"+name+".crt", "-purpose", "sslclient")
		}
	}
	return first, idle
}
