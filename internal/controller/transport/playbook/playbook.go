// Package playbook is the transport of a run that a playbook started. It has the action
// plugin make each call over Ansible's own connection, unless pki_transport says direct.
package playbook

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/certwright/certwright/internal/controller/transport"
)

// Args and Output are JSON within a string, so that Python passes them on untouched.
type (
	call struct {
		ID     int64  `json:"id"`
		Host   string `json:"host"`
		Module string `json:"module"`
		Args   string `json:"args"`
	}
	reply struct {
		ID          int64  `json:"id"`
		Output      string `json:"output"`
		Error       string `json:"error"`
		Unreachable bool   `json:"unreachable"`
	}
)

var errGone = errors.New("the playbook was stopped")

// A Conn is the pair of pipes to the action plugin, which carry lines of JSON.
type Conn struct {
	in *json.Decoder
	// slots are taken by the calls that the plugin is working on, which wait by ID for their replies.
	slots   *semaphore.Weighted
	waiting sync.Map
	lastID  atomic.Int64
	// life ends with the plugin's output.
	life context.Context

	writing sync.Mutex
	out     *json.Encoder
}

// NewConn returns a connection that reads the plugin's output from in.
func NewConn(in io.Reader, out io.Writer) *Conn {
	p := &Conn{in: json.NewDecoder(in), out: json.NewEncoder(out)}
	p.in.UseNumber()
	return p
}

// Read decodes the plugin's next line. It may be used only before Listen.
func (p *Conn) Read(message any) error { return p.in.Decode(message) }

// Listen allows forks calls at a time. It calls gone when the plugin's output ends.
func (p *Conn) Listen(forks int, gone func()) {
	life, end := context.WithCancel(context.Background())
	p.slots, p.life = semaphore.NewWeighted(int64(max(forks, 1))), life
	go func() {
		defer gone()
		defer end()
		for r := (reply{}); p.in.Decode(&r) == nil; r = (reply{}) {
			if caller, ok := p.waiting.LoadAndDelete(r.ID); ok {
				caller.(chan reply) <- r
				p.slots.Release(1)
			}
		}
	}()
}

// Send writes one line to the plugin.
func (p *Conn) Send(kind string, message any) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.out.Encode(map[string]any{kind: message})
}

// Call implements transport.Transport.
func (p *Conn) Call(ctx context.Context, host, module string, args []byte) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.life, func() { cancel(errGone) })()
	if p.slots.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	id, answer := p.lastID.Add(1), make(chan reply, 1)
	p.waiting.Store(id, answer)
	if p.Send("call", call{id, host, module, string(args)}) != nil {
		return nil, errGone
	}

	select {
	case r := <-answer:
		switch {
		case r.Unreachable:
			return nil, &transport.UnreachableError{Host: host, Err: errors.New(r.Error)}
		case r.Error != "":
			return nil, errors.New(r.Error)
		}
		return []byte(r.Output), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
