package wire_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/wire"
)

// send carries a message to a handler, and its answer back, as bytes.
func send(t *testing.T, do func(wire.Call, *wire.Rollback) (*wire.Installed, error)) (*wire.Installed, error) {
	t.Helper()
	h, message := wire.Handle(do), wire.Rollback{SinceRestart: true}
	request, err := json.Marshal(wire.Request[any]{Message: message, Check: true})
	if err != nil || h.Name != "node.rollback" || h.Name != wire.Name(&message) {
		t.Fatalf("the handler is called %s (%v)", h.Name, err)
	}
	response, _ := h.Respond(t.Context(), request, time.Now())
	return wire.Decode[*wire.Installed](h.Name, response)
}

func TestAProblemCrossesWithItsCodeAndWhatWasDone(t *testing.T) {
	got, err := send(t, func(c wire.Call, m *wire.Rollback) (*wire.Installed, error) {
		cause := problem.New(problem.Damaged, "/state", "it is cut short").Fix("remove it")
		return &wire.Installed{Pending: []string{fmt.Sprint(c.Check, c.Diff, m.SinceRestart)}}, fmt.Errorf("undo: %w", cause)
	})
	p, _ := errors.AsType[*problem.Problem](fmt.Errorf("host a: %w", err))
	want := problem.Problem{Code: problem.Damaged, Path: "/state", Message: "undo: it is cut short; remove it", WayOut: "remove it"}
	if p == nil || *p != want || got.Pending[0] != "true false true" {
		t.Errorf("got %+v and %#v", got, p)
	}
}

func TestABadAnswerIsAnError(t *testing.T) {
	const token = "K10" + "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef" + "::server:hunter2"
	for want, do := range map[string]func() error{
		"is empty":       func() error { return nil },
		"which is a bug": func() error { panic("oops") },
		"not shown":      func() error { return errors.New("cannot parse " + token) },
	} {
		_, err := send(t, func(wire.Call, *wire.Rollback) (*wire.Installed, error) { return nil, do() })
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
