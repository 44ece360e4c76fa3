package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport"
	"github.com/certwright/certwright/internal/core/change"
)

type message struct {
	Call *struct {
		ID   int
		Host string
	}
	Result *taskResult
}

// serve plays the action plugin's part up to its request.
func serve(t *testing.T, request string, operation site.Operation) (replies io.WriteCloser, messages chan message) {
	t.Helper()
	in, replies := io.Pipe()
	read, out := io.Pipe()
	t.Cleanup(func() { _ = replies.Close() })
	go func() {
		_ = out.CloseWithError(Serve(t.Context(), in, out, map[string]site.Operation{"test": operation}))
	}()
	messages = make(chan message, 100)
	go func() {
		for lines := json.NewDecoder(read); ; {
			var m message
			if lines.Decode(&m) != nil {
				return
			}
			messages <- m
		}
	}()
	<-messages
	if _, err := io.WriteString(replies, request+"\n"); err != nil {
		t.Fatal(err)
	}
	return replies, messages
}

func TestCallsAreBoundedByForksAndAnsweredInAnyOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answers := map[string]map[string]any{"a": {"output": "{}"}, "b": {"error": "no route", "unreachable": true}, "c": {"error": "no sudo"}, "d": {"output": "[]"}}
		var got sync.Map
		replies, messages := serve(t, `{"operation": "test", "forks": 2}`, func(ctx context.Context, job *site.Job) (*site.Result, error) {
			var calls sync.WaitGroup
			for host := range answers {
				calls.Go(func() {
					out, err := job.Transport.Call(ctx, host, "module", nil)
					got.Store(host, fmt.Sprint(string(out), err, errors.As(err, new(*transport.UnreachableError))))
				})
			}
			calls.Wait()
			return &site.Result{}, nil
		})
		for range 2 {
			if synctest.Wait(); len(messages) != 2 {
				t.Fatalf("%d calls are open, want 2", len(messages))
			}
			first, second := <-messages, <-messages
			for _, m := range []message{second, first} {
				r := answers[m.Call.Host]
				r["id"] = m.Call.ID
				if err := json.NewEncoder(replies).Encode(r); err != nil {
					t.Fatal(err)
				}
			}
		}
		<-messages
		for host, want := range map[string]string{"a": "{}<nil> false", "b": "b is unreachable: no route true", "c": "no sudo false", "d": "[]<nil> false"} {
			if have, _ := got.Load(host); have != want {
				t.Errorf("host %s got %q, want %q", host, have, want)
			}
		}
	})
}

func TestLosingThePluginEndsCallsAndTheOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replies, messages := serve(t, `{"operation": "test"}`, func(ctx context.Context, job *site.Job) (*site.Result, error) {
			_, err := job.Transport.Call(context.WithoutCancel(ctx), "a", "module", nil)
			<-ctx.Done()
			return nil, err
		})
		<-messages
		_ = replies.Close()
		if result := (<-messages).Result; result.Msg != "the playbook was stopped" {
			t.Errorf("got %+v", result)
		}
	})
}

func TestBadRequestsFailTheTask(t *testing.T) {
	for request, want := range map[string]string{
		`{"operation": "sight"}`: `unknown operation "sight"; the operations are test`,
		`{"operation": "test", "hosts": {"a": {"vars": {"pki_transport": "ssh"}}}}`:       `host a: pki_transport is "ssh"; set it to ansible or direct`,
		`{"operation": "test", "hosts": {"a": {"unresolved": {"pki_transport": "why"}}}}`: `host a: variable pki_transport: why`,
	} {
		_, messages := serve(t, request, nil)
		if result := (<-messages).Result; !result.Failed || result.Msg != want {
			t.Errorf("%s gave %+v", request, result)
		}
	}
}

func TestPresentation(t *testing.T) {
	made := []change.Change{{Path: "/f", Action: change.Create, Reason: change.Missing, After: "new"}}
	const line = "  /f: missing, created"
	type hosts = map[string]*site.HostResult
	for name, c := range map[string]struct {
		check   bool
		hosts   hosts
		err     error
		changed bool
		show    []string
	}{
		"the first host is not changed for another": {hosts: hosts{"a": {}, "b": {Changed: true, Changes: made}}, show: []string{"b changed:", line, "done"}},
		"a change to the CA alone is counted":       {hosts: hosts{"a": {}}, changed: true, show: []string{"done"}},
		"check mode lists the hosts' changes":       {check: true, hosts: hosts{"b": {Changed: true, Changes: made}}, show: []string{"b would change:", line, "done"}},
		"a host outside the batch is not lost":      {hosts: hosts{"z": {Unreachable: true, Msg: "down"}}, changed: true, show: []string{"These hosts failed:\n  z: down", "done"}},
		"a failed operation says what it did": {
			hosts: hosts{"a": {Failed: true, Msg: "stop"}, "b": {Changed: true, Changes: made}}, err: errors.New("stop"), changed: true,
			show: []string{"b changed:", line, "done", "Stopped: 1 host changed, 0 unchanged, 1 failed, 0 unreachable.", "Failed: a"},
		},
	} {
		req := &request{Check: c.check, Selected: []string{"a", "b"}}
		task := present(req, report.NewRun(&site.Job{Inventory: &inventory.Inventory{}, Check: c.check}, &site.Result{Changes: made, Hosts: c.hosts, Report: []string{"done"}}, c.err))
		if task.Changed != c.changed || task.Failed != (task.Hosts == nil) || !strings.HasPrefix(task.Show[0], "CA directory") || !reflect.DeepEqual(task.Show[2:], c.show) {
			t.Errorf("%s: got %+v", name, task)
		}
	}
}
