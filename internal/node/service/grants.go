package service

import (
	"context"
	"errors"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

func grants(ctx context.Context, q wire.Grants, m *machine, client *kubeapi.Client) (out wire.Granted, err error) {
	out.Now = m.now()
	if out.Grants, out.Others, err = client.Grants(ctx, q.User); err == nil && q.Role.Name != "" {
		out.Missing, err = client.Missing(ctx, q.Role)
	}
	return out, err
}

func bind(ctx context.Context, b wire.Bind, _ *machine, client *kubeapi.Client) (wire.Done, error) {
	return wire.Done{}, client.Bind(ctx, b.Grant)
}

func unbind(ctx context.Context, u wire.Unbind, _ *machine, client *kubeapi.Client) (_ wire.Done, err error) {
	for _, g := range u.Grants {
		err = errors.Join(err, client.Unbind(ctx, g))
	}
	return wire.Done{}, err
}
