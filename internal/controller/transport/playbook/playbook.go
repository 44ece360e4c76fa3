// Package playbook is the transport of a run that a playbook started. It has the action
// plugin make each call over Ansible's own connection, unless pki_transport says direct.
package playbook

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/certwright/certwright/internal/controller/transport"
)

// Args and Output are JSON within a string, so that Python passes them on untouched.
type (
	call struct {
		ID     int    `json:"id"`
		Host   string `json:"host"`
		Module string `json:"module"`
		Args   string `json:"args"`
	}
	reply struct {
		ID          int    `json:"id"`
		Output      string `json:"output"`
		Error       string `json:"error"`
		Unreachable bool   `json:"unreachable"`
	}
)

var errGone = errors.New("the playbook was stopped")

// A Conn is the pair of pipes to the action plugin, which carry lines of JSON.
type Conn struct {
	in *json.Decoder
	// slots holds a token for each call that the plugin is working on.
	slots chan struct{}
	gone  chan struct{}

	writing sync.Mutex
	out     *json.Encoder

	mu      sync.Mutex
	lastID  int
	waiting map[int]chan reply
}

// NewConn returns a connection that reads the plugin's output from in.
func NewConn(in io.Reader, out io.Writer) *Conn {
	p := &Conn{in: json.NewDecoder(in), out: json.NewEncoder(out), waiting: map[int]chan reply{}, gone: make(chan struct{})}
	p.in.UseNumber()
	return p
}

// Read decodes the plugin's next line. It may be used only before Listen.
func (p *Conn) Read(message any) error { return p.in.Decode(message) }

// Listen allows forks calls at a time. It calls gone when the plugin's output ends.
func (p *Conn) Listen(forks int, gone func()) {
	p.slots = make(chan struct{}, max(forks, 1))
	go func() {
		p.receive()
		gone()
	}()
}

// Send writes one line to the plugin.
func (p *Conn) Send(kind string, message any) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.out.Encode(map[string]any{kind: message})
}

// receive hands out replies until the plugin's output ends.
func (p *Conn) receive() {
	defer close(p.gone)
	for {
		var r reply
		if p.in.Decode(&r) != nil {
			return
		}
		p.mu.Lock()
		caller, ok := p.waiting[r.ID]
		delete(p.waiting, r.ID)
		p.mu.Unlock()
		if ok {
			caller <- r
			<-p.slots
		}
	}
}

// Call implements transport.Transport.
func (p *Conn) Call(ctx context.Context, host, module string, args []byte) ([]byte, error) {
	select {
	case p.slots <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.gone:
		return nil, errGone
	}
	// A free slot may win the select against a context that has ended.
	if ctx.Err() != nil {
		<-p.slots
		return nil, ctx.Err()
	}

	answer := make(chan reply, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	p.waiting[id] = answer
	p.mu.Unlock()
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
		return nil, ctx.Err()
	case <-p.gone:
		return nil, errGone
	}
}
