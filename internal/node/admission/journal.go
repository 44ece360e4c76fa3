package admission

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Journal exists on disk from the moment files are replaced until the server has
// restarted, so that the next run knows to restart it, and what to go back to.
type Journal struct {
	Files []saved `json:"files"`

	dir  string
	lock *disk.Lock
}

type saved struct {
	Path string `json:"path"`
	// Copy is empty if there was no such file.
	Copy  string      `json:"copy,omitempty"`
	Mode  fs.FileMode `json:"mode"`
	Owner *disk.Owner `json:"owner,omitempty"`
}

// Path is the journal's own file.
func (j *Journal) Path() string { return filepath.Join(j.dir, "restart-pending.json") }

// OpenJournal locks the folder, and reads what an earlier run left there.
func OpenJournal(dir string, readOnly bool) (j *Journal, err error) {
	j = &Journal{dir: dir}
	if j.lock, err = disk.Acquire(dir, readOnly); err != nil {
		return j, err
	}
	if err = j.read(); err != nil {
		j.lock.Release()
	}
	return j, err
}

func (j *Journal) read() error {
	data, _, err := disk.Read(j.Path(), maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, j)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s (%w); restart the API server yourself, then remove that file", j.Path(), err)
	}
	return nil
}

// Write switches the copies, the journal and the edits together. Copies go to the
// journal's folder: beside a manifest, the kubelet would run them.
func (j *Journal) Write(edits []Edit, now time.Time) error {
	tx := disk.Begin(j.dir)
	var files []disk.File
	for _, e := range edits {
		old := saved{Path: e.Path, Mode: 0o600}
		data, info, err := disk.Read(e.Path, maxFileSize)
		if err == nil {
			old.Copy = filepath.Join(j.dir, now.UTC().Format("20060102T150405.000Z"), fmt.Sprintf("%d-%s", len(j.Files), filepath.Base(e.Path)))
			old.Mode, old.Owner = info.Mode().Perm(), new(disk.OwnerOf(info))
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !slices.ContainsFunc(j.Files, func(f saved) bool { return f.Path == e.Path }) {
			if j.Files = append(j.Files, old); old.Copy != "" {
				tx.Add(disk.File{Path: old.Copy, Data: data, Mode: 0o600})
			}
		}
		files = append(files, disk.File{Path: e.Path, Data: e.Data, Mode: old.Mode, Owner: old.Owner, Remove: e.Remove})
	}
	record, err := json.Marshal(j)
	if err != nil {
		return err
	}
	tx.Add(disk.File{Path: j.Path(), Data: record, Mode: 0o600})
	for _, f := range files {
		tx.Add(f)
	}
	if err := j.lock.Keep(); err != nil {
		return err
	}
	return tx.Commit()
}

// Restore puts the old files back. It goes backwards, so that no file is removed while another names it.
func (j *Journal) Restore() error {
	tx := disk.Begin(j.dir)
	for _, f := range slices.Backward(j.Files) {
		old := disk.File{Path: f.Path, Mode: f.Mode, Owner: f.Owner, Remove: f.Copy == ""}
		if !old.Remove {
			var err error
			if old.Data, _, err = disk.Read(f.Copy, maxFileSize); err != nil {
				return err
			}
		}
		tx.Add(old)
	}
	return tx.Commit()
}

// Finish records that the server has restarted.
func (j *Journal) Finish() error { return os.Remove(j.Path()) }

// Close releases the folder.
func (j *Journal) Close() { j.lock.Release() }

// Changes describes the edits or, if there are none, those that still wait for their restart.
func (j *Journal) Changes(edits []Edit) (changes []change.Change) {
	for _, e := range edits {
		c := change.Change{Path: e.Path, Action: change.Replace, Reason: change.Content, After: e.Summary}
		if e.Remove {
			c.Action = change.Remove
		} else if !disk.Exists(e.Path) {
			c.Action, c.Reason = change.Create, change.Missing
		}
		changes = append(changes, c)
	}
	if len(changes) == 0 {
		for _, f := range j.Files {
			changes = append(changes, change.Change{Path: f.Path, Action: change.Replace, Reason: change.Content, After: "written by an earlier run; the restart is still to do"})
		}
	}
	return changes
}
