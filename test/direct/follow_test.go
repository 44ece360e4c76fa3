package direct

import (
	"os"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestAnsibleDirectAndCommandLineFollowEachOther(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := append(l.Hosts("etcd", 2), l.Host("etcd3", lab.HostOptions{Sudo: true}))
	ca := l.Host("signer")
	inventory := l.Inventory(lab.Groups{"etcd": hosts, "ca": {ca}}, lab.Vars{"pki_ca_host": ca.Name})
	direct := []string{"-e", "pki_transport=direct"}
	all := append([]*lab.Host{ca}, hosts...)
	snapshot := func() (trees []lab.Tree) {
		for _, h := range all {
			trees = append(trees, l.Snapshot(h.Root), l.Snapshot(h.Cache))
		}
		return append(trees, l.Snapshot(l.CADir))
	}
	// unchanged also shows that all three ways use one cached binary.
	unchanged := func(runs func()) {
		t.Helper()
		before := snapshot()
		runs()
		for i, after := range snapshot() {
			if diff := before[i].Diff(after); len(diff) > 0 {
				t.Fatalf("a run that had nothing to do changed %v", diff)
			}
		}
	}
	remove := func(h *lab.Host) {
		t.Helper()
		if err := os.Remove(h.File("peer.key")); err != nil {
			t.Fatal(err)
		}
	}

	plan := l.Certwright("plan", "-i", inventory, "--exit-code").Says("CA directory", hosts[0].File("server.crt"), "missing", "Plan: 3 hosts to change")
	if plan.Code != 3 || len(l.Snapshot(l.CADir))+len(l.Snapshot(hosts[0].Root))+len(l.Snapshot(hosts[0].State)) > 0 {
		t.Fatalf("plan exited with %d, or wrote something", plan.Code)
	}
	l.Certwright("apply", "-i", inventory).OK("Done: 3 hosts changed")
	l.Verify(hosts[0].File("ca.crt"), hosts[2].File("server.crt"))
	unchanged(func() {
		l.Site(inventory).Unchanged()
		l.Site(inventory, direct...).Unchanged()
	})

	remove(hosts[1])
	l.Site(inventory, direct...).Changed(hosts[1]).Unchanged(hosts[0], hosts[2])
	remove(hosts[2])
	l.Site(inventory).Changed(hosts[2]).Unchanged(hosts[0], hosts[1])
	unchanged(func() {
		hosts[0].Commands()
		logins := strings.Count(hosts[0].Log(), "Accepted publickey")
		l.Certwright("apply", "-i", inventory).OK("No changes: 3 hosts")
		if n, more := len(hosts[0].Commands()), strings.Count(hosts[0].Log(), "Accepted publickey")-logins; n != 1 || more != 1 {
			t.Errorf("a run with no change took %d commands and %d logins on a host, want one of each", n, more)
		}
	})

	remove(hosts[0])
	remove(hosts[1])
	logins := strings.Count(hosts[0].Log(), "Accepted publickey")
	l.Certwright("apply", "-i", inventory, "--limit", "etcd:!etcd2").OK("1 host changed")
	if more := strings.Count(hosts[0].Log(), "Accepted publickey") - logins; more != 1 {
		t.Errorf("a survey and an install took %d logins", more)
	}
	hosts[2].Stop()
	play := l.Site(inventory, direct...)
	if recap := play.Recap; play.Code == 0 || recap["etcd1"].Changed != 0 || recap["etcd2"].Changed == 0 || recap["etcd3"].Unreachable != 1 {
		t.Errorf("wrong recap:\n%s", play.Output)
	}
}

func TestDirectTransportTakesThePlaysSettings(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Ansible = lab.AnsibleOldest
	h := l.Host("etcd1", lab.HostOptions{Sudo: true})
	for _, name := range []string{"ansible_user", "ansible_become", "ansible_ssh_private_key_file"} {
		delete(h.Vars, name)
	}
	h.Vars["ansible_port"] = "{{ " + h.Endpoint()[len(h.Address)+1:] + " | int }}"
	inventory := l.Inventory(lab.Groups{"etcd": {h}}, lab.Vars{"pki_transport": "direct"})
	play := l.WriteFile("play.yml", "- hosts: etcd\n  gather_facts: false\n  become: true\n  roles: [certwright.kube.pki]\n")
	l.Playbook(inventory, play, "-u", h.User, "--private-key", l.ClientKey).Changed(h)
	l.Certwright("plan", "-i", inventory).Fails("ansible_port", "template")
	l.Certwright("plan", "-i", inventory, "-e", "ansible_port="+h.Endpoint()[len(h.Address)+1:], "-u", h.User, "--private-key", l.ClientKey, "-b").OK("No changes")
}
