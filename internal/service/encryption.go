package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/kubeapi"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/listener"
)

// slice is how long one call works through a long list before it reports back.
const slice = time.Minute

// Rewrite has the API server store a resource's objects again, from Cursor on.
type Rewrite struct {
	Resource string `json:"resource"`
	Cursor   string `json:"cursor,omitempty"`
}

// Rewritten is the answer to Rewrite. Cursor is empty at the end.
type Rewritten struct {
	Count  int    `json:"count"`
	Cursor string `json:"cursor,omitempty"`
}

func (r Rewrite) do(ctx context.Context, m *machine) (out Rewritten, err error) {
	err = m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		out.Count, out.Cursor, err = client.Rewrite(ctx, r.Resource, r.Cursor, slice)
		return err
	})
	return out, err
}

// Scan looks through this host's etcd member for values with one of the prefixes, from Cursor on.
type Scan struct {
	Prefixes []string `json:"prefixes"`
	Cursor   []byte   `json:"cursor,omitempty"`
}

// Scanned is the answer to Scan: some keys, and where to go on. Next is empty at the end.
type Scanned struct {
	Found []string `json:"found,omitempty"`
	Next  []byte   `json:"next,omitempty"`
}

func (s Scan) do(ctx context.Context, m *machine) (Scanned, error) {
	var failure error
	for _, c := range listener.All(ctx, m.Want) {
		if c.Shake(ctx); !c.IsEtcd() || c.Service == layout.ServiceEtcdEvents {
			continue
		}
		etcd := etcdOf(c)
		etcd.Timeout = slice
		found, next, err := etcd.Scan(ctx, s.Prefixes, s.Cursor, slice)
		if etcd.Close(); err == nil {
			return Scanned{found, next}, nil
		}
		failure = cmp.Or(failure, fmt.Errorf("etcd at %s: %w", c.Address, err))
	}
	return Scanned{}, cmp.Or(failure, errors.New("no etcd member listens here"))
}
