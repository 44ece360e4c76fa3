// Package wire has every message that the controller sends to another machine, and its
// answer. It only describes them: site.Ask sends a message, and the tables node.Handlers
// and ca.Handlers answer it.
//
// A new message is a type and a row. The type embeds toNode, toCA or toServices, which
// says who answers it and with what:
//
//	type Survey struct {
//		toNode[*Surveyed]
//		Host layout.Host `json:"host"`
//	}
//
// The row is wire.Handle(func(c wire.Call, m *wire.Survey) (*wire.Surveyed, error) {…}).
//
// The files are named for who answers: ca_*, node_* and services_*. A conversation with
// both the CA host and a node, such as deploy, has a file to itself.
//
// Both ends are always the same build, so a message may change freely. A message may hold
// secrets and is never logged. An answer must hold none in the clear.
package wire

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/shown"
)

// A Message is one thing that a machine is asked, and A is its answer.
type Message[A any] interface {
	// name is what the message is called between machines, given its Go type.
	name(reflect.Type) string
	answer(A)
}

// A message's name starts with the kind of machine that answers it. No module's name has a dot.
const (
	NodePrefix = "node."
	CAPrefix   = "ca."
)

// toNode marks a message for a cluster host.
type toNode[A any] struct{}

func (toNode[A]) name(t reflect.Type) string { return NodePrefix + strings.ToLower(t.Name()) }
func (toNode[A]) answer(A)                   {}

// toCA marks a message for the CA host.
type toCA[A any] struct{}

func (toCA[A]) name(t reflect.Type) string { return CAPrefix + strings.ToLower(t.Name()) }
func (toCA[A]) answer(A)                   {}

// Name returns what a message is called between machines, such as node.survey.
func Name[A any](m Message[A]) string { return m.name(typeOf(m)) }

func typeOf(m any) reflect.Type { return reflect.Indirect(reflect.ValueOf(m)).Type() }

// Done is the answer to a message that has nothing to say.
type Done struct{}

// A Request is a message as it travels.
type Request[M any] struct {
	Message M    `json:"message"`
	Check   bool `json:"check,omitempty"`
	Diff    bool `json:"diff,omitempty"`
}

// A Response is an answer as it travels. With a Problem, Answer may say what was done by then.
type Response[A any] struct {
	Answer  A                `json:"answer"`
	Problem *problem.Problem `json:"problem,omitempty"`
}

// Decode reads the response to the named message. Its error is the other machine's
// *problem.Problem, if that had one. Without an error, an answer that is a pointer is not nil.
func Decode[A any](name string, data []byte) (A, error) {
	var r Response[A]
	err := json.Unmarshal(data, &r)
	switch v := reflect.ValueOf(r.Answer); {
	case r.Problem != nil:
		return r.Answer, r.Problem
	case err != nil:
		return r.Answer, fmt.Errorf("the answer to %s is damaged: %w", name, err)
	case v.Kind() == reflect.Pointer && v.IsNil():
		return r.Answer, fmt.Errorf("the answer to %s is empty", name)
	}
	return r.Answer, nil
}

// A Call is the answering of one message.
type Call struct {
	context.Context
	// Check forbids writing. Diff asks for each change's Before and After.
	Check, Diff bool
	// Now is the time on the machine that answers.
	Now time.Time
}

// A Handler answers one kind of message.
type Handler struct {
	Name string
	do   func(c Call, message []byte) (any, error)
}

// Handle returns the handler for messages of type M.
func Handle[M Message[A], A any](do func(Call, *M) (A, error)) Handler {
	return Handler{Name(*new(M)), func(c Call, data []byte) (any, error) {
		m := new(M)
		if err := json.Unmarshal(data, m); err != nil {
			return nil, fmt.Errorf("the message is damaged: %w", err)
		}
		return do(c, m)
	}}
}

// Respond returns the Response to a Request, and whether it is without a Problem.
func (h Handler) Respond(ctx context.Context, request []byte, now time.Time) (response []byte, ok bool) {
	defer func() {
		if p := recover(); p != nil {
			response, ok = Failure(fmt.Errorf("%s stopped on an internal error, which is a bug: %v", h.Name, p)), false
		}
	}()
	var r Request[json.RawMessage]
	if json.Unmarshal(request, &r) != nil || r.Message == nil {
		// The parser's own words quote the input, which may be a secret.
		return Failure(fmt.Errorf("the request for %s is damaged", h.Name)), false
	}
	answer, failure := h.do(Call{ctx, r.Check, r.Diff, now}, r.Message)
	response, err := json.Marshal(Response[any]{answer, printable(failure)})
	if err != nil {
		return Failure(fmt.Errorf("%s cannot encode its answer: %w", h.Name, err)), false
	}
	return response, failure == nil
}

// Failure is the Response of a machine that did nothing.
func Failure(err error) []byte {
	response, _ := json.Marshal(Response[any]{Problem: printable(err)}) // Strings always encode.
	return response
}

func printable(err error) *problem.Problem {
	p := problem.Of(err)
	if p != nil {
		p.Message, p.WayOut = shown.Text(p.Message), shown.Text(p.WayOut)
	}
	return p
}
