package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("clusters", "an audit of 50 clusters of 5 SSH hosts, beside one of 250 hosts", benchClusters)
}

// The same hosts serve both, one after the other.
func benchClusters(b *bench) {
	const each = 5
	hosts := b.Hosts("etcd", b.scaled(50)*each)
	audit := func(says string, args ...string) time.Duration {
		return b.medians(timing(func() { b.Run(b.Binary(), append([]string{"audit"}, args...)...).OK("OK: no findings", says) }))[0]
	}
	whole := b.cluster(hosts)
	whole.apply("Done:")
	one := audit(fmt.Sprintf("on %d hosts", len(hosts)), "-i", whole.inventory)
	whole.wipe()

	dir := b.Path("clusters")
	b.check(os.Mkdir(dir, 0o700))
	for members := range slices.Chunk(hosts, each) {
		name := members[0].Name
		c := &cluster{b, members, b.Inventory(lab.Groups{"etcd": members}, lab.Vars{"pki_ca_dir": b.Path("ca-of-" + name)})}
		b.check(os.Symlink(filepath.Dir(c.inventory), filepath.Join(dir, name)))
		c.apply("Done:")
	}
	many := audit(fmt.Sprintf("on %d hosts in %d cluster", len(hosts), len(hosts)/each), "--clusters", dir+"/*/hosts.yml")
	b.show("hosts", len(hosts))
	b.show("audit of one cluster", one)
	b.show("audit of many clusters", many)
	b.atMost("many clusters / one cluster", ratio(many, one), 1.5)
}
