package service

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/host"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/plan"
)

// A Message is one thing that a host is asked, and A is its answer. Answers are safe to log.
type Message[A any] interface {
	do(context.Context, *machine) (A, error)
}

// Done is the answer to a message that has nothing to say beyond its Reply.
type Done struct{}

// handlers has every message. Those that only read take no lock, and run in check mode too.
var handlers = []handler{
	reading[Look](), reading[Release](), reading[Inquire](), reading[Scan](), reading[OldPods](), reading[Siblings](), reading[Tokens](), reading[StaleTokens](),
	writing[Restart](), writing[Await](), writing[Prepare](), writing[Publish](), writing[Distrust](), writing[Evict](), writing[Rewrite](),
	writing[SealingKey](), writing[Stage](), writing[Encrypt](),
}

// Context is what a host is told with every message.
type Context struct {
	Host layout.Host `json:"host"`
	View *plan.View  `json:"view"`
	Settings
	Expect Expect `json:"expect"`
	// Visible are the services whose default listeners other hosts have, so that this one must too.
	Visible []string `json:"visible,omitempty"`
}

// An Envelope carries a message to a host.
type Envelope struct {
	Action string          `json:"action"`
	Body   json.RawMessage `json:"body"`
	Context
}

// Wrap returns the envelope for a message.
func Wrap[A any](message Message[A], c Context) (*Envelope, error) {
	body, err := json.Marshal(message)
	return &Envelope{action(reflect.TypeOf(message)), body, c}, err
}

func action(message reflect.Type) string { return strings.ToLower(message.Name()) }

// A Reply is a message's answer, and what it did to the host even if it failed.
type Reply[A any] struct {
	Answer A `json:"answer"`
	Effects
}

// Effects are what any message may have to report.
type Effects struct {
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	// Restarted are the services that were restarted, and Pending those that still must be.
	Restarted []string `json:"restarted,omitempty"`
	Pending   []string `json:"pending,omitempty"`
	// Absent means that no API server listens where one would be asked.
	Absent bool `json:"absent,omitempty"`
}

type handler struct {
	action string
	reads  bool
	do     func(context.Context, *machine, []byte) (any, error)
}

func writing[M Message[A], A any]() handler {
	return handler{action: action(reflect.TypeFor[M]()), do: func(ctx context.Context, m *machine, body []byte) (any, error) {
		var message M
		if err := json.Unmarshal(body, &message); err != nil {
			return nil, fmt.Errorf("the message is damaged: %w", err)
		}
		return message.do(ctx, m)
	}}
}

func reading[M Message[A], A any]() handler {
	h := writing[M]()
	h.reads = true
	return h
}

// Do answers a message. With an error it may also return what it had done by then.
func Do(ctx context.Context, e *Envelope, check bool) (*Reply[any], error) {
	for _, h := range handlers {
		if h.action != e.Action {
			continue
		}
		reply := &Reply[any]{}
		if check && !h.reads {
			return reply, nil
		}
		session, err := host.Open(e.Host, e.View, h.reads)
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
