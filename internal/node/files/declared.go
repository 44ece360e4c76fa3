package files

import (
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/sys/disk"
)

// noteDeclared records the files of the declared entries, and forgets those that are gone and
// the reloads of entries that are. It reports whether that changed the state.
func (s *state) noteDeclared(w *layout.Want) bool {
	before := s.Declared
	s.Declared = map[string]string{}
	for path, entry := range before {
		if disk.Exists(path) {
			s.Declared[path] = entry
		}
	}
	for i := range w.Items {
		for _, path := range w.Items[i].Paths() {
			if delete(s.Declared, path); w.Items[i].Declared != "" {
				s.Declared[path] = w.Items[i].Declared
			}
		}
	}
	gone := slices.DeleteFunc(s.pending(), func(service string) bool { return !layout.IsReload(service) || w.Service(service).Command != "" })
	s.forget(gone...)
	return len(gone) > 0 || !maps.Equal(before, s.Declared)
}

// leftOver returns, by entry, the files that were declared once and are still there.
func (s *state) leftOver(w *layout.Want) map[string][]string {
	left := map[string][]string{}
	for _, path := range slices.Sorted(maps.Keys(s.Declared)) {
		if disk.Exists(path) && !slices.ContainsFunc(w.Items, func(it layout.Item) bool { return slices.Contains(it.Paths(), path) }) {
			left[s.Declared[path]] = append(left[s.Declared[path]], path)
		}
	}
	return left
}

// checkLinks refuses an entry whose path leads to another's file.
func checkLinks(w *layout.Want) error {
	real := map[string]string{}
	resolve := func(path string) string {
		if real[path] == "" {
			real[path] = disk.Real(path)
		}
		return real[path]
	}
	return w.CheckDeclared(func(a, b string) bool { return resolve(a) == resolve(b) })
}
