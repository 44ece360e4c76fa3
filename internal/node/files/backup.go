package files

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/certwright/certwright/internal/core/change"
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

// backupPath returns the place of a file in the backup with this number.
func (s *state) backupPath(n int, name string) string {
	return s.path(statedir.ReplacedDir, strconv.Itoa(n), name)
}

// keep adds a backup of what the steps overwrite to the transaction.
func (s *state) keep(tx *disk.Tx, steps []*plan.Step, f *found) {
	// The state file may have been lost, and an older backup must not be overwritten.
	n := s.Backup + 1
	for disk.Exists(s.backupPath(n, indexFile)) {
		n++
	}
	b := backup{Time: f.Clock}
	for _, step := range steps {
		it := step.Item
		for _, path := range []string{it.KeyPath, it.Path} {
			old := f.Files[path]
			if !step.Write || old == nil {
				continue
			}
			file := oldFile{Item: it.ID, Path: path, Name: fmt.Sprintf("%d-%s", len(b.Files), filepath.Base(path)), Mode: old.Mode, Owner: old.Owner}
			file.Revoked = step.Issue != nil && step.Issue.Reason == change.Revoked
			b.Files = append(b.Files, file)
			b.Forever = b.Forever || step.Sealed() && plan.Format(f.Want.Layout, it).Irreplaceable()
			tx.Add(disk.File{Path: s.backupPath(n, file.Name), Data: f.Data[path], Mode: 0o600})
		}
	}
	// An install that replaces nothing is recorded too, or undoing it would undo the one before.
	if len(b.Files) == 0 && s.Backup == s.Undone {
		return
	}
	s.Backup = n
	s.putIndex(tx, n, b)
}

func (s *state) putIndex(tx *disk.Tx, n int, b backup) {
	index, _ := json.Marshal(b) // It has only text, numbers and times.
	tx.Add(disk.File{Path: s.backupPath(n, indexFile), Data: index, Mode: 0o600})
}

func (s *state) readBackup(n int) (b backup, err error) {
	data, _, err := disk.Read(s.backupPath(n, indexFile), pki.MaxFileSize)
	if err == nil {
		err = json.Unmarshal(data, &b)
	}
	return b, err
}

// prune removes the backup that has just become too old. A failure only leaves it for good.
func (s *state) prune() {
	n := s.Backup - keptBackups
	if b, err := s.readBackup(n); err == nil && !b.Forever && (s.FirstPending == 0 || n < s.FirstPending) {
		_ = os.RemoveAll(s.backupPath(n, "."))
	}
}
