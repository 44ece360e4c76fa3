package roll

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Lease is a run's claim to restart services. The run also locks a file on the controller
// for as long as it lives, so that the next run there need not wait out a dead one's lease.
// A nil Lease, that of a cluster without a CA directory, can be held and released to no effect.
type Lease struct {
	run       *site.Run
	operation string
	// breaks is the user's word that another run's lease may be taken over.
	breaks bool

	record cadir.Lease
	held   bool
	pulse  *os.File
}

// Held reports whether the CA host has granted the lease.
func (l *Lease) Held() bool { return l.held }

// Hold takes or renews the lease. It fails if another run has it.
func (l *Lease) Hold(ctx context.Context) error {
	if l == nil {
		return nil
	}
	_, err := l.Step(ctx, wire.Step{Action: wire.Hold})
	return err
}

// Step takes a step in the CA directory, under the lease.
func (l *Lease) Step(ctx context.Context, st wire.Step) (*wire.Stepped, error) {
	if err := l.claim(ctx); err != nil {
		return nil, err
	}
	st.CASettings, st.Lease = l.run.Settings, l.record
	for {
		out, err := site.AskCA(ctx, l.run, st)
		if err != nil {
			return nil, err
		}
		switch {
		case out.HeldBy == nil:
			l.held = true
			l.run.Result.Changes = append(l.run.Result.Changes, out.Changes...)
			l.run.Warn(out.Warnings...)
			return out, nil
		case l.held:
			return nil, fmt.Errorf("%s has taken the lease on restarts from this run, which therefore stops", out.HeldBy.Holder)
		case st.Break == "" && (l.breaks || orphaned(out.HeldBy)):
			st.Break = out.HeldBy.ID
		default:
			return nil, fmt.Errorf("%s holds the lease on restarts, until %s at the latest; wait for it or, if that run is dead, set pki_break_lease: true",
				out.HeldBy.Holder, out.HeldBy.Until.Format(time.RFC3339))
		}
	}
}

func pulsePath(id string) string {
	return filepath.Join(os.TempDir(), "certwright-lease-"+filepath.Base(id))
}

func (l *Lease) claim(ctx context.Context) (err error) {
	if l.record.ID != "" {
		return nil
	}
	machine, _ := os.Hostname() // The process and the time still tell runs apart.
	l.record.ID, l.record.Holder = rand.Text(), fmt.Sprintf("%s on %s (process %d, since %s)", l.operation, machine, os.Getpid(), clock.Now(ctx).UTC().Format(time.RFC3339))
	if l.run.Check {
		return nil
	}
	if l.pulse, err = os.OpenFile(pulsePath(l.record.ID), os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return fmt.Errorf("cannot mark this run as alive: %w; set TMPDIR to a folder that can be written", err)
	}
	return syscall.Flock(int(l.pulse.Fd()), syscall.LOCK_EX)
}

// orphaned reports whether a lease is that of a run on this controller which has ended.
func orphaned(l *cadir.Lease) bool {
	pulse, err := os.Open(pulsePath(l.ID))
	if err != nil {
		return false
	}
	defer disk.Unlock(pulse)
	// A shared lock, so that two runs that ask at once do not take each other for the holder.
	return syscall.Flock(int(pulse.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil
}

// Release ends the lease, even after an interruption. If it cannot, the unlocked file stays as the sign.
// A second call does nothing.
func (l *Lease) Release(ctx context.Context) {
	if l == nil || l.pulse == nil {
		return
	}
	pulse := l.pulse
	l.pulse = nil
	defer disk.Unlock(pulse)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if _, err := l.Step(ctx, wire.Step{Action: wire.LetGo}); err == nil {
		_ = os.Remove(pulse.Name())
	}
}

// Borrow returns the lease for an operation that needs no CA directory, and is not to make or
// change one. It is nil unless the inventory names a CA host and that has a CA.
func (f *Fleet) Borrow(ctx context.Context) (*Lease, error) {
	if f.Cluster.CAHost == "" {
		return nil, nil
	}
	reader := f.With(func(s *wire.CASettings) {
		*s = wire.CASettings{Path: s.Path, Layout: s.Layout, Cluster: s.Cluster, RunKey: s.RunKey, Public: true}
	})
	if err := reader.LookPublicly(ctx); err != nil {
		return nil, fmt.Errorf("cannot tell whether a renewal or rotation is restarting servers: %w. If this cluster has no CA directory, leave pki_ca_host empty", err)
	}
	if len(reader.CA.View.CAs) == 0 {
		return nil, nil
	}
	return &Lease{run: reader, operation: f.Lease.operation, breaks: f.Lease.breaks}, nil
}
