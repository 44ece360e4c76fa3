// Package store is the CA directory: plain PEM files under their layout's names, a
// state file, and a ledger. Changes gather in memory and reach the disk only in Commit,
// so check mode is the same code without that call. Nothing that cannot be made again
// is ever overwritten: the old file moves to retired/ in the same transaction.
package store

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/keys"
	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Version is the newest format of the directory that this release reads, and the one that it writes. Format 2 chains
// the ledger. A directory of format 1 becomes one at its first write, so that no older release appends to the chain.
const Version = 2

// Options say how to open a directory.
type Options struct {
	// Layout and Cluster must match what is recorded. An empty Layout is whichever the directory has.
	Layout, Cluster string
	// Sent is the layout as the controller has resolved it, in place of a name.
	Sent       *layout.Layout
	Passphrase string
	// OldPassphrase opens the keys that Passphrase does not, so that Keys.Encrypt can change it.
	OldPassphrase string
	// Login leads to the keys that are in no file.
	Login wire.SignerLogin
	// ReadOnly creates nothing, not even a lock, and contacts no signer. Changes can be made, but not committed.
	ReadOnly bool
	// Public leaves CA keys unread.
	Public bool
	Now    time.Time
	// Origin goes into the ledger. Its actor is this process's user unless it is set.
	Origin cadir.Origin
}

// A Store is an open, locked CA directory, which may not exist yet. Each of its parts
// keeps one kind of file. It is not safe for concurrent use.
type Store struct {
	Dir
	Layout *layout.Layout
	State  cadir.State

	CAs      CAs
	Keys     Keys
	Rotation Rotation
	Secrets  Secrets
	Ledger   *ledger.Ledger

	options Options
	lock    *disk.Lock
	// saved is the state on disk, or nil if there is none.
	saved []byte
	// unnamed is set if that state has yet to get the cluster's name.
	unnamed bool
	// modes holds the fixes to the modes of files that stay.
	modes map[string]fs.FileMode
	// hosts is the new content of HostsFile, or nil.
	hosts map[string]*cadir.Host
	// mark is that of the next generation.
	mark string
	// fresh are the CAs from NoteMade.
	fresh plan.Certs
}

// ErrInterrupted means that a directory must be opened for writing before it can be read.
var ErrInterrupted = errors.New("a write to it was interrupted; a run without check mode finishes it")

func newStore(path string, o Options) *Store {
	s := &Store{Dir: Dir{Path: path, Now: o.Now, Files: disk.Begin(path), pending: map[string]disk.File{}}, options: o, mark: newMark(), modes: map[string]fs.FileMode{}}
	s.CAs, s.Rotation, s.Secrets = CAs{s, map[string]*CA{}}, Rotation{s}, Secrets{s}
	s.Keys = Keys{s: s, Remotes: keys.Reach(o.Login, o.ReadOnly), file: keys.File{Passphrase: o.Passphrase, OldPassphrase: o.OldPassphrase}}
	return s
}

// FromFiles returns a read-only store of files that are in memory, by relative path. The name is for messages.
func FromFiles(name string, files map[string]disk.File) (*Store, error) {
	s := newStore(name, Options{ReadOnly: true, Public: true})
	s.detached, s.pending = true, maps.Clone(files)
	return s, s.readState()
}

// Open locks the directory, finishes an interrupted write, and reads the state.
func Open(path string, o Options) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	s := newStore(path, o)
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("the CA directory %s is a file; give the folder that holds the CA", path)
	}
	if s.lock, err = disk.Acquire(path, o.ReadOnly); err == nil && o.ReadOnly && disk.Interrupted(path) {
		err = fmt.Errorf("the CA directory %s: %w", path, ErrInterrupted)
	}
	if err == nil {
		s.detached = s.lock.Absent()
		err = s.readState()
	}
	if err != nil {
		s.Close()
		if errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w; run as the user who owns the CA directory, or as root (become)", err)
		}
		return nil, err
	}
	return s, nil
}

// Close releases the lock and drops whatever was not committed.
func (s *Store) Close() {
	if s.lock != nil {
		s.lock.Release()
	}
}

func (s *Store) readState() error {
	s.Ledger = ledger.Open(s, !s.detached, &s.State, s.Now, s.options.Origin)
	if err := s.ReadJSON(cadir.StateFile, &s.State); err != nil && s.State.Version <= Version {
		return err
	}
	st, o := &s.State, s.options
	switch {
	case st.Version > Version:
		return fmt.Errorf("the CA directory %s has format version %d, and this certwright reads up to %d; upgrade certwright", s.Path, st.Version, Version)
	case st.Version < 1 && s.Has(cadir.StateFile):
		return fmt.Errorf("%s has no format version; restore it from a backup", s.Abs(cadir.StateFile))
	case st.Cluster != "" && o.Cluster != "" && st.Cluster != o.Cluster:
		return fmt.Errorf("the CA directory %s belongs to the cluster %q, not to %q; correct pki_cluster_name or pki_ca_dir", s.Path, st.Cluster, o.Cluster)
	}
	var err error
	if s.Layout = o.Sent; o.Sent != nil {
		o.Layout = o.Sent.Name
	} else if s.Layout, err = layout.Get(cmp.Or(o.Layout, st.Layout, s.guessLayout())); err != nil {
		return err
	}
	if recorded, _ := layout.Get(st.Layout); recorded != nil && !recorded.Shares(s.Layout) {
		return fmt.Errorf("the CA directory %s has the layout %s, not %s; correct the layout, or give this cluster a CA directory of its own", s.Path, st.Layout, s.Layout.Name)
	}
	declared, _ := fs.Glob(os.DirFS(s.Path), layout.DeclaredDir+"*.crt") // The pattern is sound.
	if s.detached {
		declared = slices.Sorted(maps.Keys(s.pending))
	}
	s.Layout = s.Layout.WithDeclared(slices.Concat(st.Made, declared))
	if st.Version != 0 {
		s.saved, s.unnamed = cadir.Encode(st), st.Cluster == "" && o.Cluster != ""
	}
	// A key that was declared lost may have been put back.
	st.Keyless = slices.DeleteFunc(st.Keyless, func(name string) bool { return s.Layout.CA(name) == nil || s.Keys.Has(s.Layout.CA(name).Key) })
	st.Version, st.ID = cmp.Or(st.Version, Version), cmp.Or(st.ID, rand.Text())
	st.Cluster, st.Layout = cmp.Or(st.Cluster, o.Cluster), cmp.Or(o.Layout, st.Layout)
	return nil
}

