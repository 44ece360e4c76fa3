package install

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Ownership is the options of a module that writes a user's files.
type Ownership struct {
	Owner string `json:"owner" doc:"The user, by name or number, who owns the files that this task writes, and a folder that is made for them. Only root can give files away. Unset, a file keeps its owner."`
	Group string `json:"group" doc:"Their group, by name or number. Unset, the primary group of I(owner) if that is given. Otherwise a file keeps its group."`
	Mode  any    `json:"mode" doc:"The mode of the files that hold a key, in quotes, such as C('0640'). Unset, C('0600'). New certificates get C('0644'). A folder lets in whoever may read the keys."`
}

// Rights are an Ownership, checked and resolved on this machine. The zero value states nothing.
type Rights struct {
	owner *disk.Owner
	// groupOnly is set if the user in owner was not asked for.
	groupOnly bool
	mode      fs.FileMode
	// seen, if set, has the files' modes and owners, which then need no second look.
	seen *Found
}

// Rights checks the options.
func (o Ownership) Rights() (r Rights, err error) {
	if r.mode, err = ParseMode(o.Mode); err != nil || o.Owner+o.Group == "" {
		return r, err
	}
	owner, err := LookupOwner(cmp.Or(o.Owner, strconv.Itoa(os.Geteuid())) + ":" + o.Group)
	if err != nil {
		return r, fmt.Errorf("the owner %q or the group %q does not exist; create it first, or give a number", o.Owner, o.Group)
	}
	if uid := os.Geteuid(); uid != 0 && owner.UID != uid {
		return r, fmt.Errorf("only root can give files to %q; use become, or leave the owner unset", o.Owner)
	}
	r.owner, r.groupOnly = &owner, o.Owner == ""
	return r, nil
}

// ParseMode reads text as octal. A number is what YAML made of an unquoted 0640.
func ParseMode(v any) (fs.FileMode, error) {
	text, base := fmt.Sprint(v), 8
	if v == nil || text == "" {
		return 0, nil
	}
	if _, number := v.(json.Number); number {
		base = 10
	}
	n, err := strconv.ParseUint(text, base, 32)
	if err != nil || n&^0o664 != 0 || n&0o400 == 0 || n&0o060 == 0o020 {
		return 0, fmt.Errorf("the mode %.40s is none for a key; write it in octal and in quotes, such as '0640'", text)
	}
	return fs.FileMode(n), nil
}

// Private is the access of a file that holds a key.
func (r Rights) Private(path string) layout.Access {
	a, _ := r.access(path, cmp.Or(r.mode, 0o600))
	return a
}

// Public is that of a certificate. Any mode stays that lets no one else write.
func (r Rights) Public(path string) layout.Access {
	a, has := r.access(path, 0o644)
	if has != 0 && has&0o022 == 0 {
		a.Mode = has
	}
	return a
}

// Folder is that of the folder of such files. One that exists loses no permission.
func (r Rights) Folder(path string) layout.Access {
	readers := r.mode & 0o044
	a, has := r.access(path, 0o700|readers|readers>>2)
	a.Mode |= has
	return a
}

// Stated reports whether any of the options was given.
func (r Rights) Stated() bool { return r.owner != nil || r.mode != 0 }

// For returns the rights for files that have just been read.
func (r Rights) For(files *Found) Rights {
	r.seen = files
	return r
}

// present returns a file's mode and owner, or nil if it is absent.
func (r Rights) present(path string) *plan.File {
	if r.seen != nil {
		return r.seen.Files[path]
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	return &plan.File{Mode: info.Mode().Perm(), Owner: disk.OwnerOf(info)}
}

// access also returns the mode that the file has, or zero.
func (r Rights) access(path string, mode fs.FileMode) (a layout.Access, has fs.FileMode) {
	owner := disk.Owner{UID: os.Geteuid(), GID: -1}
	if file := r.present(path); file != nil {
		if has = file.Mode; owner.UID == 0 {
			owner = file.Owner
		}
	}
	if r.groupOnly {
		owner.GID = r.owner.GID
	} else if r.owner != nil {
		owner = *r.owner
	}
	return layout.Access{Mode: mode, Owner: fmt.Sprintf("%d:%d", owner.UID, owner.GID), Stated: true}, has
}

// Lock makes calls for one file take turns. It makes the file's folder if that is absent: private, unless any of the options was given.
func (r Rights) Lock(path string) (*disk.Lock, error) {
	if dir := filepath.Dir(path); r.Stated() {
		if err := disk.Mkdir(dir, r.Folder(dir).Mode, r.owner); err != nil {
			return nil, err
		}
	}
	return disk.ExclusiveFile(path)
}
