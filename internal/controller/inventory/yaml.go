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
	top, err := parseDocument(text)
	if err != nil {
		return err
	}
	groups, err := l.entries(top, "an inventory's groups")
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
			if _, err := l.addGroup(e); err != nil {
				return err
			}
		}
	}
	return l.hostVars(meta)
}

func (l *loader) addGroup(e entry) (*group, error) {
	name := e.key.Value
	if err := checkName("group", name); err != nil {
		return nil, errorAt(e.key, "%w", err)
	}
	gr := l.group(name)
	if e.value != nil && e.value.Kind == yaml.SequenceNode {
		return gr, l.addHostEntries(gr, e.value)
	}
	sections, err := l.entries(e.value, "group "+name+" (its hosts, vars and children)")
	for i := 0; i < len(sections) && err == nil; i++ {
		switch s := sections[i]; s.key.Value {
		case "hosts":
			err = l.addHostEntries(gr, s.value)
		case "vars":
			err = l.addGroupVars(gr, s.value)
		case "children":
			err = l.addChildren(gr, s.value)
		default:
			// Ansible skips it with a warning, and with it whatever hosts it holds.
			err = errorAt(s.key, "group %s has the key %q, where only hosts, vars and children may be; check the indentation", name, s.key.Value)
		}
	}
	return gr, err
}

// names reads hosts or children: a mapping, a list, or a single name.
func (l *loader) names(n *yaml.Node, what string) ([]entry, error) {
	if n.Kind == yaml.ScalarNode && !isNull(n) {
		return []entry{{key: n}}, nil
	}
	if n.Kind != yaml.SequenceNode {
		return l.entries(n, what)
	}
	list := make([]entry, len(n.Content))
	for i, item := range n.Content {
		// JSON wraps a name that is not to be taken for a template.
		if len(item.Content) == 2 && item.Content[0].Value == "__ansible_unsafe" {
			item = item.Content[1]
		}
		if list[i].key = item; item.Kind != yaml.ScalarNode {
			return nil, errorAt(item, "%s must be a mapping, with \"name:\" on each line and no dashes", what)
		}
	}
	return list, nil
}

func (l *loader) addHostEntries(gr *group, n *yaml.Node) error {
	hosts, err := l.names(n, "the hosts of group "+gr.name)
	if err != nil {
		return err
	}
	for _, e := range hosts {
		vars, err := l.variables(e.value, "the variables of host "+e.key.Value)
		if err != nil {
			return err
		}
		if err := l.addHosts(e.key.Value, gr, vars); err != nil {
			return errorAt(e.key, "%w", err)
		}
	}
	return nil
}

func (l *loader) addGroupVars(gr *group, n *yaml.Node) error {
	vars, err := l.variables(n, "the vars of group "+gr.name)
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

func (l *loader) addChildren(gr *group, n *yaml.Node) error {
	children, err := l.names(n, "the children of group "+gr.name)
	if err != nil {
		return err
	}
	for _, e := range children {
		child, err := l.addGroup(e)
		if err != nil {
			return err
		}
		gr.addChild(child)
	}
	return nil
}

// hostVars reads the "_meta" of ansible-inventory's output.
func (l *loader) hostVars(meta *yaml.Node) error {
	sections, err := l.entries(meta, "_meta")
	i := slices.IndexFunc(sections, func(e entry) bool { return e.key.Value == "hostvars" })
	if i < 0 {
		return err
	}
	hosts, err := l.entries(sections[i].value, "_meta.hostvars")
	if err != nil {
		return err
	}
	for _, e := range hosts {
		vars, err := l.variables(e.value, "the variables of host "+e.key.Value)
		if err != nil {
			return fmt.Errorf("host %s: %w", e.key.Value, err)
		}
		if h := l.hosts[e.key.Value]; h != nil {
			maps.Copy(h.vars, vars)
		}
	}
	return nil
}
