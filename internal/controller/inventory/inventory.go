// Package inventory holds an Ansible inventory with each host's variables resolved,
// and reads one from files without Ansible. It never runs a template or a script.
package inventory

import "fmt"

// An Inventory is a set of hosts and the groups that they are in.
type Inventory struct {
	Hosts map[string]*Host
	// Groups lists each group's hosts in inventory order, those of its children included.
	Groups map[string][]string
}

// Override gives all hosts a variable, whatever they had. The value is never a template.
func (inv *Inventory) Override(name string, value any) {
	for _, h := range inv.Hosts {
		h.Vars[name] = value
		delete(h.Unresolved, name)
	}
}

// A Host is one inventory host.
type Host struct {
	Name string
	// Vars holds values as encoding/json decodes them, with numbers as json.Number.
	Vars map[string]any
	// Unresolved says, for a variable that is set but has no usable value, why not.
	Unresolved map[string]string
	// Unknown marks those of them whose value only Ansible or a password can tell.
	// The others refer to something that this host lacks.
	Unknown map[string]bool `json:"-"`
}

// Lookup returns a variable's value, or nil if it is unset. A variable that could not
// be resolved is an error only here, so that one which nothing needs does no harm.
func (h *Host) Lookup(name string) (any, error) {
	if why, ok := h.Unresolved[name]; ok {
		return nil, fmt.Errorf("host %s: variable %s: %s", h.Name, name, why)
	}
	return h.Vars[name], nil
}

// Wants tell Ansible which variables to resolve: those that match Pattern, and those in Variables.
type Wants struct {
	// Groups are those that it adds to the inventory first.
	Groups    []Implied `json:"groups"`
	Pattern   string    `json:"pattern"`
	Variables []string  `json:"variables"`
}
