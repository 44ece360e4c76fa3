package files

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/probe"
	"github.com/certwright/certwright/internal/sys/proc"
)

// forgetRestarted clears the pending restarts that someone else has provably done since, or that have become needless.
func (s *state) forgetRestarted(w *layout.Want) (forgot bool) {
	forgot = s.noteDeclared(w, false)
	if w.Host.RestartsClient && !s.Untended.IsZero() {
		s.needRestart([]string{layout.ServiceClient}, s.Untended)
		s.Untended, forgot = time.Time{}, true
	}
	for service, since := range s.Pending {
		if restartedSince(w, service, switched(w, service, since)) {
			s.forget(service)
			forgot = true
		}
	}
	reloaded, _ := s.forgetReloaded(w)
	return forgot || len(reloaded) > 0
}

// switched returns when the install that began at since had put the service's last file in place.
func switched(w *layout.Want, service string, since time.Time) time.Time {
	// A later change is not the install's: k3s rewrites files at each start.
	const longestInstall = 30 * time.Second
	last := since
	for _, path := range w.FilesOf(service) {
		var stat unix.Stat_t
		if unix.Stat(path, &stat) != nil {
			continue
		}
		if changed := time.Unix(stat.Ctim.Unix()); changed.After(last) && changed.Sub(since) < longestInstall {
			last = changed
		}
	}
	return last
}

func restartedSince(w *layout.Want, service string, since time.Time) bool {
	if proc.Boot().After(since) {
		return true
	}
	processes := Processes(w, service)
	return len(processes) > 0 && !slices.ContainsFunc(processes, func(p proc.Process) bool { return !p.Started().After(since) })
}

// Processes returns those of a service: the ones that name its files or, failing that, hold its port.
func Processes(w *layout.Want, service string) []proc.Process {
	processes := proc.Running(service, w.FilesOf(service))
	for _, l := range w.UsualListeners() {
		if l.Service == service && len(processes) == 0 && ShowsRestart(l) {
			// Another cluster's program may have the port, so its name must fit too.
			processes = slices.DeleteFunc(proc.Holding(proc.Socket(probe.OnThisHost(context.Background(), l.Address, nil))), func(p proc.Process) bool {
				return !p.Is(strings.TrimSuffix(service, "-events")) && (!w.Layout.Datastore || !p.Is(w.Layout.Program))
			})
		}
	}
	return processes
}

// ShowsRestart reports whether the listener is opened anew whenever its service restarts.
// RKE2 leaves a static pod running if none of its files has changed.
func ShowsRestart(l layout.Listener) bool { return l.Service != layout.ServiceServer || l.CA != "" }

// A Session holds a host's state while its services are worked on, so that no install
// switches files under a restart.
type Session struct {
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
	s, err := claimState(w, false)
	return &Session{Want: w, s: s}, err
}

// Close ends the session.
func (s *Session) Close() { s.s.close() }

// Pending names the services that must restart.
func (s *Session) Pending() []string { return s.s.pending() }

// NeedRestart records that the services must restart.
func (s *Session) NeedRestart(services ...string) error {
	s.s.needRestart(services, time.Now())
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
