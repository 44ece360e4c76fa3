package rotation_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/load"
)

func TestEtcdTakesWritesThroughout(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts, app := l.Hosts("etcd", 3), l.Host("app")
	groups := lab.Groups{"etcd": hosts, "etcd_clients": {app}}
	l.Certwright("apply", "-i", l.Inventory(groups, nil)).OK()
	etcd := l.Etcd(lab.Nodes("etcd", hosts...)...)
	wire := tripwire{l, t}
	// There is no restart command, so the default must find the unit; and no health command.
	for i, m := range etcd.Members {
		restart := m.RestartCommand()
		if i == 1 {
			restart = wire.guard(restart)
		}
		hosts[i].Install("systemctl", fmt.Sprintf("[ \"$*\" = 'restart etcd' ] || exit 5\n%s", restart))
	}
	inventory := l.Inventory(groups, lab.Vars{"pki_accept_dependents": "client/app"})
	run := func(command string, args ...string) *lab.Result {
		return l.Certwright(append([]string{command, "-i", inventory}, args...)...)
	}
	var seen []int
	restarted := func(want ...int) {
		t.Helper()
		var now, got []int
		for i, m := range etcd.Members {
			if now = append(now, m.Starts()); seen != nil {
				got = append(got, now[i]-seen[i])
			}
		}
		if seen = now; len(want) > 0 && !slices.Equal(got, want) {
			t.Fatalf("the members restarted %v times, want %v", got, want)
		}
	}
	restarted()
	client := app.Node("etcd").Etcd().Client
	check := load.Writes(etcd, client)

	t.Log("etcd takes a new pair by itself")
	const always = "pki_restart=always"
	renewsKey := func(run func()) {
		t.Helper()
		key := l.ReadFile(hosts[0].File("peer.key"))
		if run(); l.ReadFile(hosts[0].File("peer.key")) == key {
			t.Fatal("a forced renewal kept a key")
		}
	}
	renewsKey(func() { run("renew", "-e", "pki_force=true").OK("etcd took the new files without a restart") })
	restarted(0, 0, 0)

	t.Log("renew restarts what an earlier site left pending, unless the user has")
	run("apply", "-e", "pki_extra_sans=etcd.example.com", "-e", always).OK()
	etcd.Members[0].Restart()
	restarted()
	run("renew", "-e", "pki_extra_sans=etcd.example.com", "--check").OK("etcd2: would restart etcd (by systemctl restart etcd)")
	run("renew", "-e", "pki_extra_sans=etcd.example.com").OK()
	restarted(0, 1, 1)

	t.Log("with a member down the others renew, but have no quorum to spare until that one has had its turn")
	etcd.Members[2].Stop()
	renewsKey(func() { run("renew", "--limit", "etcd1", "-e", "pki_force=true").OK() })
	renewsKey(func() {
		run("renew", "--limit", "etcd1", "-e", "pki_force=true", "-e", always).Fails("is put off", "would cost etcd its quorum", "etcd3", "pki_accept_downtime")
	})
	restarted(0, 0, 0)
	run("renew", "-e", "pki_force=true", "-e", always).OK()
	restarted(1, 1, 1)

	t.Log("a member that does not come back gets its old files")
	before, others := l.Snapshot(hosts[0].Root), l.Snapshot(hosts[1].Root)
	kept := l.WriteFile("kept.crt", l.ReadFile(hosts[0].File("server.crt")))
	picky := fmt.Sprintf(`{"pki_force": true, "pki_restart_timeout": "10s", "pki_health_command": "[ $HOME != %s ] || cmp %s %s"}`, hosts[0].Home, kept, hosts[0].File("server.crt"))
	run("renew", "-e", picky, "-e", "pki_restart_timeout=2s").Fails("the run stops at etcd1", "pki_health_command fails", "has its old files back")
	restarted(0, 0, 0)
	run("renew", "-e", picky, "-e", always).Fails("the run stops at etcd1", "pki_health_command fails", "has its old files back, and runs with them")
	restarted(2, 0, 0)
	if l.ReadFile(hosts[0].File("server.key")) != before["server.key"].Content || len(others.Diff(l.Snapshot(hosts[1].Root))) > 0 {
		t.Fatal("etcd1 lacks its old key, or etcd2 was changed")
	}

	t.Log("rotate_ca is killed once in each phase")
	old := keep(l, "old", client)
	served := func(as lab.Credentials) (count int) {
		for _, m := range etcd.Members {
			if _, err := as.Request(http.MethodGet, m.URL+"/health", ""); err == nil {
				count++
			}
		}
		return count
	}
	for _, phase := range []string{"trust", "switch"} {
		pause := "pki_rotation_pause_after=" + phase
		wire.kill("rotate-ca", "-i", inventory, "-e", pause)
		run("apply").OK()
		run("rotate-ca", "-e", pause).OK("Paused after the phase " + phase)
		if n := served(old); n != 3 {
			t.Fatalf("after the phase %s, %d members serve a client that knows only the old CA", phase, n)
		}
	}
	wire.kill("rotate-ca", "-i", inventory)
	run("rotate-ca").OK("is complete")

	result := check()
	if result.Err != nil {
		t.Fatalf("after %d writes: %v", result.Done, result.Err)
	}
	t.Logf("%d writes; the longest pause was %s", result.Done, result.Pause)
	if old.CA = client.CA; served(old) != 0 || served(client) != 3 {
		t.Fatalf("%d members take the old CA's client, and %d the new one's", served(old), served(client))
	}
	for _, h := range hosts {
		if len(l.Certificates(h.File("ca.crt")))+len(l.Certificates(h.File("server.crt"))) != 2 {
			t.Errorf("%s has more than the new CA and its leaf", h.Name)
		}
		l.Verify(h.File("ca.crt"), h.File("peer.crt"))
	}
	restarted()
	run("renew").OK()
	restarted(0, 0, 0)

	t.Log("renew starts a cluster that is down altogether")
	for _, m := range etcd.Members {
		m.Stop()
	}
	run("renew", "-e", "pki_force=true").OK()
	restarted(1, 1, 1)
	l.Etcdctl(etcd, client, "put", "back", "again").OK()
}

func TestListenersAreFoundOnOtherPorts(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("etcd1")
	l.Certwright("apply", "-i", l.Inventory(lab.Groups{"etcd": {h}}, nil)).OK()
	files, url := h.Node("etcd").Etcd(), "https://"+h.Address+":12379"
	etcd := l.Server("etcd", func() error {
		_, err := files.Client.Request(http.MethodGet, url+"/health", "")
		return err
	}, l.Tool("etcd"), "--data-dir", l.Path("data"), "--listen-client-urls", url, "--advertise-client-urls", url, "--listen-peer-urls", "http://"+h.Address+":12380",
		"--client-cert-auth", "--trusted-ca-file", files.Server.CA, "--cert-file", files.Server.Cert, "--key-file", files.Server.Key)
	inventory := l.Inventory(lab.Groups{"etcd": {h}}, lab.Vars{"pki_restart_command": etcd.RestartCommand()})
	l.Playbook(inventory, "certwright.kube.rotate_ca").Fails("would cost etcd its quorum")
	l.Playbook(inventory, "certwright.kube.rotate_ca", "-e", "pki_accept_downtime=true", "--check").Changed(h).Says("would restart etcd")
	l.Playbook(inventory, "certwright.kube.rotate_ca", "-e", "pki_accept_downtime=true").Changed(h)
	if _, err := files.Client.Request(http.MethodGet, url+"/health", ""); err != nil || etcd.Starts() != 4 {
		t.Fatalf("etcd started %d times: %v", etcd.Starts(), err)
	}
}
