package backup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Take reads a CA directory under its lock, and verifies what it has read.
func Take(dir string, now time.Time) (*Snapshot, error) {
	lock, err := disk.Acquire(dir, true)
	if err == nil && disk.Interrupted(dir) {
		lock.Release()
		lock, err = disk.Acquire(dir, false)
	}
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	s, err := read(dir)
	if err != nil {
		return nil, err
	}
	verified, err := s.files.verify(dir)
	if err != nil {
		return nil, err
	}
	if extent, err := verified.Ledger.ExtentAt(s.ledger.Size); err != nil || extent.Lost > 0 {
		return nil, cmp.Or(err, errors.New(verified.Ledger.Loss()))
	}
	s.Manifest = Manifest{
		Version: Version, Time: now.UTC().Truncate(time.Second), Files: len(s.files),
		Cluster: verified.State.Cluster, Layout: verified.Layout.Name, Generation: verified.State.Generation,
	}
	s.KeysElsewhere, err = verified.Keys.Elsewhere()
	return s, err
}

// skipped reports what no backup holds. A restored lease would hold runs up, and only root can read the
// lost+found of a volume. A kubeconfig's tarball has a user's key, and its task makes it again.
func skipped(name string) bool {
	return slices.Contains([]string{ManifestFile, cadir.LeaseFile, "lost+found"}, name) ||
		path.Dir(name) == cadir.KubeconfigsDir && path.Ext(name) == ".tgz"
}

// read follows links, since a key that lives elsewhere is needed all the same.
func read(dir string) (*Snapshot, error) {
	s := &Snapshot{files: files{}}
	left := int64(MaxSize)
	var walk func(rel string, above []fs.FileInfo) error
	walk = func(rel string, above []fs.FileInfo) error {
		full := filepath.Join(dir, rel)
		info, err := os.Stat(full)
		switch {
		case errors.Is(err, fs.ErrNotExist) && rel != ".":
			return nil // A dangling link. If it stood for a CA's file, that is missed later.
		case err != nil:
			return err
		case len(s.files)+len(s.folders) >= MaxFiles || info.Size() > left || len(rel) > maxPath || !fs.ValidPath(rel):
			return fmt.Errorf("%q is past a backup's limits (%d bytes, %d files, UTF-8 paths of %d bytes); move away what is not the CA's", full, MaxSize, MaxFiles, maxPath)
		case info.Mode().IsRegular() && rel == cadir.LedgerFile:
			extent, _, _ := disk.Read(filepath.Join(dir, cadir.ExtentFile), cadir.MaxIndexSize) // ReadExtent allows for its absence.
			s.ledger, err = ledger.OpenFile(full, ledger.ReadExtent(extent))
			s.files[rel], left = disk.File{Mode: info.Mode().Perm()}, left-info.Size()
			return err
		case info.Mode().IsRegular() && rel != ".":
			data, _, err := disk.Read(full, left)
			s.files[rel], left = disk.File{Data: data, Mode: info.Mode().Perm()}, left-int64(len(data))
			return err
		case rel != "." && (!info.IsDir() || slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) })):
			return nil
		case rel != ".":
			s.folders = append(s.folders, rel)
		}
		entries, err := os.ReadDir(full)
		for _, e := range entries {
			if name := path.Join(rel, e.Name()); err == nil && !disk.Own(e.Name()) && !skipped(name) {
				err = walk(name, append(above, info))
			}
		}
		return err
	}
	if err := walk(".", nil); err != nil {
		return nil, fmt.Errorf("cannot read the CA directory: %w", err)
	}
	return s, nil
}

// verify checks all that can be checked without the keys' passphrase.
func (f files) verify(name string) (*store.Store, error) {
	s, err := store.FromFiles(name, f)
	if err != nil {
		return nil, err
	}
	found := false
	for _, row := range s.Layout.CAs {
		has, err := s.CAs.Verify(row.Name)
		if err != nil {
			return nil, err
		}
		found = found || has || s.Keys.Has(store.Requested(row.Key))
	}
	if !found {
		return nil, fmt.Errorf("there is no CA in %s; give the folder that pki_ca_dir names", name)
	}
	for _, row := range s.Layout.Secrets {
		if _, err := s.Secrets.Get(row.Name); err != nil {
			return nil, err
		}
	}
	_, hostsErr := s.Hosts()
	_, revokedErr := s.Ledger.Revocations()
	return s, cmp.Or(hostsErr, revokedErr)
}
