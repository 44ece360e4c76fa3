// Package direct tests the command line, its inventory readers and its own SSH against
// the real ansible-inventory, ssh and sshd.
package direct

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/test/lab"
)

func inventoryLab(t *testing.T) *lab.Lab {
	l := lab.New(t)
	for _, file := range txtar.Parse([]byte(l.ReadFile(l.Checkout("test/direct/testdata/inventory.txtar")))).Files {
		l.WriteFile(file.Name, string(file.Data))
	}
	return l
}

func load(t *testing.T, src inventory.Sources) *inventory.Inventory {
	t.Helper()
	inv, _, err := inventory.Load(src)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	return value
}

type hostVars = map[string]map[string]any

var unsafeWrapper = regexp.MustCompile(`\{\s*"__ansible_unsafe": (".*")\s*\}`)

// sameVars compares as JSON, where 1.50 is 1.5.
func sameVars(t *testing.T, inv *inventory.Inventory, want hostVars) {
	t.Helper()
	for _, name := range inv.Groups["all"] {
		h := inv.Hosts[name]
		text, err := json.Marshal(h.Vars)
		if err != nil || len(h.Unresolved) > 0 {
			t.Fatalf("%s: %v %v", name, err, h.Unresolved)
		}
		got := decode[map[string]any](t, string(text))
		for _, key := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want[name]))) {
			if !reflect.DeepEqual(got[key], want[name][key]) {
				t.Errorf("%s: %s is %#v, and Ansible has %#v", name, key, got[key], want[name][key])
			}
		}
	}
}

// randomInventory writes many small group graphs whose variables collide at every level.
func randomInventory(l *lab.Lab) {
	r := rand.New(rand.NewPCG(1, 2))
	var ini strings.Builder
	for graph := range 30 {
		names := r.Perm(6)
		group := func(i int) string { return fmt.Sprintf("g%d_%d", graph, names[i]) }
		for _, i := range r.Perm(6) {
			fmt.Fprintf(&ini, "[%s]\n", group(i))
			for range r.IntN(3) {
				fmt.Fprintf(&ini, "h%d_%d v%d=host\n", graph, r.IntN(4), r.IntN(12))
			}
			fmt.Fprintf(&ini, "[%s:children]\n", group(i))
			for child := i + 1; child < 6; child++ {
				if r.IntN(3) == 0 {
					fmt.Fprintln(&ini, group(child))
				}
			}
			fmt.Fprintf(&ini, "[%s:vars]\nansible_group_priority=%d\nv%d=%[1]s\nv%[4]d=%[1]s\n", group(i), r.IntN(3), r.IntN(3), r.IntN(3))
			if r.IntN(3) == 0 {
				l.WriteFile("random/group_vars/"+group(i), fmt.Sprintf("v%d: %s file\n", r.IntN(3), group(i)))
			}
		}
	}
	l.WriteFile("random/hosts", ini.String())
}

func TestInventoryAgreesWithAnsibleInventory(t *testing.T) {
	t.Parallel()
	l := inventoryLab(t)
	randomInventory(l)
	for _, version := range []string{lab.AnsibleNewest, lab.AnsibleOldest} {
		for _, sources := range [][]string{{"ini/hosts", "random/hosts"}, {"yaml/hosts.yml", "folder", "x1,x2:2222"}} {
			if version == lab.AnsibleOldest && sources[1] == "folder" {
				// Before 2.19, a folder's .ini files were passed over.
				sources = sources[:1]
			}
			t.Run(version+"/"+sources[0], func(t *testing.T) {
				l := l.With(t)
				l.Ansible = version
				args, paths := []string{"--list", "-e", "extra='a b' zone=extra"}, []string{}
				for _, source := range sources {
					if !strings.Contains(source, ",") {
						source = l.Path(source)
					}
					args, paths = append(args, "-i", source), append(paths, source)
				}
				listed := l.Exec(l.AnsibleCommand("ansible-inventory", args...)).OK().Stdout
				want := decode[struct {
					Meta struct{ HostVars hostVars } `json:"_meta"`
				}](t, unsafeWrapper.ReplaceAllString(listed, "$1")).Meta.HostVars

				ours := load(t, inventory.Sources{Paths: paths, ExtraVars: args[2:3]})
				exported := load(t, inventory.Sources{Paths: []string{l.WriteFile("list.json", listed)}})
				sameVars(t, ours, want)
				sameVars(t, exported, want)
				for group, hosts := range ours.Groups {
					if got := exported.Groups[group]; !slices.Equal(slices.Sorted(slices.Values(hosts)), slices.Sorted(slices.Values(got))) {
						t.Errorf("group %s has %v, and in Ansible's list %v", group, hosts, got)
					}
				}
			})
		}
	}
}

