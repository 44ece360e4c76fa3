package lab

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

// An Example is one of inventory-examples/, moved onto hosts of the lab.
type Example struct {
	// Inventory is a folder: the example's text with the lab's addresses in it, and a second
	// file that overrides how hosts are reached and where files go.
	Inventory string
	Layout    string
	Hosts     map[string]*Host
	Groups    Groups
}

// The examples use only addresses that RFC 5737 sets aside for documents.
var exampleAddress = regexp.MustCompile(`\b192\.0\.2\.\d+\b`)

// Example starts a host for each one in a file of inventory-examples/. They run as the
// current user, who owns all files, without become.
func (l *Lab) Example(name string) *Example {
	l.t.Helper()
	source := l.Checkout("inventory-examples", name)
	groups, hostVars := l.listInventory(source)
	e := &Example{Inventory: l.Path("example-" + name), Layout: "etcd", Hosts: map[string]*Host{}, Groups: Groups{}}
	addresses, overrides := map[string]string{}, Vars{}
	for _, host := range slices.Sorted(maps.Keys(hostVars)) {
		h := l.Host(host, HostOptions{NoPython: true})
		e.Hosts[host] = h
		if address, ok := hostVars[host]["ansible_host"].(string); ok {
			addresses[address] = h.Address
		}
		if layout, ok := hostVars[host]["pki_layout"].(string); ok {
			e.Layout = layout
		}
		h.UseLayout(e.Layout)
		vars := h.Variables()
		maps.Copy(vars, Vars{"ansible_become": false, "pki_owner": h.User, "ansible_control_path_dir": l.Path("cp")})
		delete(vars, "pki_layout") // The example must say it.
		overrides[host] = vars
	}
	for group := range groups {
		for _, host := range members(groups, group) {
			e.Groups[group] = append(e.Groups[group], e.Hosts[host])
		}
	}

	l.check(os.MkdirAll(e.Inventory, 0o755))
	// In a folder, Ansible passes over *.ini, and reads a file with no extension as INI.
	file := "1-example"
	if filepath.Ext(name) != ".ini" {
		file += filepath.Ext(name)
	}
	l.WriteFile(filepath.Join(e.Inventory, file), exampleAddress.ReplaceAllStringFunc(l.ReadFile(source), func(address string) string {
		if addresses[address] == "" {
			addresses[address] = l.Address()
		}
		return addresses[address]
	}))
	all := l.localhostVars()
	all["pki_ca_dir"] = l.CADir
	l.WriteYAML(filepath.Join(e.Inventory, "2-lab.yml"), Vars{"all": Vars{"hosts": overrides, "vars": all}})
	return e
}

type listedGroup struct {
	Hosts, Children []string
	HostVars        map[string]Vars
}

// listInventory has Ansible read an inventory.
func (l *Lab) listInventory(path string) (groups map[string]listedGroup, hostVars map[string]Vars) {
	l.t.Helper()
	cmd := l.AnsibleCommand("ansible-inventory", "--list", "-i", path)
	cmd.Env = append(cmd.Env, "ANSIBLE_INVENTORY_UNPARSED_FAILED=true")
	l.check(json.Unmarshal([]byte(l.Exec(cmd).OK().Stdout), &groups))
	return groups, groups["_meta"].HostVars
}

func members(groups map[string]listedGroup, group string) []string {
	hosts := slices.Clone(groups[group].Hosts)
	for _, child := range groups[group].Children {
		hosts = append(hosts, members(groups, child)...)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// EtcdMembers returns the hosts that run etcd: the group etcd, or else the control plane.
func (e *Example) EtcdMembers() []*Host {
	if len(e.Groups["etcd"]) > 0 {
		return e.Groups["etcd"]
	}
	return slices.Concat(e.Groups["control_plane"], e.Groups["server"])
}
