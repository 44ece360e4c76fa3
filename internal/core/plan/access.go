package plan

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/certwright/certwright/internal/core/account"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/problem"
)

// Access is a mode and an owner on one host.
type Access struct {
	Mode  fs.FileMode
	Owner account.Owner
}

// Owner resolves "user:group" as the host does.
func (h *Have) Owner(spec string) (account.Owner, bool) {
	if o, ok := h.Owners[spec]; ok {
		return o, true
	}
	user, group, _ := strings.Cut(spec, ":")
	uid, userErr := strconv.Atoi(user)
	gid, groupErr := strconv.Atoi(group)
	return account.Owner{UID: uid, GID: gid}, userErr == nil && groupErr == nil
}

func modeFits(want layout.Access, f *File) bool {
	return f.Mode == want.Mode || slices.Contains(want.OtherModes, f.Mode)
}

func (h *Have) ownerFits(want layout.Access, f *File) bool {
	return slices.ContainsFunc(append([]string{want.Owner}, want.OtherOwners...), func(spec string) bool {
		o, ok := h.Owner(spec)
		return ok && o.UID == f.Owner.UID && (o.GID == -1 || o.GID == f.Owner.GID)
	})
}

// standIn returns the accepted owner that a lost file's fellows have. A host that runs etcd
// in a container has no such user, and must still get its file back.
func (p *planner) standIn(want layout.Access) (account.Owner, bool) {
	for _, it := range p.Want.Items {
		if f := p.Have.Files[it.Path]; f != nil && it.Access.Owner == want.Owner && p.Have.ownerFits(want, f) {
			return f.Owner, true
		}
	}
	return account.Owner{}, false
}

// access returns what the file should end up with. An accepted mode or owner outlasts
// a rewrite, since a service may depend on it.
func (p *planner) access(s *Step, path string, want layout.Access, written bool) Access {
	f := p.Have.Files[path]
	if f == nil && !written {
		return Access{}
	}
	a := Access{Mode: want.Mode}
	if f != nil && modeFits(want, f) {
		a.Mode = f.Mode
	} else if !written {
		s.Changes = append(s.Changes, change.Change{
			Path: path, Action: change.Chmod, Reason: change.Mode,
			Before: fmt.Sprintf("mode: %04o\n", f.Mode), After: fmt.Sprintf("mode: %04o\n", a.Mode),
		})
	}
	if f != nil && p.Have.ownerFits(want, f) {
		a.Owner = f.Owner
		return a
	}
	var known bool
	if a.Owner, known = p.Have.Owner(want.Owner); !known && f == nil {
		a.Owner, known = p.standIn(want)
	}
	name := strings.TrimSuffix(want.Owner, ":")
	switch {
	case !known && s.Item.Declared != "":
		p.obstacle(s.Item, change.Owner, problem.New(problem.NoOwner, path, "the owner %q of the entry %s does not exist", name, s.Item.Declared).
			Fix("create that user and group first, or set the entry's owner and group (numbers work too)"))
	case !known:
		p.obstacle(s.Item, change.Owner, problem.New(problem.NoOwner, path, "the files' owner %q does not exist", name).
			Fix("create that user and group first, or set pki_owner and pki_group (numbers work too)"))
	case p.Have.UID != 0 && (a.Owner.UID != p.Have.UID || !written && f.Owner.UID != p.Have.UID):
		p.obstacle(s.Item, change.Owner, problem.New(problem.NeedsRoot, path, "only root can change the owner of files").
			Fix("set ansible_become: true, or leave pki_owner unset and give them to the connecting user"))
	}
	if !written {
		s.Changes = append(s.Changes, change.Change{
			Path: path, Action: change.Chown, Reason: change.Owner,
			Before: fmt.Sprintf("owner: %d:%d\n", f.Owner.UID, f.Owner.GID), After: fmt.Sprintf("owner: %d:%d\n", a.Owner.UID, a.Owner.GID),
		})
	}
	return a
}
