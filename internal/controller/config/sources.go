package config

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/certwright/certwright/internal/controller/inventory"
)

// identity lists the variables that say which cluster an inventory is.
var identity = []string{"pki_cluster_name", "pki_ca_dir", "pki_ca_host"}

// OneCluster fails if two of an inventory's sources have no member in common and name different clusters or
// CA directories. Ansible lets the later one win, which would give one cluster's files to the other's hosts.
func OneCluster(paths, vaultPasswords []string) error {
	sources := inventory.Apart(paths, vaultPasswords, func(name string) bool { return slices.Contains(identity, name) })
	files, listed := slices.Sorted(maps.Keys(sources)), map[string][]string{}
	value := func(file, variable string) string { return sharedVars(sources[file], listed[file]).String(variable) }
	for i, file := range files {
		own := listedIn(sources[file])
		listed[file] = own.Members
		for _, other := range files[:i] {
			if slices.ContainsFunc(listed[other], own.IsMember) {
				continue
			}
			for _, variable := range identity {
				if a, b := value(other, variable), value(file, variable); a != "" && b != "" && path.Clean(a) != path.Clean(b) {
					return fmt.Errorf("the inventories %s and %s are of different clusters: they have no host in common, and %s is %q in one and %q in the other. "+
						"Run with one at a time, or look at both with certwright audit --clusters or plan --clusters", other, file, variable, a, b)
				}
			}
		}
	}
	return nil
}
