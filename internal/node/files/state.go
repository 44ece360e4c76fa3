// Package files is what runs on a cluster host: it surveys the files there, makes the
// host's keys, and installs or undoes a change. A key that it makes never leaves the host.
package files

import (
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/statedir"
)

// state is the host's private folder for one pki_root.
type state struct {
	Version    int    `json:"version"`
	Root       string `json:"root"`
	StoreID    string `json:"store_id,omitempty"`
	Generation int    `json:"generation,omitempty"`
	Mark       string `json:"mark,omitempty"`
	// Last is the run that made the last install.
	Last wire.Stamp `json:"last,omitzero"`
	// Pending says since when each service has needed a restart.
	Pending map[string]time.Time `json:"pending,omitempty"`
	// Reloading are those of them that need none once a handshake shows their new certificates.
	Reloading []string `json:"reloading,omitempty"`
	// Untended is when a host that has no service last had its CAs replaced, for a restart command that comes later.
	Untended time.Time `json:"untended,omitzero"`
	// Declared has the entry of pki_certificates for each of their files, past or present.
	Declared map[string]string `json:"declared,omitempty"`
	// Backup numbers the newest folder in statedir.ReplacedDir. FirstPending is the oldest whose
	// files a service may still be using, and Undone the newest that was put back.
	Backup       int `json:"backup,omitempty"`
	FirstPending int `json:"first_pending,omitempty"`
	Undone       int `json:"undone,omitempty"`

	dir      string
	lock     *disk.Lock
	writable bool
}

// wanted is View.Want for a request that came over the wire.
func wanted(h layout.Host, view *plan.View, kept plan.Kept) (*layout.Want, error) {
	if !view.Valid() {
		return nil, errors.New("the view of the CA directory is missing or damaged")
	}
	if err := h.Check(); err != nil {
		return nil, err
	}
	h.Found = layout.Found{}
	bare := view.Want(h, nil)
	if h.Found = discover(bare); len(kept) == 0 && h.Found.IsZero() {
		return bare, nil
	}
	return view.Want(h, kept), nil
}

// openState locks and reads the host's state. Unless readOnly is set, it also finishes an
// interrupted install. It creates nothing.
func openState(h *layout.Host, readOnly bool) (*state, error) {
	base, err := disk.ExpandHome(h.StateDir)
	if err == nil && base == "" {
		base, err = statedir.DataDir()
		base = filepath.Join(base, "hosts")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set pki_state_dir", err)
	}
	s := &state{Root: h.Root, dir: filepath.Join(base, pki.Sum([]byte(h.Root))[:16])}
	return s, s.open(!readOnly && disk.Exists(s.dir))
}

// claimState is openState for a caller that is going to write, unless readOnly is set.
func claimState(h *layout.Host, readOnly bool) (*state, error) {
	s, err := openState(h, readOnly)
	if err == nil && !readOnly && !s.writable {
		err = s.open(true)
	}
	return s, err
}

// open locks and reads the folder, unless another user could have written it. After an error it holds no lock.
func (s *state) open(write bool) (err error) {
	if info, statErr := os.Lstat(s.dir); statErr == nil && (!info.IsDir() || disk.OwnerOf(info).UID != os.Geteuid() || info.Mode()&0o022 != 0) {
		err = problem.New(problem.NotPrivate, s.dir, "%s must be a folder that only this user can write, since it holds keys", s.dir).Fix("correct that, or set pki_state_dir")
	} else if write {
		err = s.claim()
	} else if s.lock, err = disk.Shared(s.dir); err == nil {
		err = s.read()
	}
	if err != nil {
		s.close()
	}
	return err
}

// claim makes the folder if need be, and takes it for writing.
func (s *state) claim() (err error) {
	if s.writable {
		return nil
	}
	s.close()
	if s.lock, err = disk.Exclusive(s.dir); err != nil {
		return fmt.Errorf("%w; pki_state_dir moves this folder", err)
	}
	s.writable = true
	if err := errors.Join(s.lock.Keep(), disk.Recover(s.dir)); err != nil {
		return fmt.Errorf("cannot finish an interrupted install: %w", err)
	}
	return s.read()
}

