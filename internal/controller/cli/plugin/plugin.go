package plugin

import (
	"context"
	"encoding/json"
	"errors"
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

// A plugin is the action plugin, as a transport.
type plugin struct {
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

func (p *plugin) send(kind string, message any) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	return p.out.Encode(map[string]any{kind: message})
}

// receive hands out replies until the plugin's output ends.
func (p *plugin) receive() {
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
func (p *plugin) Call(ctx context.Context, host, module string, args []byte) ([]byte, error) {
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
	if p.send("call", call{id, host, module, string(args)}) != nil {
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
