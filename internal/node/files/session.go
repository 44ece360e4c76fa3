package files

import (
	"time"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/install"
)

// A Session holds a host's state while its services are worked on, so that no install
// switches files under a restart, or while a caller plans files of its own.
type Session struct {
	// Want is nil in a session from Keep.
	Want *layout.Want
	s    *state
}

// Open starts a session. One that is readOnly takes no lock and can record nothing.
func Open(h layout.Host, view *plan.View, readOnly bool) (*Session, error) {
	w, err := wanted(h, view, nil)
	if err != nil {
		return nil, err
	}
	if readOnly {
		return &Session{Want: w, s: &state{}}, nil
	}
	s, err := claimState(&w.Host, false)
	return &Session{Want: w, s: s}, err
}

// Keep starts a session on the state folder dir, which it makes if need be.
func Keep(dir string) (*Session, error) {
	s := &state{dir: dir}
	return &Session{s: s}, s.open(true)
}

// Close ends the session.
func (s *Session) Close() { s.s.close() }

// Pending names the services that must restart.
func (s *Session) Pending() []string { return s.s.pending() }

// NeedRestart records that the services must restart after now.
func (s *Session) NeedRestart(now time.Time, services ...string) error {
	s.s.needRestart(services, now)
	return s.s.save()
}

// Restarted records that the services have been seen to use their files.
func (s *Session) Restarted(services ...string) error {
	s.s.forget(services...)
	return s.s.save()
}

// SealingKey returns the key to which the host's secrets are sealed, and makes it if need be.
func (s *Session) SealingKey() (bundle.Key, error) { return s.s.needSealingKey() }

// Path returns a place in the host's private folder.
func (s *Session) Path(name string) string { return s.s.path(name) }

// Install switches a job's files together, and keeps those that it replaces.
func (s *Session) Install(job *install.Job) error { return s.s.install(job) }
