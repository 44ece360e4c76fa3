package inventory

import "os"

// Apart reads each file of the sources as an inventory of its own, and returns them by path. It leaves
// out what only Ansible can read, a pipe that has been read already, and files that the passwords do not open.
func Apart(paths, vaultPasswords []string, keep func(variable string) bool) map[string]*Inventory {
	var files []string
	visit := func(path string) error {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			files = append(files, path)
		}
		return nil
	}
	for _, path := range paths {
		if isFolder(path) {
			_ = walkFiles(path, 0, func(name string, _ bool) bool { return !PassedOver(name) }, visit) // Load reports it.
		} else {
			_ = visit(path)
		}
	}
	if len(files) < 2 {
		return nil
	}
	all := map[string]*Inventory{}
	for _, file := range files {
		if inv, _, err := Load(Sources{Paths: []string{file}, VaultPasswords: vaultPasswords, Keep: keep, lenient: true}); err == nil {
			all[file] = inv
		}
	}
	return all
}

// PassedOver reports whether Ansible would take an entry of a folder for no inventory.
func PassedOver(name string) bool {
	return name[0] == '.' || name[len(name)-1] == '~' || notInventory().MatchString(name)
}