// guessLayout recognises a folder that another tool made by its files' names.
func (s *Store) guessLayout() string {
	for _, l := range layout.All() {
		if slices.ContainsFunc(l.CAs, func(ca layout.CA) bool { return s.Has(ca.Cert) || s.Has(ca.Key) }) {
			return l.Name
		}
	}
	return layout.Default
}

// made notes that a CA's or a secret's file has existed, so that its loss is noticed.
func (s *Store) made(rel string) {
	s.State.Layout, s.State.Made = s.Layout.Name, plan.Union(s.State.Made, rel)
}

// Protect takes other users' access away from a secret file.
func (s *Store) Protect(rel string) {
	info, err := os.Stat(s.Abs(rel))
	loose := fs.FileMode(0o077)
	if !slices.Contains(s.State.Made, rel) {
		loose = 0o007 // Another tool's group may need it.
	}
	if _, replaced := s.pending[rel]; err != nil || replaced || info.Mode()&loose == 0 || s.modes[rel] != 0 {
		return
	}
	s.modes[rel] = 0o600
	s.Changes = append(s.Changes, change.Change{
		Path: s.Abs(rel), Action: change.Chmod, Reason: change.Mode, Before: fmt.Sprintf("mode: %04o\n", info.Mode().Perm()), After: "mode: 0600\n",
	})
}

// next returns State.Generation and State.Marks as they will be after Commit.
func (s *Store) next() (generation int, marks []string) {
	if len(s.pending) > 0 {
		return s.State.Generation + 1, append(slices.Clip(s.State.Marks), s.mark)
	}
	return s.State.Generation, s.State.Marks
}

func newMark() string { return rand.Text()[:10] }

// CatchUp has the directory count a host's generation as one of its own.
func (s *Store) CatchUp(generation int, mark string) {
	if s.State.Generation = max(s.State.Generation, generation); mark != "" && !slices.Contains(s.State.Marks, mark) {
		s.State.Marks = slices.Insert(s.State.Marks, 0, mark)
	}
}

// Commit writes the CAs and secrets with the state, then the ledger, then Files. In
// that order, a crash leaves no certificate that the ledger lacks, and no ledger entry
// whose CA was lost. A store that is ReadOnly writes nothing.
func (s *Store) Commit() error {
	if s.options.ReadOnly {
		return nil
	}
	if err := s.commit(); err != nil {
		return fmt.Errorf("cannot write to the CA directory %s: %w; nothing is lost, so remove the cause and run again", s.Path, err)
	}
	return nil
}

func (s *Store) commit() error {
	for rel, mode := range s.modes {
		if err := disk.SetAccess(s.Abs(rel), mode, nil); err != nil {
			return err
		}
	}
	if s.hosts != nil {
		s.Files.Add(disk.File{Path: s.Abs(cadir.HostsFile), Data: cadir.Encode(s.hosts), Mode: 0o600})
		s.hosts = nil
	}
	s.State.Generation, s.State.Marks = s.next()
	s.mark = newMark()
	// Another tool's folder gets no file of ours until there is something to record.
	if len(s.pending) == 0 && !s.Ledger.Waiting() && s.Files.Empty() && (s.saved == nil || bytes.Equal(cadir.Encode(s.State), s.saved)) {
		return nil
	}
	s.State.Version = Version
	state := cadir.Encode(s.State)
	s.recordEvents()
	if err := s.lock.Keep(); err != nil {
		return err
	}
	names, _ := os.ReadDir(s.Path)
	// Nothing but the lock is there in a new directory.
	names = slices.DeleteFunc(names, func(e fs.DirEntry) bool { return e.Name() == cadir.UnusedDir })
	if len(names) == 1 {
		if err := disk.SetAccess(s.Path, 0o700, nil); err != nil {
			return err
		}
	}
	tx := disk.Begin(s.Path)
	// A key that waits for an offline root is Generated, and not yet Made.
	if s.saved == nil && (len(names) == 1 || len(s.State.Made)+len(s.State.Generated) > 0) && !s.Has(IgnoreFile) {
		tx.Add(disk.File{Path: s.Abs(IgnoreFile), Data: s.ignored(len(names) == 1), Mode: 0o644})
	} else {
		s.extendIgnored(tx)
	}
	for _, rel := range slices.Sorted(maps.Keys(s.pending)) {
		tx.Add(s.pending[rel])
	}
	if !bytes.Equal(state, s.saved) {
		tx.Add(disk.File{Path: s.Abs(cadir.StateFile), Data: state, Mode: 0o600})
	}
	if err := s.Ledger.Flush(tx, s.Files); err != nil {
		return err
	}
	s.saved = state
	clear(s.pending)
	return s.Files.Commit()
}
