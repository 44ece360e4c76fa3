// Package disk reads files within limits and changes them so that a crash at any
// point leaves either all of the old ones or, after Recover, all of the new ones.
// It knows nothing of what the files mean.
package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/certwright/certwright/internal/core/account"
)

// Fault, when a test sets it, is asked before every step that changes the disk.
// An error from it takes the place of that step. It is called concurrently.
var Fault func(op, path string) error

func step(op, path string, do func() error) error {
	if Fault != nil {
		if err := Fault(op, path); err != nil {
			return &fs.PathError{Op: op, Path: path, Err: err}
		}
	}
	return do()
}

// Errors from Read that callers tell apart.
var (
	ErrTooLarge   = errors.New("the file is too large")
	ErrNotRegular = errors.New("it is not a regular file")
)

// Read returns the content of a regular file of at most limit bytes. It never waits
// on a pipe or a device. The info is returned whenever the file could be opened.
func Read(path string, limit int64) ([]byte, fs.FileInfo, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, nil, err
	case !info.Mode().IsRegular():
		return nil, info, fmt.Errorf("%s: %w", path, ErrNotRegular)
	case info.Size() > limit:
		return nil, info, fmt.Errorf("%s: %w (%d bytes; the limit is %d)", path, ErrTooLarge, info.Size(), limit)
	}
	data := make([]byte, info.Size())
	n, err := io.ReadFull(f, data)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.EOF) {
		return nil, info, err
	}
	return data[:n], info, nil
}

// Exists reports whether anything, even a dangling link, has this path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// An Owner is a numeric user and group. -1 leaves either as it is.
type Owner = account.Owner

// OwnerOf returns the owner of a file.
func OwnerOf(info fs.FileInfo) Owner {
	st, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return Owner{UID: -1, GID: -1}
	}
	return Owner{UID: int(st.Uid), GID: int(st.Gid)}
}

// Mkdir makes a folder, if it is absent, with exactly this mode whatever the umask.
// Missing parents get 0755. A folder that exists is left as it is.
func Mkdir(path string, mode fs.FileMode, owner *Owner) error {
	made, err := mkdirs(path, mode, owner)
	if err != nil {
		return err
	}
	return syncAll(parents(made))
}

// mkdirs returns the folders that it made, outermost first.
func mkdirs(path string, mode fs.FileMode, owner *Owner) ([]string, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, nil
	}
	path = resolve(path)
	var made []string
	if parent := filepath.Dir(path); parent != path {
		var err error
		if made, err = mkdirs(parent, 0o755, nil); err != nil {
			return made, err
		}
	}
	err := step("mkdir", path, func() error { return os.Mkdir(path, mode) })
	if info, statErr := os.Stat(path); errors.Is(err, fs.ErrExist) && statErr == nil && info.IsDir() {
		return made, nil
	}
	if err != nil {
		return made, err
	}
	if err := SetAccess(path, mode, owner); err != nil {
		// Left behind, it would count as existing and never get its owner.
		_ = os.Remove(path)
		return made, err
	}
	return append(made, path), nil
}

// SetAccess sets a file's mode and, unless it is nil, its owner.
func SetAccess(path string, mode fs.FileMode, owner *Owner) error {
	return step("chmod", path, func() error {
		if owner != nil {
			if err := os.Chown(path, owner.UID, owner.GID); err != nil {
				return err
			}
		}
		return os.Chmod(path, mode)
	})
}

// resolve follows a link in the last element of path, even a dangling one, so that
// a rename replaces the link's target and not the link.
func resolve(path string) string {
	for range 40 {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			dir, err := filepath.EvalSymlinks(filepath.Dir(path))
			if err != nil {
				break
			}
			target = filepath.Join(dir, target)
		}
		path = target
	}
	return path
}

// Real returns the absolute path without links at which a write to path would arrive.
// Neither the file nor its folders need exist.
func Real(path string) string {
	if abs, err := filepath.Abs(path); err == nil && !filepath.IsAbs(path) {
		path = abs
	}
	rest := ""
	for range 255 {
		if found, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Join(found, rest)
		}
		path = resolve(path)
		path, rest = filepath.Dir(path), filepath.Join(filepath.Base(path), rest)
	}
	return filepath.Join(path, rest)
}

// A Resolver is Real for many paths, at a time when no link changes. It looks at each folder once.
type Resolver map[string]string

// Real is the function Real.
func (r Resolver) Real(path string) string {
	if r[path] != "" {
		return r[path]
	}
	if dir := filepath.Dir(path); dir != path && path == filepath.Clean(path) && resolve(path) == path {
		r[path] = filepath.Join(r.Real(dir), filepath.Base(path))
	} else {
		r[path] = Real(path)
	}
	return r[path]
}

// AppendLines adds whole lines to the first keep bytes of a private file, and syncs it.
// If those end within a line, it is ended first so that it spoils no other.
func AppendLines(path string, keep int64, lines []byte) error {
	defer writing()()
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() > keep {
		if err := step("truncate", path, func() error { return f.Truncate(keep) }); err != nil {
			return err
		}
	}
	if keep > 0 {
		last := make([]byte, 1)
		if _, err := f.ReadAt(last, keep-1); err != nil {
			return err
		}
		if last[0] != '\n' {
			lines = append([]byte{'\n'}, lines...)
		}
	}
	if err := step("write", path, func() error { _, err := f.Write(lines); return err }); err != nil {
		return err
	}
	if err := step("sync", path, f.Sync); err != nil {
		return err
	}
	if keep == 0 {
		return syncAll([]string{filepath.Dir(path)})
	}
	return nil
}

// Keep returns the owner to give a file's replacement: the present one if this is root,
// who would otherwise take the file from its user, and else nil.
func Keep(path string) *Owner {
	info, err := os.Stat(path)
	if err != nil || os.Geteuid() != 0 {
		return nil
	}
	owner := OwnerOf(info)
	return &owner
}

// ExpandHome replaces a leading ~ or ~user in a path, as a shell does. With an error, it returns the path as it is.
func ExpandHome(path string) (string, error) {
	if !strings.HasPrefix(path, "~") {
		return path, nil
	}
	name, _, _ := strings.Cut(path[1:], "/")
	rest := path[1+len(name):]
	if home := os.Getenv("HOME"); name == "" && home != "" {
		return home + rest, nil
	}
	u, err := user.Current()
	if name != "" {
		u, err = user.Lookup(name)
	}
	if err != nil {
		return path, fmt.Errorf("starts with a home folder that cannot be found (%w); give the full path", err)
	}
	return u.HomeDir + rest, nil
}
