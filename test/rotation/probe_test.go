package rotation_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/probe"
	"github.com/certwright/certwright/test/lab"
)

// TestEveryEtcdAnswersTheProbe judges the hand-written gRPC client by what etcdctl does to real clusters.
func TestEveryEtcdAnswersTheProbe(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.4", lab.Etcd36} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			l, ctx := lab.New(t), t.Context()
			hosts := l.Hosts("etcd", 3)
			l.Certwright("apply", "-i", l.Inventory(lab.Groups{"etcd": hosts}, nil)).OK()
			var configs []lab.EtcdConfig
			for _, n := range lab.Nodes("etcd", hosts...) {
				c := n.Etcd()
				c.Version, c.OnlyGRPC, c.Flags = version, version == lab.Etcd36, []string{"--strict-reconfig-check=false"}
				configs = append(configs, c)
			}
			etcd := l.EtcdFrom(configs...)
			ctl := func(args ...string) *lab.Result { return l.Etcdctl(etcd, configs[0].Client, args...).OK() }
			var clients []*probe.Etcd
			for _, c := range configs {
				config, err := c.Client.TLS()
				if err != nil {
					t.Fatal(err)
				}
				pair, _ := tls.LoadX509KeyPair(c.Client.Cert, c.Client.Key) // TLS has just loaded it.
				clients = append(clients, &probe.Etcd{Address: c.Address + ":2379", TLS: config})
				defer clients[len(clients)-1].Close()
				if r, err := probe.Handshake(ctx, probe.Target{Address: c.Address + ":2379", Clients: []tls.Certificate{pair}}); err != nil || !r.Accepted {
					t.Fatalf("the handshake with %s gave %+v, %v", c.Name, r, err)
				}
			}
			sound := func(voters int) {
				t.Helper()
				for i, client := range clients {
					l.Eventually("health", func() error { return client.Health(ctx) })
					l.Eventually("the voters", func() error {
						m, err := client.Members(ctx)
						if err == nil && (len(m.Voters) != voters || !slices.Contains(m.Voters, wire.Voter{ID: m.Self, Name: configs[i].Name})) {
							err = fmt.Errorf("%s knows %+v, want %d", configs[i].Name, m, voters)
						}
						return err
					})
				}
			}
			sound(3)

			for i, client := range clients {
				m, _ := client.Members(ctx)
				ctl("member", "list").Says(fmt.Sprintf("%s, started, %s", m.Self, configs[i].Name))
			}

			t.Log("only the leader hands over, and to the voter that it names")
			status := func(i int) *lab.Result { return l.Run("sh", "-c", etcd.Members[i].Etcdctl()+" endpoint status") }
			const leads = ", true, false,"
			leader := slices.IndexFunc([]int{0, 1, 2}, func(i int) bool { return strings.Contains(status(i).OK().Output, leads) })
			if heir, err := clients[(leader+1)%3].HandOver(ctx); heir != "" || err != nil {
				t.Fatalf("a follower handed over to %q: %v", heir, err)
			}
			name, err := clients[leader].HandOver(ctx)
			heir := slices.IndexFunc(configs, func(c lab.EtcdConfig) bool { return c.Name == name })
			if heir < 0 || heir == leader || err != nil {
				t.Fatalf("%s handed over to %q: %v", configs[leader].Name, name, err)
			}
			status(heir).OK(leads)

			t.Log("a scan reads past its first page")
			script := "\n"
			for i := range 110 {
				script += fmt.Sprintf("put k%03d %s\n", i, map[bool]string{false: "new:x", true: "old:x"}[i == 105])
			}
			l.Run("sh", "-c", fmt.Sprintf("%s txn < %s", etcd.Members[0].Etcdctl(), l.WriteFile("txn", script+"\n\n"))).OK()
			if found, next, err := clients[0].Scan(ctx, []string{"old:"}, nil, time.Minute); !slices.Equal(found, []string{"k105"}) || next != nil || err != nil {
				t.Fatalf("the scan found %q, and goes on at %q: %v", found, next, err)
			}

			t.Log("a learner does not vote, and a voter that never started does")
			ctl("member", "add", "learner", "--learner", "--peer-urls", "https://"+l.Address()+":2380")
			ctl("member", "add", "late", "--peer-urls", "https://"+l.Address()+":2380")
			sound(4)

			t.Log("access control hides neither health nor members from a user without rights")
			ctl("user", "add", "root", "--no-password")
			ctl("user", "grant-role", "root", "root")
			ctl("auth", "enable")
			sound(4)
			l.Certwright("renew", "-i", l.Inventory(lab.Groups{"etcd": hosts}, lab.Vars{"pki_force": true, "pki_restart": "always", "pki_restart_command": "false"})).
				Fails("would cost etcd its quorum, which is 3 of 4 members, with 2 others healthy and 1 not in the inventory")

			t.Log("without a quorum a member is unwell, and still knows the voters")
			etcd.Members[1].Stop()
			l.Eventually("the loss of the quorum", func() error {
				if clients[0].Timeout = 2 * time.Second; clients[0].Health(ctx) == nil {
					return errors.New("it is healthy")
				}
				return nil
			})
			if m, err := clients[0].Members(ctx); err != nil || len(m.Voters) != 4 {
				t.Fatalf("the voters are %+v: %v", m, err)
			}
		})
	}
}
