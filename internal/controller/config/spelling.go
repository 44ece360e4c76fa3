package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/roles"
)

const variablePrefix = "pki_"

// protective are the variables without which a key is written in the clear, or goes where it
// was not meant to. Correcting a name afterwards takes neither back.
var protective = []string{
	"pki_ca_passphrase", "pki_ca_encrypt_keys", "pki_ca_keys_on_nodes", "pki_ca_csr", "pki_parent_cert", "pki_parent_key",
	"pki_ca_signer", "pki_parent_signer",
	"pki_encrypt_secrets", "pki_agent_token", "pki_retired_hosts",
}

// variablePattern matches, in Go and in Python, the names of certwright's own inventory
// variables, and those of the protective ones with a slip in their prefix.
func variablePattern() string {
	return "^(?:" + variablePrefix + "|(?i:.{3,5}(?:" + strings.ReplaceAll(strings.Join(protective, "|"), variablePrefix, "") + "))$)"
}

// A spelling is the set of all variables that an inventory has.
type spelling map[string]bool

func spellingOf(inv *inventory.Inventory) spelling {
	set := spelling{}
	for _, h := range inv.Hosts {
		for name, value := range h.Vars {
			set[name] = set[name] || !empty(value)
		}
		for name := range h.Unresolved {
			set[name] = true
		}
	}
	return set
}

// unknown returns the names that are none of certwright's.
func (s spelling) unknown() []string {
	known := slices.Concat(roles.Variables(), otherVariables())
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(name string) bool { return slices.Contains(known, name) })
}

// warnings names each variable that has our prefix and no effect. It may be the user's own.
func (s spelling) warnings() (lines []string) {
	parts := roles.Variables()
	for i, name := range parts {
		parts[i] = strings.TrimPrefix(name, variablePrefix)
	}
	for _, name := range s.unknown() {
		word, ours := strings.CutPrefix(name, variablePrefix)
		if !ours {
			continue
		}
		const mostLetters = 2
		line := name + " is not a variable of certwright and has no effect"
		if near := words.Nearest(word, parts); near != "" && max(len(near)-len(word), len(word)-len(near)) <= mostLetters {
			line += "; did you mean " + variablePrefix + near + "?"
		}
		lines = append(lines, line)
	}
	return lines
}

func withinOneEdit(typed, meant string) bool {
	return len(typed) <= len(meant)+1 && edlib.OSADamerauLevenshteinDistance(strings.ToLower(typed), meant) <= 1
}

// misspelledGroups names each group that is one edit from one of ours, and has hosts that are left out.
func (c *Cluster) misspelledGroups() (lines []string) {
	known := groupNames()
	for _, group := range slices.Sorted(maps.Keys(c.inventory.Groups)) {
		near := slices.IndexFunc(known, func(name string) bool { return withinOneEdit(group, name) })
		if near < 0 {
			continue
		}
		outside := slices.DeleteFunc(slices.Clone(c.inventory.Groups[group]), func(name string) bool { return !c.isStranger(name) || name == c.CAHost })
		if len(outside) > 0 {
			lines = append(lines, fmt.Sprintf("%s is not a group that certwright knows, so no file goes to %s; did you mean %s?", group, words.List(outside), known[near]))
		}
	}
	return lines
}

// slip returns an error if a name is one edit from a protective variable that is unset.
func (s spelling) slip() error {
	for _, name := range s.unknown() {
		for _, meant := range protective {
			if !s[meant] && withinOneEdit(name, meant) {
				return fmt.Errorf("%s is not a variable of certwright, and %s, which protects keys, is not set, so nothing is done; "+
					"correct the name or, if the variable is your own, give it a less similar one", name, meant)
			}
		}
	}
	return nil
}
