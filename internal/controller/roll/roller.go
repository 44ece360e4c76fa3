package roll

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
)

// probeAge is well within the hour that a probe's certificate lasts.
const probeAge = 30 * time.Minute

// A Roller takes a fleet through the restarts of one renewal, or of one phase of a rotation.
type Roller struct {
	*Fleet
	// expect is what the services must show, besides serving their leaves.
	expect wire.Expect
	// probeKey is that of the clients with which hosts find out whether a listener trusts a new CA, if they are to.
	probeKey *ecdsa.PrivateKey
	probedAt time.Time
}

// Roller returns a Roller for which a service is up to date only once it shows what expect asks.
func (f *Fleet) Roller(expect wire.Expect) *Roller { return &Roller{Fleet: f, expect: expect} }

// Prober is Roller for a phase in which listeners must also admit a client of each new CA.
func (f *Fleet) Prober(ctx context.Context, expect wire.Expect) (*Roller, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	expect.ProbeKey, _ = x509.MarshalPKCS8PrivateKey(key) // Every P-256 key has this form.
	roller := &Roller{Fleet: f, expect: expect, probeKey: key}
	return roller, roller.hold(ctx)
}

// hold renews the lease, and the probes if they are old.
func (r *Roller) hold(ctx context.Context) error {
	if r.probeKey == nil || clock.Since(ctx, r.probedAt) <= probeAge {
		return r.Lease.Hold(ctx)
	}
	public, _ := x509.MarshalPKIXPublicKey(r.probeKey.Public()) // Every P-256 key has this form.
	out, err := r.Lease.Step(ctx, wire.Step{Action: wire.Hold, ProbeKey: public})
	if err == nil {
		r.expect.Probes, r.probedAt = out.Probes, clock.Now(ctx)
	}
	return err
}

// Pass does what is due on every host, and fails unless all took part.
func (r *Roller) Pass(ctx context.Context, sc Scope) error {
	tasks, err := r.Agenda(ctx, sc)
	if err == nil {
		err = r.Roll(ctx, tasks, sc)
	}
	return cmp.Or(err, r.Missing())
}
