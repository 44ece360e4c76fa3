package backup

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"filippo.io/age"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/sealing"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

func stateSum(state []byte) string { return pki.Sum(state)[:8] }

// Save answers a controller that asks for a backup.
func Save(c wire.Call, m *wire.Backup) (*wire.Saved, error) {
	dir, err := authority.Dir(&m.CASettings)
	if err != nil {
		return nil, err
	}
	if c.Check && disk.Interrupted(dir) { // Take would finish the write.
		return nil, fmt.Errorf("the CA directory %s: %w", dir, store.ErrInterrupted)
	}
	state, _, err := disk.Read(filepath.Join(dir, cadir.StateFile), cadir.MaxIndexSize)
	if m.Automatic && (errors.Is(err, fs.ErrNotExist) || slices.Contains(m.Have, stateSum(state))) {
		return &wire.Saved{}, nil
	}
	to, err := sealing.Recipients(m.Secret, m.Recipients)
	if err != nil {
		return nil, err
	}
	s, err := Take(dir, c.Now)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	saved := s.Describe(m.Earlier)
	if err := s.belongs(&m.CASettings); err != nil || c.Check {
		return saved, err
	}
	file, handle, err := openSpool("", c.Now)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.Seal(file, to...), file.Close()); err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	piece, err := Download(c, &wire.Download{Handle: handle})
	if err == nil {
		saved.Piece = *piece
	}
	return saved, err
}

// Describe returns all that is said of a new backup, given the one that it is to replace.
func (s *Snapshot) Describe(earlier cadir.Lineage) *wire.Saved {
	return &wire.Saved{Summary: s.String(), Lacks: s.Lacks(), State: stateSum(s.files[cadir.StateFile].Data), Supersedes: s.Supersedes(earlier)}
}

// belongs fails if the backup is of another cluster than the inventory describes.
func (s *Snapshot) belongs(o *wire.CASettings) error {
	if s.Cluster != "" && o.Cluster != "" && s.Cluster != o.Cluster {
		return fmt.Errorf("these are the CAs of the cluster %q, and the inventory is that of %q; correct pki_cluster_name, pki_ca_dir or the file", s.Cluster, o.Cluster)
	}
	return nil
}

const spoolPrefix = "certwright-backup-"

var validHandle = lazy.Regexp(`^[A-Z2-7]{26}$`)

// openSpool opens the temporary file in which an encrypted backup waits, or makes one if handle is empty.
func openSpool(handle string, now time.Time) (*os.File, string, error) {
	flags, prefix := os.O_RDWR|os.O_APPEND, filepath.Join(os.TempDir(), spoolPrefix)
	if handle == "" {
		handle, flags = rand.Text(), flags|os.O_CREATE|os.O_EXCL
		// A controller that was interrupted has left its file.
		old, _ := filepath.Glob(prefix + "*")
		for _, path := range old {
			if info, err := os.Lstat(path); err == nil && validHandle().MatchString(path[len(prefix):]) && now.Sub(info.ModTime()) > 24*time.Hour {
				_ = os.Remove(path) // Another user's stays.
			}
		}
	}
	if !validHandle().MatchString(handle) {
		return nil, "", errors.New("the message names no backup")
	}
	file, err := os.OpenFile(prefix+handle, flags, 0o600)
	return file, handle, err
}

// Download answers with a piece of a backup, and removes its file after the last.
func Download(c wire.Call, m *wire.Download) (*wire.Piece, error) {
	file, _, err := openSpool(m.Handle, c.Now)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, m.Offset, wire.PieceSize))
	if err != nil || len(data) < wire.PieceSize {
		return &wire.Piece{Data: data}, cmp.Or(err, os.Remove(file.Name()))
	}
	return &wire.Piece{Data: data, Handle: m.Handle}, nil
}

// Upload keeps a piece of a backup for Receive.
func Upload(c wire.Call, m *wire.Upload) (string, error) {
	file, handle, err := openSpool(m.Handle, c.Now)
	if err != nil {
		return "", err
	}
	_, err = file.Write(m.Data)
	return handle, errors.Join(err, file.Close())
}

// Receive restores the backup that a controller has sent.
func Receive(c wire.Call, m *wire.Restore) (*wire.Restored, error) {
	in := io.Reader(bytes.NewReader(m.Data))
	if m.Handle != "" {
		file, _, err := openSpool(m.Handle, c.Now)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if err := os.Remove(file.Name()); err != nil {
			return nil, err
		}
		in = io.MultiReader(file, in)
	}
	dir, err := authority.Dir(&m.CASettings)
	if err != nil {
		return nil, err
	}
	identity, err := age.ParseX25519Identity(m.Identity)
	if err != nil {
		return nil, errors.New("the message has no identity")
	}
	s, err := Open(in, identity)
	if err == nil {
		defer s.Close()
		err = s.belongs(&m.CASettings)
	}
	if err != nil {
		return nil, fmt.Errorf("nothing is restored: %w", err)
	}
	return s.Restore(dir, c.Check, c.Now, m.Origin)
}
