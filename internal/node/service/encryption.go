package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/kubeapi"
	"github.com/certwright/certwright/internal/sys/listener"
)

// slice is how long one call works through a long list before it reports back.
const slice = time.Minute

func rewrite(ctx context.Context, r wire.Rewrite, _ *machine, client *kubeapi.Client) (out wire.Rewritten, err error) {
	out.Count, out.Cursor, err = client.Rewrite(ctx, r.Resource, r.Cursor, slice)
	return out, err
}

func scan(ctx context.Context, s wire.ScanEtcd, m *machine) (wire.Scanned, error) {
	var failure error
	for _, c := range listener.All(ctx, m.Want) {
		if c.Shake(ctx); !c.IsEtcd() || c.Service == layout.ServiceEtcdEvents {
			continue
		}
		etcd := etcdOf(c)
		etcd.Timeout = slice
		found, next, err := etcd.Scan(ctx, s.Prefixes, s.Cursor, slice)
		if etcd.Close(); err == nil {
			return wire.Scanned{Found: found, Next: next}, nil
		}
		failure = cmp.Or(failure, fmt.Errorf("etcd at %s: %w", c.Address, err))
	}
	return wire.Scanned{}, cmp.Or(failure, errors.New("no etcd member listens here"))
}
