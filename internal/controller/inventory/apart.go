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
		_ = walkFiles(path, 0, PassedOver, visit) // Load reports it.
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
