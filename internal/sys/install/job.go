package install

import (
	"cmp"
	"os"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Pending stands for content that check mode does not make, or that has yet to arrive.
const Pending = "to be made"

// Copy is the item for a file with this content.
func Copy(path string, data []byte, a layout.Access) layout.Item {
	return layout.Item{Kind: layout.Copy, Path: path, Content: string(data), Access: a}
}

// Folder is the item for a folder. It is made when a file is written.
func Folder(path string, a layout.Access) layout.Item {
	return layout.Item{Kind: layout.Directory, Path: path, Access: a}
}

// Want is items that belong to no layout. Their paths are absolute, and their access comes from Rights.
func Want(items ...layout.Item) *layout.Want {
	w := &layout.Want{Layout: &layout.Layout{}, Items: items}
	for i, it := range items {
		if items[i].ID = cmp.Or(it.ID, it.Path); it.Kind == layout.Directory {
			w.Folders = append(w.Folders, layout.Folder{Path: it.Path, Access: it.Access})
		}
	}
	return w
}

// A Job is a plan for files at paths that a user chose. Check mode stops once it has one.
type Job struct {
	*Found
	Plan    *plan.Plan
	Changes []change.Change
	// Notices name the copies that are kept of files that were something else.
	Notices []string

	view   *plan.View
	copies []disk.File
}

// Prepare makes the plan, and asks output whether each file may be written. Of in, it
// takes Force, Diff and the View, which may be nil if no item needs a CA.
func (f *Found) Prepare(in plan.Input, output replace.Output) (*Job, error) {
	in.Want, in.Have, in.Now, in.View = f.Want, f.Have, f.Clock, cmp.Or(in.View, &plan.View{})
	j := &Job{Found: f, Plan: plan.Make(in), view: in.View}
	if err := j.Plan.Obstacle(); err != nil {
		return nil, err
	}
	for _, step := range j.Plan.Steps {
		for _, c := range step.Changes {
			j.Changes = append(j.Changes, c)
			if !c.Writes() || step.Item.Presence == layout.Seed && f.Files[c.Path] != nil && f.Files[c.Path].Link != "" {
				continue
			}
			if output.Private && slices.Contains(f.absent, c.Path) {
				continue
			}
			kept, notice, err := output.Prepare(c.Path, f.Clock)
			if err != nil {
				return nil, err
			}
			if kept != nil {
				j.copies, j.Notices = append(j.copies, *kept), append(j.Notices, notice)
			}
		}
	}
	return j, nil
}

// Writing returns the change that gives a file new content, or nil. A caller who knows
// why the content differs may amend it.
func (j *Job) Writing(path string) *change.Change {
	if i := slices.IndexFunc(j.Changes, func(c change.Change) bool { return c.Path == path && c.Writes() }); i >= 0 {
		return &j.Changes[i]
	}
	return nil
}

// Writes returns the files to write, in order. The source may be nil if no item needs a CA.
func (j *Job) Writes(source Source) ([]disk.File, error) {
	files, err := j.Render(j.Plan, j.view, source)
	return slices.Concat(j.copies, files), err
}

// Save writes the files of a job without a source, each by itself, and corrects modes and owners.
func (j *Job) Save() error {
	files, err := j.Writes(nil)
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := disk.WriteFile(f); err != nil {
			return err
		}
	}
	return SetAccess(j.Plan)
}

// Remove deletes those of some files that exist, because they hold what was revoked.
func Remove(check bool, paths ...string) (changes []change.Change, err error) {
	for _, path := range paths {
		if !disk.Exists(path) {
			continue
		}
		if !check {
			if err := os.Remove(path); err != nil {
				return changes, err
			}
		}
		changes = append(changes, change.Change{Path: path, Action: change.Remove, Reason: change.Revoked})
	}
	return changes, nil
}
