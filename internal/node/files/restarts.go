package files

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/certwright/certwright/internal/core/layout"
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
