package hostkit

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Found is a file as it is on disk. File is nil if there is none.
type Found struct {
	*plan.File
	Path string
	Data []byte
}

// Content says how Read understands a file.
type Content func(*plan.File, []byte)

// The contents.
var (
	Certs Content = (*plan.File).ReadCerts
	Key   Content = (*plan.File).ReadKey
	Other Content = func(*plan.File, []byte) {}
)

// Read reads a file. One that is absent or damaged is no error, but one that cannot be
// looked at is: it may be fine.
func Read(path string, content Content) (*Found, error) {
	data, info, err := disk.Read(path, pki.MaxFileSize)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return &Found{Path: path}, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w; run as the file's owner, or as root (become)", err)
	case err != nil && !errors.Is(err, disk.ErrTooLarge):
		return nil, fmt.Errorf("%w; move it out of the way", err)
	}
	f := &Found{Path: path, Data: data, File: &plan.File{Mode: info.Mode().Perm(), Owner: disk.OwnerOf(info)}}
	f.Damaged(err)
	content(f.File, data)
	return f, nil
}

// AccessChanges lists what giving the file this mode and owner changes. A nil owner is any.
func (f *Found) AccessChanges(mode fs.FileMode, owner *disk.Owner) []change.Change {
	var changes []change.Change
	if f.Mode != mode {
		changes = append(changes, change.Change{
			Path: f.Path, Action: change.Chmod, Reason: change.Mode,
			Before: fmt.Sprintf("mode: %04o\n", f.Mode), After: fmt.Sprintf("mode: %04o\n", mode),
		})
	}
	if owner != nil && (owner.UID != f.Owner.UID || owner.GID != -1 && owner.GID != f.Owner.GID) {
		changes = append(changes, change.Change{
			Path: f.Path, Action: change.Chown, Reason: change.Owner,
			Before: fmt.Sprintf("owner: %d:%d\n", f.Owner.UID, f.Owner.GID), After: fmt.Sprintf("owner: %d:%d\n", owner.UID, owner.GID),
		})
	}
	return changes
}
