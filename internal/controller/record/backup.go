package record

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Download writes a backup, of which the CA host has answered with the first piece.
func Download(ctx context.Context, r *site.Run, piece *wire.Piece, out io.Writer) error {
	for offset := int64(0); ; {
		_, err := out.Write(piece.Data)
		if err != nil || piece.Handle == "" {
			return err
		}
		offset += int64(len(piece.Data))
		if piece, err = site.AskCA(ctx, r, wire.Download{Handle: piece.Handle, Offset: offset}); err != nil {
			return err
		}
	}
}

// An Upload is a writer that sends a backup to the CA host. Its Last piece goes with the message that restores it.
type Upload struct {
	Send func(wire.Upload) (handle string, err error)
	Last wire.Piece
}

func (u *Upload) Write(data []byte) (n int, err error) {
	if len(u.Last.Data)+len(data) > wire.PieceSize {
		u.Last.Handle, err = u.Send(wire.Upload{Piece: u.Last})
		u.Last.Data = u.Last.Data[:0]
	}
	u.Last.Data = append(u.Last.Data, data...)
	return len(data), err
}

// A Shelf is the folder pki_backup_dir. No file in it is ever replaced or removed.
type Shelf struct {
	run *site.Run
	config.Backups
}

// NewShelf checks the settings, and makes the folder if it is absent.
func NewShelf(r *site.Run, b config.Backups) (*Shelf, error) {
	switch {
	case b.Dir == "":
		return nil, errors.New("pki_backup_dir is not set; name the folder on the controller that is to hold the backups")
	case b.Passphrase == "" && len(b.Recipients) == 0:
		return nil, errors.New("pki_backup_dir is set, but a backup holds the CA keys and must be encrypted; set pki_backup_passphrase or pki_backup_recipients")
	}
	var err error
	if b.Dir, err = disk.ExpandHome(b.Dir); err != nil {
		return nil, fmt.Errorf("pki_backup_dir %w", err)
	}
	if dirs := replace.Directories(filepath.Join(disk.Real(b.Dir), "backup")); len(dirs) > 0 {
		return nil, fmt.Errorf("pki_backup_dir is inside the CA directory %s, and would be lost with it; choose another place", dirs[0])
	}
	if !r.Check {
		if err := cmp.Or(disk.Mkdir(b.Dir, 0o700, nil), unix.Access(b.Dir, unix.W_OK)); err != nil {
			return nil, fmt.Errorf("cannot write to pki_backup_dir, %s: %w", b.Dir, err)
		}
	}
	return &Shelf{r, b}, nil
}

// A backup's name ends with wire.Saved's State.
var shelved = lazy.Regexp(`Z-([0-9a-f]{8})\.tar\.age$`)

// states lists those of which the shelf has a backup.
func (s *Shelf) states() (states []string) {
	files, _ := os.ReadDir(s.Dir) // Not knowing of a backup only costs another.
	for _, f := range files {
		if match := shelved().FindStringSubmatch(f.Name()); match != nil {
			states = append(states, match[1])
		}
	}
	return states
}

// take has a backup made as the message says, and returns it as a result. That is empty if none was needed.
func (s *Shelf) take(ctx context.Context, m wire.Backup) (*site.Result, error) {
	m.CASettings, m.Secret, m.Recipients = Public(s.run), s.Passphrase, s.Recipients
	saved, err := site.AskCA(ctx, s.run, m)
	if err != nil || saved.State == "" {
		return &site.Result{}, err
	}
	var path string
	for at := clock.Now(ctx).UTC(); path == "" || disk.Exists(path); at = at.Add(time.Second) {
		path = filepath.Join(s.Dir, fmt.Sprintf("%s-%s-%s.tar.age", cmp.Or(m.Cluster, "default"), at.Format("20060102T150405Z"), saved.State))
	}
	result := &site.Result{Place: "controller", Changes: []change.Change{{Path: path, Action: change.Create, Reason: change.Missing}}}
	if s.run.Check {
		return result, nil
	}
	if err := disk.WriteFile(disk.File{Path: path, Mode: 0o600, From: func(out io.Writer) error { return Download(ctx, s.run, &saved.Piece, out) }}); err != nil {
		return &site.Result{}, err
	}
	result.Report = []string{fmt.Sprintf("Saved %s in %s.", saved.Summary, path)}
	if saved.Lacks != "" {
		result.Report = append(result.Report, "Note: "+saved.Lacks+".")
	}
	return result, nil
}

// Add puts a backup on the shelf, whatever it has already.
func (s *Shelf) Add(ctx context.Context) (*site.Result, error) {
	result, err := s.take(ctx, wire.Backup{})
	if err != nil {
		return nil, fmt.Errorf("no backup is written: %w", err)
	}
	return result, nil
}

func shelfOf(job *site.Job) (*Shelf, error) {
	r, err := Connect(job)
	if err != nil {
		return nil, err
	}
	b, err := r.Cluster.Backups()
	if err != nil {
		return nil, err
	}
	return NewShelf(r, b)
}

// Backup is the operation that puts a backup in pki_backup_dir.
func Backup(ctx context.Context, job *site.Job) (*site.Result, error) {
	shelf, err := shelfOf(job)
	if err != nil {
		return nil, err
	}
	return shelf.Add(ctx)
}

// Keeping has an operation leave a backup in pki_backup_dir, if that is set and has none of the directory's
// present state. So it also makes up for a run that died before its backup, and for what a module changed.
func Keeping(op site.Operation) site.Operation { return keeping(op, false) }

// Rotating is Keeping that also takes a backup first, and does not start without it.
func Rotating(op site.Operation) site.Operation { return keeping(op, true) }

func keeping(op site.Operation, first bool) site.Operation {
	return func(ctx context.Context, job *site.Job) (*site.Result, error) {
		if !config.WantsBackups(job.Inventory) {
			return op(ctx, job)
		}
		shelf, err := shelfOf(job)
		if err != nil {
			return nil, err
		}
		if job.Check {
			return op(ctx, job)
		}
		before := &site.Result{}
		if first {
			if before, err = shelf.take(ctx, wire.Backup{Automatic: true}); err != nil {
				return nil, fmt.Errorf("nothing is rotated, because pki_backup_dir gets no backup first: %w", err)
			}
		}
		result, err := op(ctx, job)
		if ctx.Err() != nil || job.Check { // Saving a plan turns check mode on.
			return result, err
		}
		// A run that failed may have changed a CA all the same.
		after, backupErr := shelf.take(ctx, wire.Backup{Automatic: true, Have: shelf.states()})
		if result = cmp.Or(result, &site.Result{}); backupErr != nil {
			backupErr = fmt.Errorf("the run is done, but pki_backup_dir got no backup, which the next run tries again: %w", backupErr)
		}
		result.Report = slices.Concat(before.Report, result.Report, after.Report)
		return result, cmp.Or(err, backupErr)
	}
}
