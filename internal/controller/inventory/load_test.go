package inventory

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

// Agreement with Ansible is tested in test/direct. These tests are about what it leaves open.

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func loadText(t testing.TB, name, text string, extra ...string) (*Inventory, error) {
	t.Helper()
	inv, _, err := Load(Sources{Paths: []string{write(t, filepath.Join(t.TempDir(), name), text)}, ExtraVars: extra})
	return inv, err
}

func mustLoad(t *testing.T, name, text string, extra ...string) *Inventory {
	t.Helper()
	inv, err := loadText(t, name, text, extra...)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v, want an error with %q and no secret", err, want)
	}
}

const (
	sampleINI  = "# etcd\n[etcd]\ne[1:2] ansible_port=2222\n\n[etcd:vars]\npki_owner=etcd\n"
	sampleYAML = "# etcd\netcd:\n  hosts:\n    e[1:2]:\n      ansible_port: 2222\n  vars:\n    pki_owner: etcd\n"
	sampleJSON = `{"_meta": {"hostvars": {"e1": {"ansible_port": 2222, "pki_owner": "etcd"},
"e2": {"ansible_port": 2222, "pki_owner": {"__ansible_unsafe": "etcd"}}}}, "all": {"children": ["ungrouped", "etcd"]}, "etcd": {"hosts": ["e1", "e2"]}}`
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replace := func(from, to string) func(string) string {
		return func(s string) string { return strings.ReplaceAll(s, from, to) }
	}
	variants := map[string]func(string) string{
		"crlf": replace("\n", "\r\n"), "cr": replace("\n", "\r"), "trailing spaces": replace("\n", " \t\n"),
		"blank lines": replace("\n", "\n\n"), "no final newline": strings.TrimSpace,
		"bom":    func(s string) string { return "\ufeff" + s },
		"ctrl-z": func(s string) string { return s + "\x1a" },
		"utf-16": func(s string) (out string) {
			for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
				out += string([]byte{byte(unit), byte(unit >> 8)})
			}
			return out
		},
	}
	want := mustLoad(t, "hosts", sampleINI)
	if vars := want.Hosts["e2"].Vars; !reflect.DeepEqual(vars, variables{"ansible_port": json.Number("2222"), "pki_owner": "etcd"}) {
		t.Fatalf("e2 has %v", vars)
	}
	for _, sample := range []string{sampleINI, sampleYAML, sampleJSON} {
		for name, change := range variants {
			for _, file := range []string{"hosts", "hosts.yml", "hosts.ini"} {
				if got, err := loadText(t, file, change(sample)); err != nil || !reflect.DeepEqual(got, want) {
					t.Errorf("%s, %s of %.20q: %v, %v", file, name, sample, got, err)
				}
			}
		}
	}
}

func aliasBomb(item string) string {
	text := "all:\n  hosts: {a: }\n  vars:\n    v0: &v0 {x: 1}\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("    v%d: &v%[1]d "+item+"\n", i, strings.Repeat(fmt.Sprintf("*v%d,", i-1), 9))
	}
	return text
}

func TestBadInventoriesAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                                      "has no hosts",
		"[etcd]\na password s3cret\n":           "line 2: word 2",
		"[etcd]\na password='s3cret\n":          "line 2: a quote is not closed",
		"[etcd]\npassword=s3cret\n":             "password=... stands where a host name should",
		"[etcd]\na, b\n":                        "line 2",
		"[etcd]\na\u200b\n":                     "invisible character",
		"[ etcd ]\na\n":                         "is not a section",
		"[etcd:var]\n":                          "vars or children",
		"[etcd]\na\n[ectd:vars]\nx=1\n":         "line 3: there is no group ectd",
		"a\n[k8s:children]\nnodes\n":            "line 3: there is no group nodes",
		"h\n[a:children]\nb\n[b:children]\na\n": "their own children",
		"n[1:99999999999]\n":                    "more than 100000 hosts",
		"n[1:999][1:999]\n":                     "more than 100000 hosts",
		"n[01:100]\n":                           "2 digits",
		"n[5:1]\n":                              "must go up",
		"n[1:5:0]\n":                            "must go up",
		"n[1-3]\n":                              "not a range",
		"#!/bin/sh\necho {}\n":                  "--via-ansible",
		"plugin: amazon.aws.aws_ec2\n":          "--via-ansible",
		"etcd:\n  host:\n    a:\n":              `line 2: group etcd has the key "host"`,
		"etcd:\n  hosts:\n    - a:\n":           "line 3: the hosts of group etcd must be a mapping",
		"a:\n  hosts:\u00a0b\n  vars: {}\n":     "line 2 has a no-break",
		"a:\n  hosts: b\n```\n":                 "line 3 is a Markdown fence",
		"a:\n  hosts: \xfc\n":                   "save the file as UTF-8",
		"etcd:\n\thosts:\n":                     "line 2 is indented with a tab",
		"etcd:\n  hosts: a\n---\nb:\n":          "second YAML document",
		"a:\n  vars:\n    x: {{ y }}\n":         "put quotes around",
		"a:\n  vars:\n    x: !s3cret\n":         "line 3: a value has a YAML tag",
		"a: &a\n  children:\n    b: *a\n":       "nested more than 64 deep",
		"$ANSIBLE_VAULT;1.1;AES256\n00\n":       "--vault-password-file",
		"\x7fELF\x00":                           "not a text file",
		aliasBomb("[%s]"):                       "aliases expand",
		aliasBomb("{<<: [%s]}"):                 "aliases expand",
		strings.Repeat("#", maxFileSize+1):      "larger than 32 MB",
		"a:\n  vars:\n    x: " + strings.Repeat("[", 99) + strings.Repeat("]", 99): "nested more than 64 deep",
	} {
		_, err := loadText(t, "hosts", text)
		wantError(t, err, want)
		wantError(t, err, "hosts")
	}
}

func TestUnresolvedVariablesFailOnlyWhenNeeded(t *testing.T) {
	text := `all:
  hosts: {a: }
  vars:
    fine: 1.30
    filter: "{{ 's3cret' | upper }}"
    statement: "{% if x %}s3cret{% endif %}"
    fact: "{{ ansible_default_ipv4.address }}"
    loop: "{{ loop }}"
    nested: [ok, "{{ vaulted }}"]
    vaulted: !vault |
      $ANSIBLE_VAULT;1.1;AES256
      00
    b0: xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
`
	for i := 1; i <= 6; i++ {
		text += fmt.Sprintf("    b%d: %q\n", i, strings.Repeat(fmt.Sprintf("{{b%d}}", i-1), 9))
	}
	h := mustLoad(t, "hosts.yml", text).Hosts["a"]
	if value, err := h.Lookup("fine"); value != json.Number("1.30") || err != nil {
		t.Errorf("fine is %v, %v", value, err)
	}
	for name, want := range map[string]string{
		"filter": "--via-ansible", "statement": "more than a reference", "fact": "ansible_default_ipv4.address",
		"loop": "loop", "nested": "--vault-password-file", "vaulted": "--vault-password-file", "b6": "expand to more than",
	} {
		_, err := h.Lookup(name)
		wantError(t, err, "host a: variable "+name)
		wantError(t, err, want)
	}
}

func TestSlipsThatAnsibleTakesLiterally(t *testing.T) {
	file := write(t, filepath.Join(t.TempDir(), "hosts"), "h\n[all:vars]\npki_a=s3cret # note\npki_b='x # y' # note\nPKI_C=1\n")
	inv, warnings, err := Load(Sources{Paths: []string{file}, Keep: func(name string) bool { return strings.HasPrefix(name, "pki_") }})
	if err != nil || !slices.Equal(warnings, []string{"the variable PKI_C has no effect; did you mean pki_c?"}) {
		t.Fatal(warnings, err)
	}
	_, err = inv.Hosts["h"].Lookup("pki_a")
	wantError(t, err, "line 3 of "+file+" seems to end in a comment")
	if vars := inv.Hosts["h"].Vars; !reflect.DeepEqual(vars, variables{"pki_b": "x # y"}) {
		t.Errorf("got %v", vars)
	}
}

func TestAnExportHasNoInventoryDir(t *testing.T) {
	text := `{"_meta": {"hostvars": {"h": {"pki_ca_dir": "{{ inventory_dir }}/ca"}}}, "etcd": {"hosts": ["h"]}}`
	_, err := mustLoad(t, "list.json", text).Hosts["h"].Lookup("pki_ca_dir")
	wantError(t, err, "refers to inventory_dir")
	if dir := mustLoad(t, "list.json", text, "inventory_dir=/srv").Hosts["h"].Vars["pki_ca_dir"]; dir != "/srv/ca" {
		t.Errorf("got %v", dir)
	}
}

