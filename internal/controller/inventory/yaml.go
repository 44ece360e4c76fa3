package inventory

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"
)

// parseYAML reads a YAML inventory, the same in JSON, or the output of
// "ansible-inventory --list", which has lists where the others have mappings.
func (l *loader) parseYAML(text string) error {
	d, top, err := l.newDocument(text)
	if err != nil {
		return err
	}
	groups, err := d.entries(top, "an inventory's groups", 0)
	if err != nil {
		return err
	}
	var meta *yaml.Node
	// An export does not say where its inventory was, and its own folder is no inventory_dir.
	if slices.ContainsFunc(groups, func(e entry) bool { return e.key.Value == "_meta" }) {
		l.file = ""
	}
	for _, e := range groups {
		switch {
		case e.key.Value == "plugin" && e.value.Kind == yaml.ScalarNode:
			return errors.New("an inventory plugin is never run; " + exportHint)
		case e.key.Value == "_meta":
			meta = e.value
		default:
			if _, err := d.group(e, 0); err != nil {
				return err
			}
		}
	}
	return d.hostVars(meta)
}

func (d *document) group(e entry, depth int) (*group, error) {
	name := e.key.Value
	if err := checkName("group", name); err != nil {
		return nil, errorAt(e.key, "%w", err)
	}
	gr := d.graph.group(name)
	if e.value != nil && e.value.Kind == yaml.SequenceNode {
		return gr, d.addHostEntries(gr, e.value, depth)
	}
	sections, err := d.entries(e.value, "group "+name+" (its hosts, vars and children)", depth)
	for i := 0; i < len(sections) && err == nil; i++ {
		switch s := sections[i]; s.key.Value {
		case "hosts":
			err = d.addHostEntries(gr, s.value, depth)
		case "vars":
			err = d.addGroupVars(gr, s.value)
		case "children":
			err = d.addChildren(gr, s.value, depth)
		default:
			// Ansible skips it with a warning, and with it whatever hosts it holds.
			err = errorAt(s.key, "group %s has the key %q, where only hosts, vars and children may be; check the indentation", name, s.key.Value)
		}
	}
	return gr, err
}

// names reads hosts or children: a mapping, a list, or a single name.
func (d *document) names(n *yaml.Node, what string, depth int) ([]entry, error) {
	if n.Kind == yaml.ScalarNode && !isNull(n) {
		return []entry{{key: n}}, nil
	}
	if n.Kind != yaml.SequenceNode {
		return d.entries(n, what, depth)
	}
	list := make([]entry, len(n.Content))
	for i, item := range n.Content {
		// JSON wraps a name that is not to be taken for a template.
		if item = follow(item); len(item.Content) == 2 && item.Content[0].Value == "__ansible_unsafe" {
			item = item.Content[1]
		}
		if list[i].key = item; item.Kind != yaml.ScalarNode {
			return nil, errorAt(item, "%s must be a mapping, with \"name:\" on each line and no dashes", what)
		}
		if err := d.spend(item, depth); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (d *document) addHostEntries(gr *group, n *yaml.Node, depth int) error {
	hosts, err := d.names(n, "the hosts of group "+gr.name, depth)
	if err != nil {
		return err
	}
	for _, e := range hosts {
		vars, err := d.variables(e.value, "the variables of host "+e.key.Value, 0)
		if err != nil {
			return err
		}
		if err := d.addHosts(e.key.Value, gr, vars); err != nil {
			return errorAt(e.key, "%w", err)
		}
	}
	return nil
}

func (d *document) addGroupVars(gr *group, n *yaml.Node) error {
	vars, err := d.variables(n, "the vars of group "+gr.name, 0)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if err := gr.set(name, vars[name]); err != nil {
			return errorAt(n, "%w", err)
		}
	}
	return nil
}

func (d *document) addChildren(gr *group, n *yaml.Node, depth int) error {
	children, err := d.names(n, "the children of group "+gr.name, depth)
	if err != nil {
		return err
	}
	for _, e := range children {
		child, err := d.group(e, depth+1)
		if err != nil {
			return err
		}
		gr.addChild(child)
	}
	return nil
}

// hostVars reads the "_meta" of ansible-inventory's output.
func (d *document) hostVars(meta *yaml.Node) error {
	sections, err := d.entries(meta, "_meta", 0)
	i := slices.IndexFunc(sections, func(e entry) bool { return e.key.Value == "hostvars" })
	if i < 0 {
		return err
	}
	hosts, err := d.entries(sections[i].value, "_meta.hostvars", 0)
	if err != nil {
		return err
	}
	for _, e := range hosts {
		vars, err := d.variables(e.value, "the variables of host "+e.key.Value, 0)
		if err != nil {
			return fmt.Errorf("host %s: %w", e.key.Value, err)
		}
		if h := d.hosts[e.key.Value]; h != nil {
			maps.Copy(h.vars, vars)
		}
	}
	return nil
}
