package direct

import (
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// freezing relays connections to a host, and goes silent once a file exists, as a host
// does that loses power.
func freezing(t *testing.T, l *lab.Lab, h *lab.Host, trigger string) lab.Vars {
	listener, vars := listen(t, l)
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		defer client.Close()
		server, err := net.Dial("tcp", h.Endpoint())
		if err != nil {
			return
		}
		defer server.Close()
		go func() {
			buffer := make([]byte, 32<<10)
			for {
				n, err := server.Read(buffer)
				if _, absent := os.Stat(trigger); err != nil || absent == nil {
					return
				}
				_, _ = client.Write(buffer[:n])
			}
		}()
		_, _ = io.Copy(server, client)
	}()
	_, key, _ := strings.Cut(l.ReadFile(h.Dir+"/sshd/host_key.pub"), "ssh-")
	l.WriteFile(l.KnownHosts, l.ReadFile(l.KnownHosts)+vars["ansible_host"].(string)+" ssh-"+key)
	return vars
}

func TestDeadAndStalledHostsFailAlone(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	good, slow, frozen := l.Host("good"), l.Host("slow"), l.Host("frozen")
	stuck := l.Host("stuck", lab.HostOptions{Shell: lab.Stall})
	hung := l.Host("hung")
	// The launcher calls uname first, so these stand for a module that takes long.
	slow.Install("uname", `mkdir "$HOME/once" 2>/dev/null && sleep 7; exec /bin/uname "$@"`)
	hung.Install("uname", lab.Stall)
	frozen.Install("uname", `touch "$HOME/freeze"; `+lab.Stall)
	closed, dead := listen(t, l)
	_ = closed.Close()
	_, silent := listen(t, l)
	impatient := sshArgs("-o ServerAliveInterval=1 -o ServerAliveCountMax=4")
	r := try(t, l, nil,
		works(alias(good, "good", nil)),
		works(alias(slow, "slow", impatient)),
		unreachable(alias(good, "dead", dead), "refused"),
		unreachable(alias(good, "silent", with(silent, lab.Vars{"ansible_timeout": 1})), "timed out", "ansible_timeout"),
		unreachable(alias(frozen, "frozen", with(impatient, freezing(t, l, frozen, frozen.Home+"/freeze"))), "stopped answering"),
		unreachable(alias(stuck, "stuck", lab.Vars{"ansible_timeout": 3}), "no command started"),
		unreachable(alias(hung, "hung", lab.Vars{"pki_call_timeout": "2s"}), "pki_call_timeout"),
	)
	if want := []string{"dead", "silent", "frozen", "stuck", "hung"}; r.Code != 4 || !slices.Equal(r.UnreachableHosts, want) {
		t.Errorf("exit status %d, unreachable %v", r.Code, r.UnreachableHosts)
	}
	inventory := l.Inventory(lab.Groups{"etcd": {alias(good, "good", nil), alias(good, "dead", dead)}}, nil)
	l.Certwright("apply", "-i", inventory).Fails("1 unchanged, 0 failed, 1 unreachable", "Unreachable: dead\n")
}

func TestCtrlCLeavesEveryHostConsistent(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	// Each install waits for the test, so that the signal comes while one is under way.
	hosts := l.Hosts("etcd", 3, lab.HostOptions{SharedHome: true})
	for _, h := range hosts {
		h.Install("uname", `case $SSH_ORIGINAL_COMMAND in *node.install*)
  touch "$HOME/installing"; until [ -e "$HOME/go" ]; do sleep 0.05; done
esac; exec /bin/uname "$@"`)
	}
	home := hosts[0].Home
	inventory := l.Inventory(lab.Groups{"etcd": hosts}, nil)
	l.Certwright("plan", "-i", inventory).OK()
	cmd := l.Command("/bin/sh", "-c", `exec "$@" 2>log`, "sh", l.Binary(), "apply", "-i", inventory, "--forks", "1")
	_, wait := l.Background(cmd)
	l.Eventually("an install to start", func() error { _, err := os.Stat(home + "/installing"); return err })
	if err := cmd.Process.Signal(syscall.SIGINT); err != nil {
		t.Fatal(err)
	}
	l.Eventually("the signal to be noticed", func() error {
		if !strings.Contains(l.ReadFile("log"), "interrupted") {
			return errors.New(l.ReadFile("log"))
		}
		return nil
	})
	l.WriteFile(home+"/go", "")
	r := wait().Fails("Stopped: 1 host changed")
	var counts []int
	for _, h := range hosts {
		counts = append(counts, len(l.Snapshot(h.Root).Files()))
	}
	if slices.Sort(counts); r.Code != 130 || !slices.Equal(counts, []int{0, 0, 8}) {
		t.Fatalf("exit status %d, and the hosts have %v files\n%s", r.Code, counts, r.Output)
	}
	l.Certwright("apply", "-i", inventory).OK("2 hosts changed, 1 unchanged")
	l.Certwright("plan", "-i", inventory, "--exit-code").OK("No changes")
}
