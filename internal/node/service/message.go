package service

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
)

// handlers has every message. Those that only read take no lock, and run in check mode too.
var handlers = []handler{
	reading(look), reading(checkRelease), reading(inquire), reading(scan), reading(oldPods), reading(siblings), reading(tokens), reading(staleTokens),
	writing(restartServices), writing(awaitServices), writing(prepare), writing(publish), writing(distrust), writing(evict), writing(rewrite), writing(sealingKey), writing(stage), writing(encrypt),
}

type handler struct {
	action string
	reads  bool
	do     func(context.Context, *machine, []byte) (any, error)
}

func writing[M wire.Message[A], A any](do func(context.Context, M, *machine) (A, error)) handler {
	return handler{action: wire.NameOf(reflect.TypeFor[M]()), do: func(ctx context.Context, m *machine, body []byte) (any, error) {
		var message M
		if err := json.Unmarshal(body, &message); err != nil {
			return nil, fmt.Errorf("the message is damaged: %w", err)
		}
		return do(ctx, message, m)
	}}
}

func reading[M wire.Message[A], A any](do func(context.Context, M, *machine) (A, error)) handler {
	h := writing(do)
	h.reads = true
	return h
}

// Do answers a message. With an error it may also return what it had done by then.
func Do(ctx context.Context, e *wire.Envelope, check bool) (*wire.Reply[any], error) {
	for _, h := range handlers {
		if h.action != e.Action {
			continue
		}
		reply := &wire.Reply[any]{}
		if check && !h.reads {
			return reply, nil
		}
		session, err := files.Open(e.Host, e.View, h.reads)
		if err != nil {
			return nil, err
		}
		defer session.Close()
		reply.Answer, err = h.do(ctx, &machine{&e.Context, session, &reply.Effects}, e.Body)
		reply.Pending = session.Pending()
		return reply, err
	}
	return nil, fmt.Errorf("%q is not a message", e.Action)
}
