package pki_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/load"
)

// The role in examples/ takes an etcd cluster through its whole life.
func TestOwnEtcdRole(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	// Only the CA host needs become, and only it has Python.
	ca, hosts := l.Host("ca", lab.HostOptions{Sudo: true}), l.Hosts("etcd", 4, lab.HostOptions{NoPython: true, SharedHome: true})
	caDir, playbook := ca.FS("/ca"), l.Checkout("examples/own_etcd.yml")
	inventory := func(members ...*lab.Host) string {
		return l.Inventory(lab.Groups{"etcd": members, "ca_host": {ca}}, lab.Vars{
			"pki_ca_host": ca.Name, "pki_ca_dir": caDir, "pki_owner": hosts[0].User, "etcd_restart_command": "true", "ansible_pipelining": true,
		})
	}
	config := func(h *lab.Host, flags ...string) lab.EtcdConfig {
		c := h.Node("etcd").Etcd()
		c.Flags = append(flags, "--client-crl-file", h.File("ca.crl"), "--peer-crl-file", h.File("ca.crl"))
		return c
	}
	restarts := func(h *lab.Host, m *lab.EtcdMember) {
		h.Vars["etcd_restart_command"] = fmt.Sprintf("%s && until %s; do sleep 0.2; done", m.RestartCommand(), m.HealthCommand())
	}
	copyOf := func(c lab.Credentials, name string) lab.Credentials {
		return lab.Credentials{CA: hosts[0].File("ca.crt"), Cert: l.WriteFile(name+".crt", l.ReadFile(c.Cert)), Key: l.WriteFile(name+".key", l.ReadFile(c.Key))}
	}
	refuses := func(m *lab.EtcdMember, client lab.Credentials, who string) {
		t.Helper()
		if _, err := client.Request(http.MethodGet, m.URL+"/version", ""); err == nil {
			t.Errorf("%s serves %s", m.Name, who)
		}
	}

	t.Log("check mode works before anything exists")
	l.Playbook(inventory(hosts[:3]...), playbook, "--check", "--diff", "--limit", "etcd1").Changed(hosts[0]).Says(hosts[0].File("peer.crt"))
	for _, path := range []string{caDir, hosts[0].Root, hosts[0].State} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("check mode made %s", path)
		}
	}

	t.Log("three members are set up, and no key is shown")
	wantNoSecrets(t, l, loud(l, inventory(hosts[:3]...), playbook).Changed(hosts[:3]...).Output, append(hosts[:3:3], ca), caDir)
	etcd := l.EtcdFrom(config(hosts[0]), config(hosts[1]), config(hosts[2]))
	for i, m := range etcd.Members {
		restarts(hosts[i], m)
	}
	staying, client := &lab.Etcd{Members: etcd.Members[:2]}, etcd.Members[0].Client
	oldClient, removedClient := copyOf(client, "old"), copyOf(etcd.Members[2].Client, "removed")
	check := load.Writes(staying, client)
	// etcd takes a change of members only when all have been connected for some seconds.
	reconfigure := func(args ...string) (output string) {
		l.Eventually("etcd takes a change of its members", func() error {
			r := l.Etcdctl(staying, client, args...)
			if output = r.Stdout; r.Code != 0 {
				return fmt.Errorf("%s", r.Output)
			}
			return nil
		})
		return output
	}

	t.Log("a fourth joins, under the oldest Ansible")
	l.Ansible = lab.AnsibleOldest
	l.Playbook(inventory(hosts...), playbook, "--limit", "etcd4").Changed(hosts[3])
	l.Ansible = lab.AnsibleNewest
	added := reconfigure("member", "add", "etcd4", "--peer-urls", "https://"+hosts[3].Address+":2380")
	peers := regexp.MustCompile(`ETCD_INITIAL_CLUSTER="(.*)"`).FindStringSubmatch(added)[1]
	fourth := l.EtcdFrom(config(hosts[3], "--initial-cluster", peers, "--initial-cluster-state", "existing")).Members[0]
	restarts(hosts[3], fourth)

	t.Log("the third leaves, and is locked out")
	reconfigure("member", "remove", regexp.MustCompile(`(?m)^(\w+), started, etcd3,`).FindStringSubmatch(reconfigure("member", "list"))[1])
	etcd.Members[2].Stop()
	members := []*lab.Host{hosts[0], hosts[1], hosts[3]}
	three := inventory(members...)
	l.Playbook(three, l.Checkout("examples/own_etcd_remove.yml"), "-e", "etcd_removed=etcd3").Changed(members...)
	refuses(fourth, removedClient, "a member that was removed")

	t.Log("the CA is replaced, and no phase starts before every member has the one before")
	l.Playbook(three, playbook, "-e", "etcd_rotation=trust", "--limit", "etcd1,etcd2").Changed(hosts[:2]...)
	l.Playbook(three, playbook, "-e", "etcd_rotation=switch").Fails("etcd4: ", "does not trust the new CA")
	l.Playbook(three, playbook, "-e", "etcd_rotation=trust", "--limit", "etcd4").Changed(hosts[3])
	l.Playbook(three, playbook, "-e", "etcd_rotation=switch").Changed(members...)
	l.Playbook(three, playbook, "-e", "etcd_rotation=drop").Changed(members...)
	if result := check(); result.Err != nil {
		t.Errorf("after %d writes: %v", result.Done, result.Err)
	}
	for _, m := range append(staying.Members[:2:2], fourth) {
		refuses(m, oldClient, "a client of the old CA")
	}

	t.Log("a rebuilt CA host makes no second CA, although the only member of the run is bare")
	l.Run("/bin/rm", "-r", caDir, hosts[3].Root).OK()
	hosts[1].Stop()
	l.Playbook(three, playbook, "--limit", "etcd4").Fails("etcd1: it has "+hosts[0].Root, "etcd2: it cannot be asked")
	if _, err := os.Stat(caDir + "/ca.key"); err == nil {
		t.Error("a second CA was made")
	}
}
