package disk

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A transaction is undone while its journal has the first name and completed once it
// has the second. The rename between them is the moment at which it takes effect.
const (
	preparing  = ".journal-preparing"
	committed  = ".journal"
	tempSuffix = ".certwright-new"
)

// A File is one file of a transaction.
type File struct {
	Path string
	Data []byte
	// From, if set, writes the content in place of Data.
	From func(io.Writer) error
	Mode fs.FileMode
	// Owner is nil for the user who runs this.
	Owner *Owner
	// ModTime is zero for now.
	ModTime time.Time
	// Link makes the file a symbolic link to this target.
	Link string
	// NoFollow replaces a link at Path. Otherwise the link stays and its target is replaced.
	NoFollow bool
	Remove   bool

	// absent is set once a transaction has seen that there is no old file.
	absent bool
}

// A Tx is a set of files that switch together.
type Tx struct {
	dir   string
	dirs  []folder
	files []File
}

type folder struct {
	path  string
	mode  fs.FileMode
	owner *Owner
}

// An entry is a File as the journal records it. A path inside the journal's folder is
// relative, so that a copy of the folder recovers itself and not the original.
type entry struct {
	Path   string `json:"path"`
	Remove bool   `json:"remove,omitempty"`
	// Folder is one that the transaction makes. Undoing removes it, because one that was
	// cut off before it had its mode and owner would pass as the user's own from then on.
	Folder bool `json:"folder,omitempty"`
}

// Begin starts a transaction whose journal is in dir, on which the caller holds the
// exclusive lock and has called Recover.
func Begin(dir string) *Tx { return &Tx{dir: dir} }

// Mkdir has the folder made first, if it is absent. Other missing folders get 0700.
func (t *Tx) Mkdir(path string, mode fs.FileMode, owner *Owner) {
	t.dirs = append(t.dirs, folder{path, mode, owner})
}

// Add puts files in the transaction. They switch in the order given.
func (t *Tx) Add(files ...File) { t.files = append(t.files, files...) }

// Empty reports whether there is nothing to write.
func (t *Tx) Empty() bool { return len(t.files) == 0 }

// Own reports whether a file of this name is a lock, a journal or an unfinished write.
func Own(name string) bool {
	return name == LockName || name == preparing || name == committed || strings.Contains(name, tempSuffix)
}

func temp(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+tempSuffix)
}

// Commit writes all files. After an error, the old files are intact or the next
// Recover finishes the work.
func (t *Tx) Commit() error {
	if t.Empty() {
		return nil
	}
	defer writing()()
	defer func() { t.files, t.dirs = nil, nil }()
	entries, err := t.prepare()
	if err == nil {
		err = rename(filepath.Join(t.dir, preparing), filepath.Join(t.dir, committed))
	}
	if err != nil {
		_ = undo(t.dir, entries) // What it cannot clear away, the next Recover does.
		return err
	}
	if err := syncAll([]string{t.dir}); err != nil {
		return err
	}
	return complete(t.dir, entries)
}

func (t *Tx) prepare() ([]entry, error) {
	var entries []entry
	for _, dir := range t.absentFolders() {
		entries = append(entries, entry{Path: t.relative(dir), Folder: true})
	}
	given := make(map[string]string, len(t.files))
	for i := range t.files {
		f := &t.files[i]
		path := f.Path
		info, err := os.Lstat(path)
		if err == nil && info.Mode()&fs.ModeSymlink != 0 && !f.NoFollow && !f.Remove && f.Link == "" {
			f.Path = resolve(path)
			info, err = os.Lstat(f.Path)
		}
		f.absent = errors.Is(err, fs.ErrNotExist)
		if other, twice := given[f.Path]; twice {
			return nil, fmt.Errorf("%s and %s are the same file but need different content; remove the link", other, path)
		}
		given[f.Path] = path
		// Renaming over a folder would fail only after the other files have switched.
		if err == nil && info.IsDir() {
			return nil, fmt.Errorf("%s is a folder, where a file belongs; move it away", f.Path)
		}
		entries = append(entries, entry{Path: t.relative(f.Path), Remove: f.Remove})
	}
	journal, err := json.Marshal(entries)
	if err != nil {
		return nil, err
	}
	dirty := []string{filepath.Join(t.dir, preparing)}
	if err := create(dirty[0], File{Data: journal, Mode: 0o600}); err != nil {
		return entries, err
	}
	var made []string
	for _, d := range t.dirs {
		more, err := mkdirs(d.path, d.mode, d.owner)
		if made = append(made, more...); err != nil {
			return entries, err
		}
	}
	err = each(len(t.files), func(i int) error {
		if t.files[i].Remove {
			return nil
		}
		return create(temp(t.files[i].Path), t.files[i])
	})
	if err != nil {
		return entries, err
	}
	for _, f := range t.files {
		if !f.Remove {
			made = append(made, f.Path)
		}
		if !f.Remove && f.Link == "" {
			dirty = append(dirty, temp(f.Path))
		}
	}
	return entries, syncAll(append(dirty, parents(made)...))
}

