package files

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/statedir"
)

func stamp(salt []byte, signed time.Time) wire.Stamp {
	return wire.Stamp{Run: pki.Sum(salt)[:16], Time: signed}
}

// lastRun returns the run of the last install. Of one that left no stamp, only the time by this host's clock is known.
func (s *state) lastRun() wire.Stamp {
	if b, err := s.readBackup(s.Backup); s.Last.Run == "" && s.Backup != s.Undone && err == nil {
		return wire.Stamp{Time: b.Time}
	}
	return s.Last
}

// Undo puts back the files that the last install replaced, and keeps the ones that it
// takes out. It removes no file, drops no key that may have been used, and restores
// nothing that has expired, was revoked or was dropped. A second Undo changes nothing.
func Undo(r *wire.Rollback, check bool, now time.Time) (*wire.Installed, error) {
	w, err := wanted(r.Host, &plan.View{}, nil)
	if err != nil {
		return nil, err
	}
	s, err := openState(&w.Host, check)
	if err != nil {
		return nil, err
	}
	defer s.close()
	out := &wire.Installed{Pending: s.pending()}
	if r.Ask {
		out.Last = s.lastRun()
		return out, nil
	}
	if s.Backup == s.Undone || (r.SinceRestart && s.FirstPending == 0) {
		out.Warnings = []string{"there is no change to undo"}
		return out, nil
	}
	first := s.Backup
	if r.SinceRestart {
		first = max(s.FirstPending, s.Undone+1)
	}
	old, err := s.oldFiles(first)
	if err != nil {
		return nil, fmt.Errorf("cannot read the replaced files in %s: %w", s.path(statedir.ReplacedDir), err)
	}
	if !r.View.Valid() {
		r.View = &plan.View{}
	}
	f := inspect(w, s, r.Salt, now)
	var steps []*plan.Step
	var files []disk.File
	for it := range w.All() {
		back, why, err := restorable(r, it, old, f, now)
		if err != nil {
			return nil, err
		}
		if why != "" {
			out.Warnings = append(out.Warnings, fmt.Sprintf("%s stays as it is: %s", it.Path, why))
		}
		for _, file := range back {
			files = append(files, file.File)
			out.Changes = append(out.Changes, change.Change{
				Path: file.Path, Action: change.Replace, Reason: change.Forced,
				Before: describe(f.Data[file.Path]), After: describe(file.Data) + "as it was until " + file.replaced.UTC().Format(time.RFC3339) + "\n",
			})
		}
		if len(back) > 0 {
			steps = append(steps, &plan.Step{Item: it, Write: true})
			if r.View.LastsTillReload(it, f.Have, now) {
				s.expectReload(it.Restart, now)
			} else {
				s.needRestart(it.Restart, now)
			}
		}
	}
	if len(files)+len(out.Warnings) == 0 {
		out.Warnings = []string{"the last change replaced no file, so there is nothing to put back"}
	}
	if err := guard(w, files); err != nil {
		return nil, err
	}
	if out.Pending = s.pending(); check || len(files) == 0 {
		return out, nil
	}
	tx := disk.Begin(s.dir)
	s.keep(tx, steps, f)
	s.Undone, s.FirstPending = s.Backup, 0
	if err = s.commit(tx, files...); err == nil {
		out.Reloaded, err = s.awaitReloads(f)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot undo: %w; nothing is lost, so remove the cause and run again", err)
	}
	out.Pending = s.pending()
	return out, nil
}

// describe shows a file's certificate, if it has one, and nothing else of it.
func describe(data []byte) string {
	var f plan.File
	if config, err := kubeconfig.Parse(data); err == nil && config.Server != "" {
		f.ReadKubeconfig(config)
		return "server: " + config.Server + "\n" + pki.Describe(f.Cert())
	}
	f.ReadCerts(data)
	return pki.Describe(f.Cert())
}

// A savedFile is a replaced file, ready to be written again.
type savedFile struct {
	disk.File
	replaced time.Time
	revoked  bool
}

// oldFiles returns, by path, each file as it was before the backup numbered first.
func (s *state) oldFiles(first int) (map[string]savedFile, error) {
	files := map[string]savedFile{}
	for n := s.Backup; n >= first; n-- {
		b, err := s.readBackup(n)
		if err != nil {
			return nil, err
		}
		for _, old := range b.Files {
			data, _, err := disk.Read(s.backupPath(n, old.Name), cadir.MaxListSize)
			if err != nil {
				return nil, err
			}
			files[old.Path] = savedFile{disk.File{Path: old.Path, Data: data, Mode: old.Mode, Owner: &old.Owner}, b.Time, old.Revoked}
		}
	}
	return files, nil
}

// restorable returns the item's old files that differ from today's, or says why they must not come back.
func restorable(r *wire.Rollback, it *layout.Item, old map[string]savedFile, f *found, now time.Time) (files []savedFile, why string, err error) {
	for _, path := range []string{it.KeyPath, it.Path} {
		if file, ok := old[path]; ok && it.Kind != layout.Link && !bytes.Equal(file.Data, f.Data[path]) {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil, "", nil
	}
	was, key := &plan.File{}, &plan.File{}
	data := old[it.Path].Data
	switch it.Kind {
	case layout.Trust:
		was.ReadCerts(data)
	case layout.Leaf:
		was.ReadCerts(data)
		key.ReadKey(old[it.KeyPath].Data)
	case layout.Kubeconfig:
		config, err := kubeconfig.Own(data, plan.Owner(it))
		was.Damaged(err)
		was.ReadKubeconfig(config)
		key = was
	case layout.BareKey:
		was.ReadKey(data)
	case layout.CRL:
		return nil, "a revocation is not taken back", nil
	case layout.CAKey, layout.Shared:
		format := plan.Format(f.Want.Layout, it)
		parts, err := secret.Parts(format, data, r.Salt)
		was.Parts = parts
		was.Damaged(err)
		// A CA's key goes back together with its certificate.
		if current := f.Files[it.Path]; it.Kind == layout.Shared && current != nil && format.Guarded() && len(plan.Without(current.Parts, parts)) > 0 {
			return nil, "its old content lacks a key that may be in use by now", nil
		}
	}
	cert := was.Cert()
	switch {
	case cert != nil && !slices.ContainsFunc(was.Certs, func(c *x509.Certificate) bool {
		return now.Before(c.NotAfter) && (it.Kind == layout.Trust || c == cert)
	}):
		return nil, "", fmt.Errorf("nothing is undone: the old %s expired on %s; correct the inventory and run site instead", it.Path, cert.NotAfter.UTC().Format(time.RFC3339))
	case was.Damage != "" || (cert != nil && it.Kind != layout.Trust && key.KeyID != pki.KeyID(cert.PublicKey)):
		return nil, "its old files were damaged", nil
	case it.Bootstrap && f.Started:
		return nil, "the server has started, and would refuse to start again after a change in place", nil
	case it.Presence == layout.Seed && f.Started:
		return nil, f.Want.Layout.Program + " has started with this file, and might not start again with the old one", nil
	}
	if what := barred(r.View, it, was, old[it.Path].revoked, f); what != "" {
		return nil, "", fmt.Errorf("nothing is undone: the old %s %s; correct the inventory and run site instead", it.Path, what)
	}
	return files, "", nil
}