func TestExtraVarsAndLocalhost(t *testing.T) {
	file := write(t, filepath.Join(t.TempDir(), "vars.yml"), "c: [1]\n")
	inv := mustLoad(t, "hosts", "h a=1 ip=x\n[all:vars]\nshared=True\n", `a=2 b="x y" r={{ ip }}`, "@"+file, `{"d": false}`)
	want := variables{"a": "2", "b": "x y", "r": "x", "ip": "x", "c": []any{json.Number("1")}, "d": false, "shared": true}
	if got := inv.Hosts["h"].Vars; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v", got)
	}
	if local := inv.Hosts["localhost"].Vars; local["ansible_connection"] != "local" || local["shared"] != true || len(inv.Groups[all]) != 1 {
		t.Errorf("localhost has %v, and all is %v", local, inv.Groups[all])
	}
	_, err := loadText(t, "hosts", "h\n", "s3cret")
	wantError(t, err, "name=value")
}

func TestLimitRefusesSlips(t *testing.T) {
	inv := mustLoad(t, "hosts", sampleINI)
	for pattern, want := range map[string]string{
		"etcd:!e9": `matches "e9"`, "": "names no host", "e1:&e2": "leaves no host", "etcd[5]": "has 2 hosts", "~(": "--limit", "@/no/file": "/no/file",
	} {
		_, err := inv.Limit(pattern)
		wantError(t, err, want)
	}
	if got, err := inv.Limit("localhost, @" + write(t, filepath.Join(t.TempDir(), "retry"), "e2\r\n")); !slices.Equal(got, []string{"e2"}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestConfig(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("ANSIBLE_CONFIG", write(t, dir+"/ansible.cfg", `[defaults]
inventory = hosts, /b
remote_user: file
private_key_file = keys/id ; comment
[ssh_connection]
ssh_args = -o A=b
  -o C=d
[privilege_escalation]
become=True
`))
	t.Setenv("ANSIBLE_REMOTE_USER", "environment")
	c, err := ReadConfig()
	if err != nil || !slices.Equal(c.Inventory, []string{dir + "/hosts", "/b"}) {
		t.Fatalf("got %v, %v", c, err)
	}
	for name, want := range map[string]string{
		"ansible_user": "environment", "ansible_private_key_file": dir + "/keys/id", "ansible_ssh_args": "-o A=b -o C=d", "ansible_become": "True",
	} {
		if c.Defaults[name] != Verbatim(want) {
			t.Errorf("%s is %q, want %q", name, c.Defaults[name], want)
		}
	}
}

// FuzzInventory checks that whatever is accepted is consistent, and is valid JSON.
func FuzzInventory(f *testing.F) {
	for _, seed := range []string{
		sampleINI, sampleYAML, sampleJSON, `[fd00::1]:22 a="[1, {'b': (2.0,)}]" c="{{ a[1].b[0] }}" d={{groups.all[0]}}`,
		"a:\n  vars: &v {x: 010, y: '{{ hostvars[groups.a[0]].x }}'}\n  hosts:\n    h: {<<: *v}\n",
	} {
		f.Add(seed, "all:!e1,etcd[0:1]")
	}
	f.Fuzz(func(t *testing.T, text, pattern string) {
		l := &loader{graph: newGraph(), vault: newVault([]string{"password"})}
		if l.parse(normalize([]byte(text)), "") != nil || len(l.hosts) > 1000 || l.reconcile() != nil {
			return
		}
		inv, err := l.resolve(Sources{})
		if err != nil {
			return
		}
		if _, err := json.Marshal(inv); err != nil {
			t.Fatal(err)
		}
		selected, _ := inv.Limit(strings.ReplaceAll(pattern, "@", ""))
		for _, hosts := range inv.Groups {
			selected = append(selected, hosts...)
		}
		for _, name := range selected {
			if inv.Hosts[name] == nil || !slices.Contains(inv.Groups[all], name) {
				t.Fatalf("%q is in a group, but not in the inventory", name)
			}
		}
	})
}
