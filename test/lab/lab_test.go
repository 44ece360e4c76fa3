package lab_test

import (
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestHostsAnswerAnsibleAndEndWithTheLab(t *testing.T) {
	var pid int
	var dir string
	t.Run("lab", func(t *testing.T) {
		l := lab.New(t)
		hosts := l.Hosts("h", 2, lab.HostOptions{NoPython: true})
		l.SSH(hosts[0], "command -v python3 || command -v openssl").Fails()
		l.SSH(hosts[0], "echo $HOME").OK(hosts[0].Home)
		if got := hosts[0].Commands(); len(got) != 2 || got[1] != "echo $HOME" {
			t.Errorf("commands: %q", got)
		}

		hosts[1].Stop()
		playbook := l.WriteFile("play.yml", "- {hosts: all, gather_facts: false, tasks: [{raw: 'true'}]}")
		play := l.Playbook(l.Inventory(lab.Groups{"etcd": hosts}, nil), playbook)
		if play.Recap["h1"] != (lab.Recap{OK: 1, Changed: 1}) || play.Recap["h2"] != (lab.Recap{Unreachable: 1}) {
			t.Errorf("recap %v of\n%s", play.Recap, play.Output)
		}
		l.SSH(hosts[0], hosts[1].RestartCommand()).OK()
		hosts[1].Wait()
		l.SSH(hosts[1], "true").OK()
		pid, dir = hosts[1].PID(), l.Dir
	})
	if _, err := os.Stat(dir); err == nil || syscall.Kill(pid, 0) == nil {
		t.Errorf("folder %s or process %d outlived the lab", dir, pid)
	}
}

func TestPrivateHostKeepsItsEtcToItself(t *testing.T) {
	l := lab.New(t)
	h := l.Host("h", lab.HostOptions{Sudo: true, SudoPassword: "open sesame", Accounts: []string{"etcd"}})
	l.SSH(h, "id -un").OK(lab.SudoUser)
	l.SSH(h, "sudo -n true").Fails("password")
	l.SSH(h, "echo open sesame | sudo -S install -d -o etcd /etc/only-in-the-lab").OK()
	if _, err := os.Stat("/etc/only-in-the-lab"); err == nil {
		t.Error("the host wrote to the real /etc")
	}
	if got := l.Snapshot(h.Outside("/etc"))["only-in-the-lab"].UID; got != lab.FirstAccountID {
		t.Errorf("owner is %d", got)
	}
}

func TestSnapshotsShowEveryKindOfChange(t *testing.T) {
	l := lab.New(t)
	for _, name := range []string{"a", "b", "c", "same"} {
		l.WriteFile("tree/"+name, name)
	}
	before := l.Snapshot(l.Path("tree"))
	l.Run("/bin/sh", "-c", "cd tree && echo >a && chmod 644 b && rm c && ln -s a d").OK()
	got := before.Diff(l.Snapshot(l.Path("tree")))
	if want := []string{"a: content", "b: mode", "c: removed", "d: added"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
