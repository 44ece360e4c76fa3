package fleet

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/inventory"
	"github.com/certwright/certwright/roles"
)

// misspelt warns of variables that are nearly ours: pki_ca_passphase would leave a CA key
// unencrypted without a word. Other names with the prefix may be the user's own.
func misspelt(inv *inventory.Inventory) (warnings []string) {
	set := map[string]bool{}
	for _, h := range inv.Hosts {
		for name := range h.Vars {
			set[name] = true
		}
	}
	known := roles.Variables()
	for i, name := range known {
		known[i] = strings.TrimPrefix(name, VariablePrefix)
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		word, ours := strings.CutPrefix(name, VariablePrefix)
		if !ours || slices.Contains(known, word) {
			continue
		}
		const mostLetters = 2
		if near := ansible.Nearest(word, known); near != "" && max(len(near)-len(word), len(word)-len(near)) <= mostLetters {
			warnings = append(warnings, fmt.Sprintf("%s is not a variable of certwright and has no effect; did you mean %s%s?", name, VariablePrefix, near))
		}
	}
	return warnings
}
