package files

import (
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// noteDeclared records the files of the declared entries, and forgets those that are gone and
// the reloads of entries that are. It reports whether that changed the state. Unless the files
// are being installed, a path may be a mistake that leads to another's file, which is not taken up.
func (s *state) noteDeclared(w *layout.Want, installing bool) bool {
	before := s.Declared
	s.Declared = map[string]string{}
	for path, entry := range before {
		if disk.Exists(path) {
			s.Declared[path] = entry
		}
	}
	for it := range w.All() {
		for _, path := range it.Paths() {
			if delete(s.Declared, path); it.Declared != "" && (installing || before[path] != "" || inPlace(it)) {
				s.Declared[path] = it.Declared
			}
		}
	}
	gone := slices.DeleteFunc(s.pending(), func(service string) bool { return !layout.IsReload(service) || w.Service(service).Command != "" })
	s.forget(gone...)
	return len(gone) > 0 || !maps.Equal(before, s.Declared)
}

// inPlace reports whether an item's file holds a leaf, and its key if that has a file of its own.
func inPlace(it *layout.Item) bool {
	cert, _, _ := disk.Read(it.Path, bundle.MaxSize) // What cannot be read holds neither.
	key, _, _ := disk.Read(it.KeyPath, bundle.MaxSize)
	_, leaves := bundle.CertsIn(cert)
	return len(leaves) > 0 && (it.KeyPath == "" || certifies(leaves[0], key))
}

// leftOver returns, by entry, the files that were declared once and are still there.
func (s *state) leftOver(w *layout.Want) map[string][]string {
	left := map[string][]string{}
	for _, path := range slices.Sorted(maps.Keys(s.Declared)) {
		if !w.Has(path) && disk.Exists(path) {
			left[s.Declared[path]] = append(left[s.Declared[path]], path)
		}
	}
	return left
}

// checkLinks refuses an entry whose path leads to another's file, or into a CA directory.
func checkLinks(w *layout.Want) error {
	links := disk.Resolver{}
	for _, it := range w.Items {
		if it.Declared == "" {
			continue
		}
		for _, path := range it.Paths() {
			if dirs := replace.Directories(links.Real(path)); len(dirs) > 0 {
				return fmt.Errorf("pki_certificates: entry %s: %s is in the CA directory %s; give the entry a folder of its own", it.Declared, path, dirs[0])
			}
		}
	}
	return w.CheckDeclared(func(a, b string) bool { return links.Real(a) == links.Real(b) })
}
