package direct

import (
	"maps"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/test/lab"
)

// A run is a finished "certwright plan" or "certwright apply".
type run struct {
	*lab.Result
	report.Run
}

func certwright(t *testing.T, l *lab.Lab, env []string, args ...string) *run {
	t.Helper()
	cmd := l.Command(l.Binary(), append(args, "--format", "json")...)
	cmd.Env = append(cmd.Env, env...)
	result := l.Exec(cmd)
	if result.Stdout == "" {
		t.Fatalf("certwright %s: exit status %d\n%s", args, result.Code, result.Output)
	}
	return &run{result, decode[report.Run](t, result.Stdout)}
}

// alias returns another inventory host on the same sshd, with files of its own. A nil
// in vars removes a variable.
func alias(h *lab.Host, name string, vars lab.Vars) *lab.Host {
	other := *h
	other.Name, other.Root, other.State = name, h.Dir+"/"+name+"/pki", h.Dir+"/"+name+"/state"
	other.Vars = maps.Clone(h.Vars)
	maps.Copy(other.Vars, lab.Vars{"pki_root": other.Root, "pki_state_dir": other.State, "ansible_timeout": 60})
	maps.Copy(other.Vars, vars)
	maps.DeleteFunc(other.Vars, func(_ string, value any) bool { return value == nil })
	return &other
}

func sshArgs(args ...string) lab.Vars {
	return lab.Vars{"ansible_ssh_common_args": strings.Join(args, " ")}
}

func with(vars lab.Vars, more lab.Vars) lab.Vars {
	vars = maps.Clone(vars)
	maps.Copy(vars, more)
	return vars
}

// A trial is a host and what should become of it: success, or a message with these texts.
type trial struct {
	host  *lab.Host
	state string
	texts []string
}

func works(h *lab.Host) trial { return trial{h, "changed", nil} }

func fails(h *lab.Host, texts ...string) trial { return trial{h, "failed", texts} }

func unreachable(h *lab.Host, texts ...string) trial { return trial{h, "unreachable", texts} }

// try applies one inventory of all the trials' hosts, and checks each outcome.
func try(t *testing.T, l *lab.Lab, env []string, trials ...trial) *run {
	t.Helper()
	// No CA is made while any host is out of reach, so the controller gets one first.
	first := &lab.Host{Name: "first", Vars: lab.Vars{
		"ansible_connection": "local", "pki_root": l.Path("first/pki"), "pki_state_dir": l.Path("first/state"), "pki_addresses": "127.0.0.1",
	}}
	hosts := []*lab.Host{first}
	l.Certwright("apply", "-i", l.Inventory(lab.Groups{"etcd": hosts}, nil)).OK()
	for _, each := range trials {
		hosts = append(hosts, each.host)
	}
	r := certwright(t, l, env, "apply", "-v", "-i", l.Inventory(lab.Groups{"etcd": hosts}, nil))
	for _, each := range trials {
		h, got := r.Hosts[each.host.Name], "unchanged"
		switch {
		case h == nil:
			t.Fatalf("%s has no result\n%s", each.host.Name, r.Output)
		case h.Unreachable:
			got = "unreachable"
		case h.Failed:
			got = "failed"
		case h.Changed:
			got = "changed"
		}
		if written := len(l.Snapshot(each.host.Root).Files()) > 0; got != each.state || written != (got == "changed") {
			t.Errorf("%s is %s (files written: %v), want %s: %s", each.host.Name, got, written, each.state, h.Msg)
		}
		for _, text := range each.texts {
			if !strings.Contains(h.Msg, text) {
				t.Errorf("%s: %q lacks %q", each.host.Name, h.Msg, text)
			}
		}
	}
	return r
}

// listen returns the variables of a host at a socket of the test's own.
func listen(t *testing.T, l *lab.Lab) (net.Listener, lab.Vars) {
	t.Helper()
	listener, err := net.Listen("tcp", l.Address()+":0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	address := listener.Addr().(*net.TCPAddr)
	return listener, lab.Vars{"ansible_host": address.IP.String(), "ansible_port": strconv.Itoa(address.Port)}
}
