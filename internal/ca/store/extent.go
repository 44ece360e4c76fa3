package store

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
)

// An Extent is the content of ExtentFile, by which a ledger that has lost lines is noticed without reading it.
type Extent struct {
	// Size is the ledger's after the last append, and Lost how many bytes it was short by then.
	Size int64 `json:"size"`
	Lost int64 `json:"lost,omitempty"`
	// Incomplete is set if lost lines were given up, so that not all certificates of the CAs are known.
	Incomplete bool `json:"incomplete,omitempty"`
}

// ReadExtent parses ExtentFile. One that is absent or damaged says nothing.
func ReadExtent(data []byte) (e Extent) {
	if json.Unmarshal(data, &e) != nil {
		return Extent{}
	}
	return e
}

// Bytes returns the file.
func (e Extent) Bytes() []byte { return encode(e) }

// At returns the extent of a ledger that has this size today.
func (e Extent) At(size int64) Extent {
	e.Size, e.Lost = size, e.Lost+max(0, e.Size-size)
	return e
}

// Extent returns the ledger's extent as of now.
func (s *Store) Extent() (Extent, error) {
	if s.extent != nil {
		return *s.extent, nil
	}
	var size int64
	if info, err := os.Stat(s.Abs(cadir.LedgerFile)); err == nil && !s.detached {
		size = info.Size()
	}
	return s.ExtentAt(size)
}

// ExtentAt is Extent for a ledger of this size.
func (s *Store) ExtentAt(size int64) (Extent, error) {
	data, _ := s.Read(cadir.ExtentFile) // ReadExtent allows for its absence.
	e := ReadExtent(data).At(size)
	if e != (Extent{}) {
		return e, nil
	}
	// With no record of its size, the hosts' certificates show that the ledger has had lines.
	hosts, err := s.Hosts()
	if slices.ContainsFunc(slices.Collect(maps.Values(hosts)), func(h *cadir.Host) bool { return h != nil && len(h.Serials) > 0 }) {
		e.Lost = 1
	}
	return e, err
}

// PutExtent replaces the extent.
func (s *Store) PutExtent(e Extent, why string) {
	s.extent = &e
	s.Changes = append(s.Changes, change.Change{Path: s.Abs(cadir.ExtentFile), Action: change.Replace, Reason: change.Content, After: why + "\n"})
}

// Loss says that the ledger has lost lines, and what to do.
func (s *Store) Loss() string {
	return fmt.Sprintf("%s has lost lines, so a revocation or a rotation would miss certificates; bring them back with certwright restore or, "+
		"if no backup has them, run site with pki_adopt: true to record the hosts' certificates again", s.Abs(cadir.LedgerFile))
}

// measure notes a loss before an append would hide it.
func (s *Store) measure() error {
	if len(s.entries) == 0 || s.extent != nil {
		return nil
	}
	hosts := s.hosts
	s.hosts = nil // Only those on disk are evidence.
	e, err := s.Extent()
	s.extent, s.hosts = &e, hosts
	return err
}