func (t *Tx) relative(path string) string {
	if rel, err := filepath.Rel(t.dir, path); err == nil && filepath.IsLocal(rel) {
		return rel
	}
	return path
}

// absentFolders adds the files' folders to t.dirs, and returns all that must be made, outermost first.
func (t *Tx) absentFolders() []string {
	var paths []string
	for _, f := range t.files {
		if !f.Remove {
			paths = append(paths, f.Path)
		}
	}
	var need func(dir string)
	need = func(dir string) {
		if rel, err := filepath.Rel(t.dir, dir); err == nil && rel != "." && filepath.IsLocal(rel) && !Exists(filepath.Dir(dir)) {
			need(filepath.Dir(dir))
		}
		t.Mkdir(dir, 0o700, nil)
	}
	for _, dir := range parents(paths) {
		need(dir)
	}
	var absent []string
	for _, d := range t.dirs {
		for dir := resolve(d.path); !Exists(dir) && dir != filepath.Dir(dir); dir = resolve(filepath.Dir(dir)) {
			absent = append(absent, dir)
		}
	}
	slices.Sort(absent)
	return slices.Compact(absent)
}

// create writes f at path, which is private until it has its owner.
func create(path string, f File) error {
	return step("write", path, func() error {
		err := createNew(path, f)
		if errors.Is(err, fs.ErrExist) && os.Remove(path) == nil {
			err = createNew(path, f)
		}
		return err
	})
}

func createNew(path string, f File) error {
	if f.Link != "" {
		return os.Symlink(f.Link, path)
	}
	// O_NONBLOCK means nothing to a file, and spares the calls in which Go would set and clear it.
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return err
	}
	if f.Owner != nil {
		err = out.Chown(f.Owner.UID, f.Owner.GID)
	}
	if err == nil && !f.absent {
		err = copyLabels(f.Path, out)
	}
	if err == nil {
		err = out.Chmod(f.Mode)
	}
	if err == nil && f.From != nil {
		err = f.From(haltable{out})
	} else if err == nil {
		_, err = haltable{out}.Write(f.Data)
	}
	if err = errors.Join(err, out.Close()); err == nil && !f.ModTime.IsZero() {
		err = os.Chtimes(path, f.ModTime, f.ModTime)
	}
	return err
}

// rename is os.Rename without the look at the target, which a batch would pay for each file.
func rename(from, to string) error {
	return step("rename", to, func() error {
		if err := syscall.Rename(from, to); err != nil {
			return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
		}
		return nil
	})
}

func remove(path string) error {
	err := step("remove", path, func() error { return os.Remove(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (e entry) in(dir string) string {
	if filepath.IsAbs(e.Path) {
		return e.Path
	}
	return filepath.Join(dir, e.Path)
}

func complete(dir string, entries []entry) error {
	var paths []string
	for _, e := range entries {
		path := e.in(dir)
		var err error
		if e.Folder {
			continue
		} else if e.Remove {
			err = remove(path)
		} else if err = rename(temp(path), path); errors.Is(err, fs.ErrNotExist) {
			err = nil // It was renamed before the interruption.
		}
		if err != nil {
			return err
		}
		paths = append(paths, path)
	}
	dirs := slices.DeleteFunc(parents(paths), func(d string) bool { return !Exists(d) })
	if err := syncAll(dirs); err != nil {
		return err
	}
	if err := remove(filepath.Join(dir, committed)); err != nil {
		return err
	}
	// A journal that came back after a power cut would complete the next transaction's half-written files.
	return syncAll([]string{dir})
}

func undo(dir string, entries []entry) error {
	for _, e := range slices.Backward(entries) {
		if e.Folder {
			_ = syscall.Rmdir(e.in(dir)) // One that holds anything by now is in use.
		} else if path := temp(e.in(dir)); Exists(path) {
			if err := remove(path); err != nil {
				return err
			}
		}
	}
	return remove(filepath.Join(dir, preparing))
}

// Interrupted reports whether dir holds a transaction that has taken effect only in part.
func Interrupted(dir string) bool { return Exists(filepath.Join(dir, committed)) }

// NeedsRecovery reports whether Recover has anything to do in dir.
func NeedsRecovery(dir string) bool { return Interrupted(dir) || Exists(filepath.Join(dir, preparing)) }

// Recover completes or undoes a transaction that was interrupted. The caller holds the
// exclusive lock on dir.
func Recover(dir string) error {
	var entries []entry
	if data, err := os.ReadFile(filepath.Join(dir, committed)); err == nil {
		if err := json.Unmarshal(data, &entries); err != nil {
			return fmt.Errorf("the journal %s is damaged (%w); look for files named *%s, then remove it", filepath.Join(dir, committed), err, tempSuffix)
		}
		return complete(dir, entries)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if data, err := os.ReadFile(filepath.Join(dir, preparing)); err == nil {
		_ = json.Unmarshal(data, &entries) // A torn journal was written before any other file.
		return undo(dir, entries)
	}
	return nil
}
