package service

import (
	"context"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// Handlers has every message about services.
var Handlers = []wire.Handler{
	reading(look), writing(noAnswer(restartServices)), writing(noAnswer(reloadServices)), writing(noAnswer(prepare)),
	reading(overAPI(inquire)), writing(overAPI(publish)), writing(overAPI(extendTrust)), writing(overAPI(distrust)),
	reading(overAPI(oldPods)), reading(overAPI(siblings)), writing(overAPI(evict)), reading(tokens), reading(overAPI(staleTokens)),
	writing(overAPI(rewrite)), reading(scan),
	reading(noAnswer(checkRelease)), writing(sealingKey), writing(noAnswer(stage)), writing(encrypt),
	reading(inspectAdmission), reading(planAdmission), writing(noAnswer(setAdmission)),
	reading(overAPI(grants)), remote(overAPI(bind)), remote(overAPI(unbind)),
}

// reading takes no lock, and runs in check mode too.
func reading[M wire.ServiceMessage[A], A any](do func(context.Context, M, *machine) (A, error)) wire.Handler {
	return handle(do, false, false)
}

func writing[M wire.ServiceMessage[A], A any](do func(context.Context, M, *machine) (A, error)) wire.Handler {
	return handle(do, true, true)
}

// remote changes only objects of the cluster, and so does not wait for the host's lock.
func remote[M wire.ServiceMessage[A], A any](do func(context.Context, M, *machine) (A, error)) wire.Handler {
	return handle(do, true, false)
}

// noAnswer fits a handler whose only answer is that it is done.
func noAnswer[M any](do func(context.Context, M, *machine) error) func(context.Context, M, *machine) (wire.Done, error) {
	return func(ctx context.Context, message M, m *machine) (wire.Done, error) {
		return wire.Done{}, do(ctx, message, m)
	}
}

// overAPI gives a handler an administrator's client.
func overAPI[M, A any](do func(context.Context, M, *machine, *kubeapi.Client) (A, error)) func(context.Context, M, *machine) (A, error) {
	return func(ctx context.Context, message M, m *machine) (answer A, err error) {
		client, err := m.api(ctx)
		if err != nil {
			return answer, err
		}
		defer client.Close()
		return do(ctx, message, m, client)
	}
}

// handle opens the host for a message. With an error, the reply says what was done by then.
func handle[M wire.ServiceMessage[A], A any](do func(context.Context, M, *machine) (A, error), changes, locks bool) wire.Handler {
	return wire.Handle(func(c wire.Call, m *wire.InContext[M, A]) (*wire.Reply[A], error) {
		reply := &wire.Reply[A]{}
		if c.Check && changes {
			return reply, nil
		}
		session, err := files.Open(m.Host, m.View, !locks)
		if err != nil {
			return nil, err
		}
		defer session.Close()
		now := func() time.Time { return clock.Now(c) }
		reply.Answer, err = do(c, m.Message, &machine{Context: &m.Context, Session: session, out: &reply.Effects, limit: "pki_restart_timeout", now: now})
		reply.Pending = session.Pending()
		return reply, err
	})
}
