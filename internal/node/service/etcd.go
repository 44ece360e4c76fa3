package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/listener"
	"github.com/certwright/certwright/internal/sys/probe"
)

func etcdOf(c *listener.Contact) *probe.Etcd {
	return &probe.Etcd{Address: c.Address, TLS: clientOf(c, c.Clients).TLS}
}

// askEtcd asks a client port for the member's health, and for its place in the cluster.
func askEtcd(ctx context.Context, c *listener.Contact) (*wire.EtcdMember, error) {
	etcd := etcdOf(c)
	defer etcd.Close()
	err := etcd.Health(ctx)
	if err != nil && !probe.Answered(err) && !errors.Is(err, context.DeadlineExceeded) {
		// A proxy in front of etcd may pass on only its pages.
		err = healthPage(ctx, c, "/health")
		return &wire.EtcdMember{Healthy: err == nil}, err
	}
	member := &wire.EtcdMember{Healthy: err == nil}
	etcd.Timeout = probe.DefaultTimeout
	var refusal error
	if member.Membership, refusal = etcd.Members(ctx); refusal != nil {
		member.Uncounted = refusal.Error()
	}
	return member, err
}

// lingering is how long a member is given that may be coming back, but cannot be seen to.
const lingering = time.Minute

// linger waits until the services are healthy, or have had the time to be.
func (m *machine) linger(ctx context.Context, services []string) {
	within(ctx, min(lingering, cmp.Or(m.Timeout, lingering)), func() bool {
		return fault(m.examine(ctx, services, false), false) == nil
	})
}

// untold is the fault of a member that takes connections, and says neither that it is well nor that it is not.
func untold(c *listener.Contact) error {
	why := "it answers neither gRPC nor /health"
	if c.Result.Refusal != nil {
		why = fmt.Sprintf("it does not take this host's client certificate (%v)", c.Result.Refusal)
	}
	return fmt.Errorf("its health cannot be told, since %s; pki_health_command can tell it", why)
}
