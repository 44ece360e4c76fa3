package direct

import (
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/inventory"
)

func TestParamikosOwnVariablesAreRefusedWhereAnsibleWouldUseThem(t *testing.T) {
	for _, name := range paramikoOnly {
		if !slices.Contains(Variables(), name) {
			t.Errorf("%s would never reach the transport", name)
		}
		for connection, refused := range map[string]bool{"paramiko": true, "ansible.builtin.paramiko_ssh": true, "ssh": false} {
			r := &reader{host: &inventory.Host{Name: "a", Vars: map[string]any{"ansible_connection": connection, name: "hunter2"}}}
			r.request()
			if (r.err != nil) != refused || refused && (!strings.Contains(r.err.Error(), name) || strings.Contains(r.err.Error(), "hunter2")) {
				t.Errorf("%s with %s: got %v", name, connection, r.err)
			}
		}
	}
}

func TestByHand(t *testing.T) {
	for want, vars := range map[string]map[string]any{
		"ssh|-F|/dev/null|-o|Port=2|-o|IdentityFile=\"/my key\"|-o|User=u|-o|ProxyJump=j|a|id -u": {
			"ansible_port": 2, "ansible_user": "u", "ansible_private_key_file": "/my key", "ansible_password": "hunter2",
			"ansible_ssh_common_args": "-J j -o SetEnv=A=hunter2 -o StrictHostKeyChecking=no",
		},
		"ssh|-t|-F|/dev/null|-o|User=u|a|sudo -H -u root sh -c 'id -u'": {"ansible_user": "u", "ansible_become": true, "ansible_become_password": "hunter2"},
		"sh|-c|id -u": {"ansible_connection": "local"},
		"":            {"ansible_ssh_common_args": "-o 'ProxyCommand=proxy hunter2'"},
	} {
		vars["ansible_ssh_args"] = "-F /dev/null"
		direct := New(&inventory.Inventory{Hosts: map[string]*inventory.Host{"a": {Name: "a", Vars: vars}}}, Options{})
		if got := strings.Join(direct.ByHand("a", "id -u"), "|"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		direct.Close()
	}
}
