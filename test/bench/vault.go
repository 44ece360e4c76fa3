package main

import (
	"fmt"
	"maps"
	"net"
	"strings"
	"time"

	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("vault", "the first apply on 250 SSH hosts with the CA's key in a Vault 20 ms away, beside a key in a file", benchVault)
}

func benchVault(b *bench) {
	vault, far := b.Vault(), &network{roundTrip: 20 * time.Millisecond}
	near := strings.TrimPrefix(vault.URL, "https://")
	address, _, _ := strings.Cut(near, ":")
	listener, err := net.Listen("tcp", address+":0")
	b.check(err)
	b.Cleanup(func() { _ = listener.Close() })
	go far.serve(listener, near)

	inFile := b.cluster(b.Hosts("etcd", b.scaled(250)))
	b.show("hosts", len(inFile.hosts))
	inFile.apply("Done:") // It fills the hosts' caches.
	first := func(c *cluster) time.Duration {
		c.wipe()
		return c.apply("Done:").Wall
	}
	var keys int
	var used traffic
	t := b.medians(func() time.Duration { return first(inFile) }, func() (took time.Duration) {
		keys++
		key := fmt.Sprint("key", keys)
		vars := vault.Login(vault.Policy(key))
		maps.Copy(vars, lab.Vars{"pki_ca_signer": "vault://transit/" + key, "pki_vault_addr": "https://" + listener.Addr().String()})
		inVault := &cluster{b, inFile.hosts, b.Inventory(lab.Groups{"etcd": inFile.hosts}, vars)}
		used = far.count(func() { took = first(inVault) })
		return took
	})
	b.show("apply, first run, key in a file", t[0])
	b.show("apply, first run, key in Vault", t[1])
	b.show("  round trips to Vault", used.roundTrips)
	b.atMost("first apply: Vault / file", ratio(t[1], t[0]), 2)
}
