package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/internal/sys/disk"
)

const maxFileSize = 1 << 20

// A journal exists on disk from the moment files are replaced until the server has
// restarted, so that the next run knows to restart it, and what to go back to.
type journal struct {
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

func (j *journal) path() string { return filepath.Join(j.dir, "restart-pending.json") }

func openJournal(dir string, readOnly bool) (j *journal, err error) {
	j = &journal{dir: dir}
	if readOnly {
		j.lock, err = disk.Shared(dir)
	} else if j.lock, err = disk.Exclusive(dir); err == nil {
		err = disk.Recover(dir)
	}
	if err == nil {
		err = j.read()
	}
	if err != nil && j.lock != nil {
		j.lock.Release()
	}
	return j, err
}

func (j *journal) read() error {
	data, _, err := disk.Read(j.path(), maxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, j)
	}
	if err != nil {
		return fmt.Errorf("cannot read %s (%w); restart the API server yourself, then remove that file", j.path(), err)
	}
	return nil
}

// write switches the copies, the journal and the edits together. Copies go to the
// journal's folder: beside a manifest, the kubelet would run them.
func (j *journal) write(edits []admission.Edit, now time.Time) error {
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
	tx.Add(disk.File{Path: j.path(), Data: record, Mode: 0o600})
	for _, f := range files {
		tx.Add(f)
	}
	if err := j.lock.Keep(); err != nil {
		return err
	}
	return tx.Commit()
}

// restore goes backwards, so that no file is removed while another names it.
func (j *journal) restore() error {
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

func (j *journal) finish() error { return os.Remove(j.path()) }
