package service

import (
	"context"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
)

// Handlers has every message about services. Those that only read take no lock, and run in check mode too.
var Handlers = []wire.Handler{
	reading(look), reading(checkRelease), reading(inquire), reading(scan), reading(oldPods), reading(siblings), reading(tokens), reading(staleTokens),
	reading(inspectAdmission), reading(planAdmission), writing(setAdmission),
	writing(restartServices), writing(awaitServices), writing(reloadServices), writing(prepare), writing(publish), writing(distrust), writing(evict), writing(rewrite), writing(sealingKey), writing(stage), writing(encrypt),
}

func reading[M wire.ServiceMessage[A], A any](do func(context.Context, M, *machine) (A, error)) wire.Handler {
	return handle(do, true)
}

func writing[M wire.ServiceMessage[A], A any](do func(context.Context, M, *machine) (A, error)) wire.Handler {
	return handle(do, false)
}

// handle opens the host for a message. With an error, the reply says what was done by then.
func handle[M wire.ServiceMessage[A], A any](do func(context.Context, M, *machine) (A, error), reads bool) wire.Handler {
	return wire.Handle(func(c wire.Call, m *wire.InContext[M, A]) (*wire.Reply[A], error) {
		reply := &wire.Reply[A]{}
		if c.Check && !reads {
			return reply, nil
		}
		session, err := files.Open(m.Host, m.View, reads)
		if err != nil {
			return nil, err
		}
		defer session.Close()
		reply.Answer, err = do(c, m.Message, &machine{Context: &m.Context, Session: session, out: &reply.Effects, limit: "pki_restart_timeout"})
		reply.Pending = session.Pending()
		return reply, err
	})
}
