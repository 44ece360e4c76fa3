package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Dir is the directory's files as they will be after Commit, by relative path. It does not know what they hold.
type Dir struct {
	Path string
	Now  time.Time
	// Changes and Warnings are for the module's result.
	Changes  []change.Change
	Warnings []string
	// Files takes the caller's own files, which Commit writes last.
	Files *disk.Tx

	// pending holds the files that are to be written or removed. If detached is set, there are no others.
	pending  map[string]disk.File
	detached bool
}

// Abs returns the absolute path of a file in the directory.
func (d *Dir) Abs(rel string) string { return filepath.Join(d.Path, rel) }

// Has reports whether the file exists, or will after Commit.
func (d *Dir) Has(rel string) bool {
	if f, ok := d.pending[rel]; ok {
		return !f.Remove
	}
	return !d.detached && disk.Exists(d.Abs(rel))
}

// Read returns a CA's or a secret's file as it will be after Commit.
func (d *Dir) Read(rel string) ([]byte, error) { return d.read(rel, pki.MaxFileSize) }

func (d *Dir) read(rel string, limit int64) ([]byte, error) {
	switch f, ok := d.pending[rel]; {
	case f.Remove || (!ok && d.detached):
		return nil, &fs.PathError{Op: "open", Path: d.Abs(rel), Err: fs.ErrNotExist}
	case ok:
		return f.Data, nil
	}
	data, _, err := disk.Read(d.Abs(rel), limit)
	return data, err
}

// ReadJSON reads one of the directory's own files. An absent one leaves v as it is.
func (d *Dir) ReadJSON(rel string, v any) error {
	data, err := d.read(rel, cadir.MaxIndexSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("%s is damaged (%w); restore it from a backup", d.Abs(rel), err)
	}
	return nil
}

// Put sets a file that hosts depend on, and so starts a new generation. What it held moves to RetiredDir.
func (d *Dir) Put(rel string, data []byte, mode fs.FileMode, c change.Change) error {
	c.Path, c.Action = d.Abs(rel), change.Create
	if d.Has(rel) {
		if c.Action = change.Replace; c.Reason == change.Missing {
			c.Reason = change.Content
		}
		if err := d.retire(rel, rel); err != nil {
			return err
		}
	}
	d.set(rel, data, mode, c)
	return nil
}

// Update sets a file whose old content is of no further use.
func (d *Dir) Update(rel string, data []byte, mode fs.FileMode, c change.Change) {
	if c.Path, c.Action = d.Abs(rel), change.Create; disk.Exists(c.Path) {
		c.Action = change.Replace
	}
	d.set(rel, data, mode, c)
}

func (d *Dir) set(rel string, data []byte, mode fs.FileMode, c change.Change) {
	d.pending[rel] = disk.File{Path: c.Path, Data: data, Mode: mode}
	if !slices.ContainsFunc(d.Changes, func(old change.Change) bool { return old.Path == c.Path }) {
		d.Changes = append(d.Changes, c)
	}
}

// retire moves the file at from to RetiredDir, under the name as.
func (d *Dir) retire(from, as string) error {
	data, err := d.Read(from)
	if err != nil {
		return err
	}
	for n := 1; ; n++ {
		rel := filepath.Join(cadir.RetiredDir, fmt.Sprintf("%s-%d", d.Now.UTC().Format("20060102T150405Z"), n), as)
		if !d.Has(rel) {
			d.pending[rel] = disk.File{Path: d.Abs(rel), Data: data, Mode: 0o600}
			d.pending[from] = disk.File{Path: d.Abs(from), Remove: true}
			return nil
		}
	}
}

// Retire moves a file that is no longer wanted, if it is there, to RetiredDir under the name as.
func (d *Dir) Retire(from, as string) error {
	if !d.Has(from) {
		return nil
	}
	d.Changes = append(d.Changes, change.Change{Path: d.Abs(from), Action: change.Remove, Reason: change.Forced})
	return d.retire(from, as)
}

// Discard removes a file whose content is kept elsewhere, or is worth nothing.
func (d *Dir) Discard(rel string) {
	if d.Has(rel) {
		d.pending[rel] = disk.File{Path: d.Abs(rel), Remove: true}
	}
}

// retiredPaths returns the places where earlier contents of a file may be.
func (d *Dir) retiredPaths(rel string) []string {
	var paths []string
	dirs, _ := os.ReadDir(d.Abs(cadir.RetiredDir)) // Without it, hosts' old files count as unknown, which is safe.
	for _, dir := range dirs {
		paths = append(paths, filepath.Join(cadir.RetiredDir, dir.Name(), rel))
	}
	for path := range d.pending {
		if ok, _ := filepath.Match(filepath.Join(cadir.RetiredDir, "*", rel), path); ok {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// retired returns every earlier content of a file that can still be read.
func (d *Dir) retired(rel string) [][]byte {
	var all [][]byte
	for _, path := range d.retiredPaths(rel) {
		if data, err := d.Read(path); err == nil {
			all = append(all, data)
		}
	}
	return all
}

// Warn adds a warning, once.
func (d *Dir) Warn(format string, args ...any) {
	d.Warnings = plan.Union(d.Warnings, fmt.Sprintf(format, args...))
}
