package files

import (
	"os"
	"slices"
	"strconv"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// backups returns the backups that can be read, by their numbers.
func (s *state) backups() map[int]backup {
	all := map[int]backup{}
	entries, _ := os.ReadDir(s.path(statedir.ReplacedDir)) // Nothing may have been replaced yet.
	for _, e := range entries {
		n, _ := strconv.Atoi(e.Name())
		if b, err := s.readBackup(n); err == nil {
			all[n] = b
		}
	}
	return all
}

// oldKeys finds the CA keys among the replaced files.
func (s *state) oldKeys(w *layout.Want) map[string]plan.OldKey {
	keys := map[string]plan.OldKey{}
	for n, b := range s.backups() {
		for _, old := range b.Files {
			if it := w.Item(old.Item); it != nil && it.Kind == layout.CAKey {
				// A file that cannot be read has no parts, and so stays.
				path := s.backupPath(n, old.Name)
				data, _, _ := disk.Read(path, pki.MaxFileSize)
				parts, _ := secret.Parts(secret.PrivateKeys, data, nil)
				keys[path] = plan.OldKey{Item: old.Item, Parts: parts}
			}
		}
	}
	return keys
}

// remove adds the plan's removals to the transaction. Nothing of them is kept, and undo forgets them.
func (s *state) remove(tx *disk.Tx, p *plan.Plan) {
	gone := map[string]bool{}
	for _, c := range p.Changes() {
		if c.Action == change.Remove {
			gone[c.Path] = true
			tx.Add(disk.File{Path: c.Path, Remove: true})
		}
	}
	if len(gone) == 0 {
		return
	}
	for n, b := range s.backups() {
		before := len(b.Files)
		if b.Files = slices.DeleteFunc(b.Files, func(old oldFile) bool { return gone[s.backupPath(n, old.Name)] }); len(b.Files) < before {
			s.putIndex(tx, n, b)
		}
	}
}