// The order of hosts decides which one is "the first control-plane host".
func TestOrderReferencesVaultAndPatternsAgreeWithAPlaybook(t *testing.T) {
	t.Parallel()
	l := inventoryLab(t)
	randomInventory(l)
	password := l.WriteFile("password", "open sesame\n")
	vault := func(args ...string) string {
		return l.Exec(l.AnsibleCommand("ansible-vault", append(args, "--vault-password-file", password)...)).OK().Stdout
	}
	l.WriteFile("references/group_vars/all/inline.yml", vault("encrypt_string", "--name", "pki_agent_token", "sixteen bytes..!"))
	vault("encrypt", l.WriteFile("references/group_vars/all/vault.yml", "vault_token: s3cret\n"))

	patterns := []string{
		"etcd", "etcd:&k8s", "k8s:!workers", "!etcd,k8s", "w*", "etcd0?.example.com,cp1", "etcd[0]", "etcd[-1]", "workers[1:2]",
		"workers[2:]", "~^(cp|w1)\\d", "fd00::2", "all:!k8s:!empty", "&etcd", "g1_*", "k8s:!cp*:&control_plane",
	}
	l.WriteYAML("play.yml", []lab.Vars{{"hosts": "a.lan", "gather_facts": false, "vars": lab.Vars{"patterns": patterns}, "tasks": []lab.Vars{{
		"copy": lab.Vars{"dest": l.Path("seen.json"), "content": `{% set out = {'groups': groups, 'limits': [], 'vars': {}} %}
{% for p in patterns %}{{ out.limits.append(query('inventory_hostnames', p)) or '' }}{% endfor %}
{% for k in query('varnames', '^pki_') %}{{ out.vars.update({k: query('vars', k)[0]}) or '' }}{% endfor %}{{ out | to_json }}`},
		"delegate_to": "localhost",
	}}}})
	paths := []string{l.Path("references/hosts.yml"), l.Path("ini/hosts"), l.Path("yaml/hosts.yml"), l.Path("random/hosts")}
	l.Playbook(paths[0], "play.yml", "-i", paths[1], "-i", paths[2], "-i", paths[3], "--vault-password-file", password).OK()
	want := decode[struct {
		Groups map[string][]string
		Limits [][]string
		Vars   map[string]any
	}](t, l.ReadFile("seen.json"))

	inv := load(t, inventory.Sources{
		Paths: paths, VaultPasswords: []string{"wrong", "open sesame"},
		Keep: func(name string) bool { return strings.HasPrefix(name, "pki_") },
	})
	if len(inv.Groups) != len(want.Groups) {
		t.Errorf("there are %d groups, and Ansible has %d", len(inv.Groups), len(want.Groups))
	}
	for group, hosts := range want.Groups {
		got := slices.Clone(inv.Groups[group])
		// Ansible walks grandchildren in the order of a Python set, which varies.
		if group == "all" || group[0] == 'g' {
			slices.Sort(got)
			slices.Sort(hosts)
		}
		if !slices.Equal(got, hosts) {
			t.Errorf("group %s is %v, and Ansible has %v", group, got, hosts)
		}
	}
	for i, pattern := range patterns {
		got, err := inv.Limit(pattern)
		if slices.Sort(got); err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want.Limits[i]))) {
			t.Errorf("--limit %s gives %v (%v), and Ansible %v", pattern, got, err, want.Limits[i])
		}
	}
	inv.Groups["all"] = []string{"a.lan"}
	sameVars(t, inv, hostVars{"a.lan": want.Vars})
}
