package files

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
)

// Install verifies a tarball and then switches all of its files at once. It makes the
// plan again by itself, so a tarball can bring about nothing but what that plan says.
func Install(d *wire.Install, check bool, now time.Time) (*wire.Installed, error) {
	b, err := bundle.Unpack(d.Tarball)
	if err != nil {
		return nil, fmt.Errorf("the tarball is refused: %w", err)
	}
	w, err := wanted(d.Host, b.View, b.Kept)
	if err != nil {
		return nil, err
	}
	if b.Host != w.Host.ID || b.Root != w.Host.Root {
		return nil, fmt.Errorf("the tarball is refused: it is for %.200q in %.200q, not for %q in %q", b.Host, b.Root, w.Host.ID, w.Host.Root)
	}
	s, err := claimState(&w.Host, check)
	if err != nil {
		return nil, err
	}
	defer s.close()
	f := inspect(w, s, d.Salt, now)
	if f.Digest != b.Digest {
		return nil, wire.ErrStale
	}
	p := plan.Make(plan.Input{Want: w, Have: f.Have, View: b.View, Now: b.Time, Force: b.Force})
	if problems := slices.Concat(p.Conflicts, p.Obstacles); len(problems) > 0 {
		return nil, fmt.Errorf("the tarball is refused: %w", problems[0].Problem)
	}
	r := &renderer{found: f, bundle: b, state: s, salt: d.Salt, now: now}
	files, err := r.all(p)
	if err == nil {
		err = guard(w, files)
	}
	if err != nil {
		return nil, err
	}
	restarts, out := p.Restarts(f.Have), &wire.Installed{Changes: p.Changes()}
	s.needRestart(plan.Without(restarts, p.Reloads()), now)
	if len(w.OwnServices()) == 0 && slices.ContainsFunc(p.Steps, func(step *plan.Step) bool {
		return step.Write && step.Item.Kind == layout.Trust && step.Item.Declared == "" && f.Files[step.Item.Path] != nil
	}) {
		s.Untended = now
	}
	s.noteDeclared(w, true)
	if s.expectReload(p.Reloads(), now); !check {
		s.StoreID, s.Generation, s.Mark, s.Last = b.View.ID, b.View.Generation, b.View.Mark(), stamp(d.Salt, b.Time)
		if err = s.apply(p, f, files, len(restarts) > 0); err == nil {
			out.Reloaded, err = s.awaitReloads(f)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot install: %w; nothing is lost, so remove the cause and run again", err)
		}
	}
	out.Pending = s.pending()
	return out, nil
}

func (s *state) apply(p *plan.Plan, f *found, files []disk.File, restarts bool) error {
	tx := disk.Begin(s.dir)
	f.MakeFolders(tx)
	last := s.Backup
	s.keep(tx, p.Steps, f)
	if restarts && s.FirstPending == 0 && s.Backup != last {
		s.FirstPending = s.Backup
	}
	s.remove(tx, p)
	for it := range f.Want.All() {
		if staged := s.stagedPath(it); disk.Exists(staged) {
			files = append(files, disk.File{Path: staged, Remove: true})
		}
	}
	if err := s.commit(tx, files...); err != nil {
		return err
	}
	s.prune()
	return install.SetAccess(p)
}

// install carries out a job. If that writes any file, the paths in remove go in the same transaction.
func (s *state) install(job *install.Job, remove ...string) error {
	files, err := job.Writes(nil)
	if err != nil || len(files) == 0 {
		return cmp.Or(err, install.SetAccess(job.Plan))
	}
	for _, path := range remove {
		files = append(files, disk.File{Path: path, Remove: true})
	}
	if err := s.claim(); err != nil {
		return err
	}
	return s.apply(job.Plan, &found{job.Found}, files, false)
}