func (s *state) read() error {
	path := s.path(statedir.File)
	data, _, err := disk.Read(path, pki.MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, s)
	}
	if s.Version > statedir.Version {
		return problem.New(problem.TooNew, path, "%s has format version %d, and this certwright reads up to %d", path, s.Version, statedir.Version).
			Fix("upgrade certwright")
	}
	if err == nil || errors.Is(err, fs.ErrPermission) {
		return err
	}
	return problem.New(problem.Damaged, path, "cannot read %s: %w", path, err).
		Fix("remove it, and restart this host's services if their files have changed")
}

func (s *state) close() {
	if s.lock != nil {
		s.lock.Release()
	}
}

func (s *state) path(rel ...string) string { return filepath.Join(s.dir, filepath.Join(rel...)) }

// commit switches the files, and then the state, together with what tx has.
func (s *state) commit(tx *disk.Tx, files ...disk.File) error {
	if s.Version = statedir.Version; len(s.Pending) == 0 {
		s.FirstPending = 0
	}
	tx.Add(files...)
	data, _ := json.Marshal(s) // It has only text, numbers and times.
	tx.Add(disk.File{Path: s.path(statedir.File), Data: data, Mode: 0o600})
	return tx.Commit()
}

func (s *state) save() error {
	if err := s.commit(disk.Begin(s.dir)); err != nil {
		return fmt.Errorf("cannot write to %s: %w", s.dir, err)
	}
	return nil
}

func (s *state) pending() []string { return slices.Sorted(maps.Keys(s.Pending)) }

func (s *state) needRestart(services []string, now time.Time) {
	for _, service := range services {
		if s.Pending == nil {
			s.Pending = map[string]time.Time{}
		}
		s.Pending[service] = now
	}
	s.Reloading = plan.Without(s.Reloading, services)
}

func (s *state) forget(services ...string) {
	for _, service := range services {
		delete(s.Pending, service)
	}
	s.Reloading = plan.Without(s.Reloading, services)
}

// sealingKey returns the key to which the CA host seals this host's secrets, or nil.
func (s *state) sealingKey() bundle.Key {
	if key, _, err := disk.Read(s.path(statedir.SealingFile), bundle.KeySize); err == nil && len(key) == bundle.KeySize {
		return key
	}
	return nil
}

// needSealingKey makes that key if there is none.
func (s *state) needSealingKey() (bundle.Key, error) {
	if err := s.claim(); err != nil {
		return nil, err
	}
	if key := s.sealingKey(); key != nil {
		return key, nil
	}
	key := bundle.NewKey()
	return key, disk.WriteFile(disk.File{Path: s.path(statedir.SealingFile), Data: key, Mode: 0o600})
}

func (s *state) sealingPublic() ([]byte, error) {
	key, err := s.needSealingKey()
	if err != nil {
		return nil, err
	}
	return key.Public()
}

func (s *state) stagedPath(it *layout.Item) string {
	return s.path(statedir.StagedDir, pki.Sum([]byte(it.ID))[:16]+".key")
}

// readyKey returns the key that a step's certificate is for, or nil if that has yet to be made.
// A new one waits in the state folder. It outlasts a failed run, so that two runs at once ask for the same key.
func (s *state) readyKey(step *plan.Step, f *found) crypto.Signer {
	if step.NewKey == "" {
		return f.Keys[step.Item.ID]
	}
	data, _, _ := disk.Read(s.stagedPath(step.Item), pki.MaxFileSize) // What cannot be read is no key.
	key, err := pki.ParseKey(data, "")
	if err != nil || pki.TypeOf(key.Public()) != step.NewKey {
		return nil
	}
	return key
}
