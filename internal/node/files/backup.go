package files

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/statedir"
)

const (
	indexFile = "index.json"
	// keptBackups is how many stay, besides all that hold a CA key or a shared secret.
	keptBackups = 10
)

// A backup is the files that one install replaced, each beside the index under its Name.
type backup struct {
	Files []oldFile `json:"files"`
	Time  time.Time `json:"time,omitzero"`
	// Forever is set if one of them cannot be made again.
	Forever bool `json:"forever,omitempty"`
}

type oldFile struct {
	Item  string      `json:"item"`
	Path  string      `json:"path"`
	Name  string      `json:"name"`
	Mode  fs.FileMode `json:"mode"`
	Owner disk.Owner  `json:"owner"`
	// Revoked is set if that is why it was replaced.
	Revoked bool `json:"revoked,omitempty"`
}

// keep adds a backup of what the plan overwrites to the transaction.
func (s *state) keep(tx *disk.Tx, p *plan.Plan, f *found, restarts bool) {
	var items, revoked []*layout.Item
	for _, step := range p.Steps {
		if step.Write {
			items = append(items, step.Item)
		}
		if step.Issue != nil && step.Issue.Reason == change.Revoked {
			revoked = append(revoked, step.Item)
		}
	}
	last := s.Backup
	s.keepItems(tx, items, f, revoked...)
	if restarts && s.FirstPending == 0 && s.Backup != last {
		s.FirstPending = s.Backup
	}
}

func (s *state) keepItems(tx *disk.Tx, items []*layout.Item, f *found, revoked ...*layout.Item) {
	// The state file may have been lost, and an older backup must not be overwritten.
	n := s.Backup + 1
	for disk.Exists(s.path(statedir.ReplacedDir, strconv.Itoa(n), indexFile)) {
		n++
	}
	dir := strconv.Itoa(n)
	b := backup{Time: f.Clock}
	for _, it := range items {
		for _, path := range []string{it.KeyPath, it.Path} {
			old := f.Files[path]
			if old == nil {
				continue
			}
			file := oldFile{Item: it.ID, Path: path, Name: fmt.Sprintf("%d-%s", len(b.Files), filepath.Base(path)), Mode: old.Mode, Owner: old.Owner}
			file.Revoked = slices.Contains(revoked, it)
			b.Files = append(b.Files, file)
			b.Forever = b.Forever || irreplaceable(f.Want, it)
			tx.Add(disk.File{Path: s.path(statedir.ReplacedDir, dir, file.Name), Data: f.Data[path], Mode: 0o600})
		}
	}
	// An install that replaces nothing is recorded too, or undoing it would undo the one before.
	if len(b.Files) == 0 && s.Backup == s.Undone {
		return
	}
	s.Backup = n
	s.putIndex(tx, dir, b)
}

func (s *state) putIndex(tx *disk.Tx, dir string, b backup) {
	index, _ := json.Marshal(b) // It has only text, numbers and times.
	tx.Add(disk.File{Path: s.path(statedir.ReplacedDir, dir, indexFile), Data: index, Mode: 0o600})
}

func irreplaceable(w *layout.Want, it *layout.Item) bool {
	return slices.Contains([]layout.Kind{layout.CAKey, layout.Shared}, it.Kind) && plan.Format(w.Layout, it).Irreplaceable()
}

func (s *state) readBackup(n int) (b backup, err error) {
	data, _, err := disk.Read(s.path(statedir.ReplacedDir, strconv.Itoa(n), indexFile), pki.MaxFileSize)
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	return b, err
}

// prune removes the backup that has just become too old. A failure only leaves it for good.
func (s *state) prune() {
	n := s.Backup - keptBackups
	if b, err := s.readBackup(n); err == nil && !b.Forever && (s.FirstPending == 0 || n < s.FirstPending) {
		_ = os.RemoveAll(s.path(statedir.ReplacedDir, strconv.Itoa(n)))
	}
}
