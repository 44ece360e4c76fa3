// Package deployed is the CA host's side of cert_deploy. It describes and seals a tarball for a
// member, records what each member has, and tells a rotation whom it must wait for. It signs
// nothing, and reads no CA's key.
package deployed

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// Record stores what a member has. That takes the place of what it had from the same tarball, or in the same files.
func Record(c wire.Call, m *wire.Record) (wire.Done, error) {
	return wire.Done{}, update(c, &m.Shipment, func(member *cadir.Member) {
		member.Deployments = append(slices.DeleteFunc(member.Deployments, func(old *cadir.Deployment) bool {
			return old.Dest == m.Dest && (old.Src == m.Src || len(plan.Without(old.Files, m.Deployment.Files)) == 0)
		}), &m.Deployment)
	})
}

// update changes a member's record, if the tarball belongs to a CA directory.
func update(c wire.Call, sh *wire.Shipment, do func(*cadir.Member)) error {
	s, err := open(c, sh, true)
	if s == nil {
		return err
	}
	defer s.Close()
	member, err := read(s, sh.Member)
	if err != nil {
		return err
	}
	do(member)
	data, err := json.Marshal(member)
	if err != nil {
		return err
	}
	s.Files.Add(disk.File{Path: s.Abs(fileOf(sh.Member)), Data: data, Mode: 0o600})
	return s.Commit()
}

// open returns the tarball's CA directory, or nil if it has none.
func open(c wire.Call, sh *wire.Shipment, write bool) (*store.Store, error) {
	src, srcErr := disk.ExpandHome(sh.Src)
	dir, err := disk.ExpandHome(sh.CAPath)
	if err := cmp.Or(srcErr, err); err != nil {
		return nil, fmt.Errorf("src or ca_path %w", err)
	}
	if above := replace.Directories(disk.Real(src)); dir == "" && len(above) > 0 {
		dir = above[0]
	}
	switch {
	case dir == "":
		return nil, nil
	case !disk.Exists(filepath.Join(dir, cadir.StateFile)) && !disk.Exists(filepath.Join(dir, cadir.LedgerFile)):
		return nil, fmt.Errorf("ca_path %s is no CA directory; give the one that issued the certificates in %s", dir, src)
	}
	return store.Open(dir, store.Options{Public: true, ReadOnly: c.Check || !write && !disk.NeedsRecovery(dir), Now: c.Now})
}

// fileOf is named by a hash, since an inventory name may hold any character.
func fileOf(member string) string {
	return filepath.Join(cadir.DeployedDir, pki.Sum([]byte(member))[:16]+".json")
}

func read(s *store.Store, name string) (*cadir.Member, error) {
	member := &cadir.Member{Name: name}
	return member, readFile(s, fileOf(name), member)
}

func readFile(s *store.Store, rel string, into *cadir.Member) error {
	if err := s.ReadJSON(rel, into); err != nil || slices.Contains(into.Deployments, nil) {
		return fmt.Errorf("%s cannot be read; remove it, and run cert_deploy again for every member", s.Abs(rel))
	}
	return nil
}

func readAll(s *store.Store) ([]*cadir.Member, error) {
	entries, err := os.ReadDir(s.Abs(cadir.DeployedDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var all []*cadir.Member
	for _, e := range entries {
		if filepath.Ext(e.Name()) != ".json" {
			continue
		}
		member := &cadir.Member{}
		if err := readFile(s, filepath.Join(cadir.DeployedDir, e.Name()), member); err != nil {
			return nil, err
		}
		all = append(all, member)
	}
	return all, nil
}

func find(member *cadir.Member, sh *wire.Shipment) *cadir.Deployment {
	for _, d := range member.Deployments {
		if d.Src == sh.Src && d.Dest == sh.Dest {
			return d
		}
	}
	return nil
}

// Forget drops the records of members, with the directory's next Commit.
func Forget(s *store.Store, members []string) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(members))) {
		if s.Has(fileOf(name)) {
			s.Files.Add(disk.File{Path: s.Abs(fileOf(name)), Remove: true})
		}
	}
}
