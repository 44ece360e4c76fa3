package inventory

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
)

func TestTheDefaultFilter(t *testing.T) {
	for template, want := range map[string]string{
		"{{ hostvars[groups['server'][0]]['ansible_host'] | default(groups['server'][0]) }}": "a",
		"{{ hostvars[groups['server'][1]]['ansible_host'] | default(groups['server'][1]) }}": "192.0.2.2",
		"{{ hostvars['a'].ansible_host | default(ip) }}":                                     "192.0.2.1",
		"https://{{ unset|d('lb|x') }}:{{ unset.port | default( 6443 ) }}":                   "https://lb|x:6443",
		"{{ unset | default(other) | default(ip) }}":                                         "192.0.2.1",
		"{{ ip | default(ansible_default_ipv4.address) }}":                                   "192.0.2.1",
		"{{ unset | default([]) }}":                                                          "[]",
		"{{ unset | default(false) }}":                                                       "false",
		// Ansible may know better.
		"{{ ansible_default_ipv4.address | default('127.0.0.1') }}": "",
		"{{ unset | default(other) }}":                              "",
		"{{ ip | default('a', true) }}":                             "",
		"{{ ip | default('a') | upper }}":                           "",
	} {
		inv := mustLoad(t, "hosts.yml", fmt.Sprintf("server:\n  hosts:\n    a: {ip: 192.0.2.1, x: %q}\n    b: {ansible_host: 192.0.2.2}\n", template))
		if got, err := inv.Hosts["a"].Lookup("x"); (err != nil) != (want == "") || (err == nil && fmt.Sprint(got) != want) {
			t.Errorf("%s gave %v, %v; want %q", template, got, err, want)
		}
	}
}

func TestImpliedGroupsGetTheirVariables(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "group_vars/cluster/main.yml"), "x: cluster\nw: cluster\n")
	write(t, filepath.Join(dir, "group_vars/node.yml"), "w: node\n")
	inv, _, err := Load(Sources{
		Paths:   []string{write(t, filepath.Join(dir, "hosts"), "[old-node]\na\n[server]\nb\n[etcd]\nc\n")},
		Implied: []Implied{{"node", []string{"old-node"}}, {"cluster", []string{"node", "server"}}, {"unused", []string{"absent"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(inv.Hosts["a"].Vars, inv.Hosts["b"].Vars, inv.Hosts["c"].Vars)
	if _, unused := inv.Groups["unused"]; got != "map[w:node x:cluster] map[w:cluster x:cluster] map[]" || !slices.Equal(inv.Groups["cluster"], []string{"a", "b"}) || unused {
		t.Errorf("variables %s, groups %v", got, inv.Groups)
	}
}

func TestAVitalVariableInTheCurrentFolderIsNotOverlooked(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	write(t, "group_vars/all.yml", "ansible_user: admin\npki_ca_passphrase: s3cret\n")
	src := Sources{Paths: []string{write(t, filepath.Join(dir, "production/hosts"), "[etcd]\na\n")}, Vital: func(name string) bool { return name == "pki_ca_passphrase" }}
	_, _, err := Load(src)
	wantError(t, err, "--playbook-dir")
	for _, way := range []Sources{{PlaybookDir: "."}, {PlaybookDir: "production"}, {ExtraVars: []string{"pki_ca_passphrase=x"}}} {
		way.Paths, way.Vital = src.Paths, src.Vital
		if _, _, err := Load(way); err != nil {
			t.Error(err)
		}
	}
}
