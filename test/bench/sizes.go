package main

import (
	"fmt"
	"strings"
)

func init() {
	register("local", "CPU time and memory of apply, on 500 and on 5,000 local hosts", benchLocal)
}

// local writes an inventory of etcd members that are folders of this machine.
func (b *bench) local(n int) (inventory, caDir string) {
	dir := b.Path(fmt.Sprint("local", n))
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "h%d pki_root=%s/hosts/%[1]d pki_addresses=127.0.%[3]d.%[4]d\n", i, dir, i/250, i%250+1)
	}
	return b.WriteFile(fmt.Sprint("local", n, ".ini"), fmt.Sprintf("[etcd]\n%s[all:vars]\nansible_connection=local\npki_ca_host=localhost\n"+
		"pki_ca_dir=%s/ca\npki_state_dir=%[2]s/state\npki_cache_dir=%[2]s/cache\npki_endpoints=[]\n", &text, dir)), dir + "/ca"
}

func (b *bench) usageOf(args ...string) usage {
	result, u := b.metered(b.Command(b.Binary(), args...))
	result.OK()
	return u
}

func benchLocal(b *bench) {
	runs := []string{"first run", "no change"}
	measure := func(n int) (used []usage) {
		inventory, _ := b.local(n)
		for _, run := range runs {
			u := b.usageOf("apply", "-i", inventory)
			b.show(fmt.Sprintf("CPU time of apply on %d hosts, %s, in %s", n, run, u.Peak), u.CPU)
			used = append(used, u)
		}
		return used
	}
	few, many := measure(b.scaled(500)), measure(10*b.scaled(500))
	for i, run := range runs {
		b.atMost(run+": growth of CPU time for ten times the hosts", ratio(many[i].CPU, few[i].CPU), 12)
		b.atMost(run+": growth of memory for ten times the hosts", ratio(many[i].Peak, few[i].Peak), 12)
	}
}
