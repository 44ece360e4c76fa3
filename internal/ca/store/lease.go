package store

import (
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Lease returns the lease, expired or not, or nil.
func (s *Store) Lease() (lease *cadir.Lease, err error) {
	err = s.ReadJSON(cadir.LeaseFile, &lease)
	return lease, err
}

// PutLease sets the lease or, with nil, ends it.
func (s *Store) PutLease(lease *cadir.Lease) {
	s.Files.Add(disk.File{Path: s.Abs(cadir.LeaseFile), Data: cadir.Encode(lease), Mode: 0o600, Remove: lease == nil})
}
