package files

import (
	"cmp"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/install"
)

// A Keeper is a host's state folder, locked for a caller that plans its own files.
type Keeper struct{ state *state }

// Keep takes the state folder dir, which it makes if need be.
func Keep(dir string) (Keeper, error) {
	s := &state{dir: dir}
	err := checkPrivate(dir)
	if err == nil {
		err = s.claim()
	}
	if err != nil {
		s.close()
	}
	return Keeper{s}, err
}

// Close releases the folder.
func (k Keeper) Close() { k.state.close() }

// SealingKey returns the key to which the CA host seals, which it makes if need be.
func (k Keeper) SealingKey() (bundle.Key, error) { return k.state.needSealingKey() }

// Install switches a job's files together, and keeps those that it replaces.
func (k Keeper) Install(job *install.Job) error { return k.state.install(job) }

// install also removes some files, if it writes any.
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
