package service

import (
	"context"
	"errors"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

func grants(ctx context.Context, q wire.Grants, m *machine) (out wire.Granted, err error) {
	out.Now = clock.Now(ctx)
	err = m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		if out.Grants, out.Others, err = client.Grants(ctx, q.User); err == nil && q.Role.Name != "" {
			out.Missing, err = client.Missing(ctx, q.Role)
		}
		return err
	})
	return out, err
}

func bind(ctx context.Context, b wire.Bind, m *machine) (wire.Done, error) {
	return wire.Done{}, m.withAPI(ctx, func(client *kubeapi.Client) error { return client.Bind(ctx, b.Grant) })
}

func unbind(ctx context.Context, u wire.Unbind, m *machine) (wire.Done, error) {
	return wire.Done{}, m.withAPI(ctx, func(client *kubeapi.Client) (err error) {
		for _, g := range u.Grants {
			err = errors.Join(err, client.Unbind(ctx, g))
		}
		return err
	})
}
