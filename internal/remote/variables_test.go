package remote

import (
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/inventory"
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
