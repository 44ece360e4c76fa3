package service

import (
	"context"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
	"github.com/certwright/certwright/internal/sys/clock"
)

// Handlers has every message about services.
var Handlers = []wire.Handler{
	reading(look), reading(checkRelease), reading(inquire), reading(scan), reading(oldPods), reading(siblings), reading(tokens), reading(staleTokens),
	reading(inspectAdmission), reading(planAdmission), writing(setAdmission),
	reading(grants), remote(bind), remote(unbind),
	writing(restartServices), writing(awaitServices), writing(reloadServices), writing(prepare), writing(publish), writing(extendTrust), writing(distrust), writing(evict), writing(rewrite), writing(sealingKey), writing(stage), writing(encrypt),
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
