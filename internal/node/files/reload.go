package files

import (
	"context"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/proc"
)

const (
	// reloadPatience is how long a service may go on serving a certificate that has just been replaced.
	reloadPatience = 10 * time.Second
	reloadPause    = 100 * time.Millisecond
)

// expectReload is needRestart for files that the services may take by themselves. One that
// must restart for an earlier change still must.
func (s *state) expectReload(services []string, now time.Time) {
	mustRestart := plan.Without(s.pending(), s.Reloading)
	s.needRestart(services, now)
	s.Reloading = layout.InOrder(s.Reloading, plan.Without(services, mustRestart))
}

// sight returns those of the services that have a listener open, and of those the ones that
// run with the files on disk. lagging has what the others serve.
func sight(w *layout.Want, services []string) (visible, current []string, lagging plan.Certs) {
	if len(services) == 0 {
		return nil, nil, nil
	}
	ctx := context.Background()
	var behind []string
	for _, c := range listener.All(ctx, w) {
		if c.SelfManaged || (c.Service != "" && !slices.Contains(services, c.Service)) {
			continue
		}
		if c.Shake(ctx); c.Closed() {
			continue
		}
		// A port that cannot be told apart may be any service's.
		owners := services
		if c.Service != "" {
			owners, visible = []string{c.Service}, append(visible, c.Service)
		}
		if c.Lags() {
			lagging = append(lagging, c.Served())
		}
		if c.Err != nil || c.Lags() {
			behind = append(behind, owners...)
		}
	}
	visible = slices.DeleteFunc(layout.InOrder(visible), func(service string) bool {
		return !slices.Contains(services, service) || !seesItsFiles(w, service)
	})
	return visible, plan.Without(visible, behind), lagging
}

// seesItsFiles is false for a container into which a pair is mounted file by file, and which so keeps the old one.
func seesItsFiles(w *layout.Want, service string) bool {
	return !slices.ContainsFunc(proc.Running(service, w.FilesOf(service)), func(p proc.Process) bool {
		return slices.ContainsFunc(w.FilesOf(service), p.Mounts)
	})
}

// forgetReloaded clears the pending restarts of the services that are seen to use their new files.
func (s *state) forgetReloaded(w *layout.Want) (reloaded []string, lagging plan.Certs) {
	if w.Host.AlwaysRestart {
		return nil, nil
	}
	_, reloaded, lagging = sight(w, s.Reloading)
	s.forget(reloaded...)
	return reloaded, lagging
}

// awaitReloads gives the services time to stop serving what was found before an install, and records those that have.
func (s *state) awaitReloads(f *found) (reloaded []string, err error) {
	var replaced plan.Certs
	for _, file := range f.Files {
		replaced = append(replaced, file.Certs...)
	}
	clock.Wait{Limit: reloadPatience, Pause: reloadPause}.Until(context.Background(), func() bool {
		done, lagging := s.forgetReloaded(f.Want)
		reloaded = append(reloaded, done...)
		return !slices.ContainsFunc(lagging, replaced.Has)
	})
	if len(reloaded) == 0 {
		return nil, nil
	}
	return reloaded, s.save()
}
