package rotate

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A lease is this run's claim to restart services. The run also locks a file on the
// controller for as long as it lives, so that the next run there need not wait out a dead one's lease.
type lease struct {
	cadir.Lease
	operation string
	held      bool
	pulse     *os.File
}

func pulsePath(id string) string {
	return filepath.Join(os.TempDir(), "certwright-lease-"+filepath.Base(id))
}

func (l *lease) claim(check bool) (err error) {
	if l.ID != "" {
		return nil
	}
	machine, _ := os.Hostname() // The process and the time still tell runs apart.
	l.ID, l.Holder = rand.Text(), fmt.Sprintf("%s on %s (process %d, since %s)", l.operation, machine, os.Getpid(), time.Now().UTC().Format(time.RFC3339))
	if check {
		return nil
	}
	if l.pulse, err = os.OpenFile(pulsePath(l.ID), os.O_CREATE|os.O_EXCL, 0o600); err != nil {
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

// release ends the lease, even after an interruption. If it cannot, the unlocked file stays as the sign.
func (r *run) release(ctx context.Context) {
	pulse := r.lease.pulse
	if pulse == nil {
		return
	}
	r.lease.pulse = nil
	defer disk.Unlock(pulse)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	if _, err := r.step(ctx, wire.Step{Action: wire.LetGo}); err == nil {
		_ = os.Remove(pulse.Name())
	}
}

// A Lease lets an operation of another package restart servers while no renewal or rotation
// does. A nil one, that of a cluster without a CA directory, does nothing.
type Lease struct{ run *run }

// TakeLease takes the lease on restarts if the inventory names a CA host and that has a CA.
// It never makes a CA directory, and leaves f with settings that only read one.
func TakeLease(ctx context.Context, f *site.Run, operation string) (*Lease, error) {
	if f.Cluster.CAHost == "" {
		return nil, nil
	}
	r := &run{Run: f, lease: lease{operation: operation}}
	if r.breakLease = f.Cluster.Vars.Bool("pki_break_lease"); f.Cluster.Vars.Err != nil {
		return nil, f.Cluster.Vars.Err
	}
	// The other settings ask for changes to the directory, which are not this operation's to make.
	all := f.Cluster.Settings
	f.Cluster.Settings = wire.CASettings{Path: all.Path, Layout: all.Layout, Cluster: all.Cluster, RunKey: all.RunKey, Public: true}
	if err := f.Look(ctx); err != nil {
		return nil, fmt.Errorf("cannot tell whether a renewal or rotation is restarting servers: %w. If this cluster has no CA directory, leave pki_ca_host empty", err)
	}
	if len(f.CA.View.CAs) == 0 {
		return nil, nil
	}
	if err := r.hold(ctx); err != nil {
		r.release(ctx)
		return nil, err
	}
	return &Lease{r}, nil
}

// Renew must come before each restart. It fails if another run has taken the lease.
func (l *Lease) Renew(ctx context.Context) error {
	if l == nil {
		return nil
	}
	return l.run.hold(ctx)
}

// Release ends the lease. A second call does nothing.
func (l *Lease) Release(ctx context.Context) {
	if l != nil {
		l.run.release(ctx)
	}
}

// probeAge is well within the hour that a probe's certificate lasts.
const probeAge = 30 * time.Minute

// probes are the clients with which hosts find out whether a listener trusts a new CA. Their key lasts for one run.
type probes struct {
	wanted bool
	key    *ecdsa.PrivateKey
	issued time.Time
}

// hold renews the lease, and the probes if they are wanted and old.
func (r *run) hold(ctx context.Context) (err error) {
	st, p := wire.Step{Action: wire.Hold}, &r.probes
	if p.wanted && time.Since(p.issued) > probeAge {
		if p.key == nil {
			if p.key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
				return err
			}
		}
		// Both forms exist for every P-256 key.
		st.ProbeKey, _ = x509.MarshalPKIXPublicKey(p.key.Public())
		r.expect.ProbeKey, _ = x509.MarshalPKCS8PrivateKey(p.key)
	}
	out, err := r.step(ctx, st)
	if err == nil && st.ProbeKey != nil {
		r.expect.Probes, p.issued = out.Probes, time.Now()
	}
	return err
}
