package inventory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// The groups that every inventory has.
const (
	all       = "all"
	ungrouped = "ungrouped"
)

type variables = map[string]any

// A graph is the hosts and groups as the sources declare them.
type graph struct {
	groups     map[string]*group
	hosts      map[string]*member
	groupOrder []*group
	hostOrder  []*member
	// file is the source being read.
	file string
	// work counts memberships and assignments, which ranges multiply.
	work int
}

type group struct {
	name              string
	vars              variables
	hosts             []*member
	parents, children []*group
	depth, priority   int
}

type member struct {
	name, file string
	vars       variables
	groups     []*group
}

func newGraph() *graph {
	g := &graph{groups: map[string]*group{}, hosts: map[string]*member{}}
	g.group(all).addChild(g.group(ungrouped))
	return g
}

func (g *graph) group(name string) *group {
	if g.groups[name] == nil {
		g.groups[name] = &group{name: name, vars: variables{}, priority: 1}
		g.groupOrder = append(g.groupOrder, g.groups[name])
	}
	return g.groups[name]
}

func (gr *group) addChild(child *group) {
	if !slices.Contains(child.parents, gr) {
		gr.children, child.parents = append(gr.children, child), append(child.parents, gr)
	}
}

func (gr *group) addHost(h *member) {
	if !slices.Contains(h.groups, gr) {
		gr.hosts, h.groups = append(gr.hosts, h), append(h.groups, gr)
	}
}

func (gr *group) set(name string, value any) error {
	if name != "ansible_group_priority" {
		gr.vars[name] = value
		return nil
	}
	var err error
	if gr.priority, err = strconv.Atoi(fmt.Sprint(value)); err != nil {
		return fmt.Errorf("ansible_group_priority of group %s must be a whole number", gr.name)
	}
	return nil
}

// addHosts adds the hosts of a name that may have ranges and a port.
func (g *graph) addHosts(pattern string, to *group, vars variables) error {
	names, port, err := expandHosts(pattern)
	if err != nil {
		return err
	}
	for _, name := range names {
		h := g.hosts[name]
		if h == nil {
			if len(g.hosts) >= maxHosts {
				return fmt.Errorf("there are more than %d hosts; use an inventory for each cluster", maxHosts)
			}
			h = &member{name: name, file: g.file, vars: variables{}}
			g.hosts[name], g.hostOrder = h, append(g.hostOrder, h)
			if port != "" {
				h.vars["ansible_port"] = port
			}
		}
		if g.work += 1 + len(vars) + len(h.groups)/16; g.work > 5*maxValues {
			return fmt.Errorf("hosts are listed or given variables more than %d times; use groups and group_vars", 5*maxValues)
		}
		to.addHost(h)
		maps.Copy(h.vars, vars)
	}
	return nil
}

// reconcile completes "all" and "ungrouped", and gives each group its depth.
func (g *graph) reconcile() error {
	root, rest := g.groups[all], g.groups[ungrouped]
	for _, gr := range g.groupOrder {
		if gr != root && len(gr.parents) == 0 {
			root.addChild(gr)
		}
	}
	for _, gr := range g.groupOrder {
		if err := gr.measure(nil); err != nil {
			return err
		}
	}
	grouped := func(h *member) bool {
		return slices.ContainsFunc(h.groups, func(gr *group) bool { return gr != root && gr != rest })
	}
	rest.hosts = slices.DeleteFunc(rest.hosts, grouped)
	for _, h := range g.hostOrder {
		if grouped(h) {
			h.groups = slices.DeleteFunc(h.groups, func(gr *group) bool { return gr == rest })
		} else {
			rest.addHost(h)
		}
	}
	return nil
}

// measure sets depth to the length of the longest way down from "all".
func (gr *group) measure(below []string) error {
	if i := slices.Index(below, gr.name); i >= 0 {
		return fmt.Errorf("the groups %s are their own children; break the loop", strings.Join(below[i:], ", "))
	}
	if gr.depth > 0 {
		return nil
	}
	depth := 0
	for _, parent := range gr.parents {
		if depth >= maxDepth || len(below) >= maxDepth {
			depth = maxDepth + 1
			break
		}
		if err := parent.measure(append(below, gr.name)); err != nil {
			return err
		}
		depth = max(depth, parent.depth+1)
	}
	if gr.depth = depth; depth > maxDepth {
		return fmt.Errorf("groups are nested more than %d deep at %s", maxDepth, gr.name)
	}
	return nil
}

// reach returns the groups and those that next leads to, level by level.
func reach(from []*group, next func(*group) []*group) []*group {
	found, seen := slices.Clone(from), map[*group]bool{}
	for _, gr := range from {
		seen[gr] = true
	}
	for i := 0; i < len(found); i++ {
		for _, gr := range next(found[i]) {
			if !seen[gr] {
				seen[gr], found = true, append(found, gr)
			}
		}
	}
	return found
}

// members lists a group's hosts in the order of Ansible's "groups" variable.
func (gr *group) members() []string {
	names, seen := []string{}, map[*member]bool{}
	for _, each := range reach([]*group{gr}, func(gr *group) []*group { return gr.children }) {
		for _, h := range each.hosts {
			if !seen[h] {
				seen[h], names = true, append(names, h.name)
			}
		}
	}
	return names
}

// ancestry lists a host's groups but "all", those whose variables win last.
func (h *member) ancestry() []*group {
	groups := reach(h.groups, func(gr *group) []*group { return gr.parents })
	groups = slices.DeleteFunc(groups, func(gr *group) bool { return gr.name == all })
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(cmp.Compare(a.depth, b.depth), cmp.Compare(a.priority, b.priority), cmp.Compare(a.name, b.name))
	})
	return groups
}
