package site

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/certwright/certwright/internal/core/wire"
)

// Ask sends a message to a host, in the job's check and diff modes, and returns its answer.
// What went wrong there comes back as a *problem.Problem.
func Ask[A any](ctx context.Context, job *Job, host string, message wire.Message[A]) (answer A, err error) {
	request, err := json.Marshal(wire.Request[any]{Message: message, Check: job.Check, Diff: job.Diff})
	if err != nil {
		return answer, err
	}
	name := wire.Name(message)
	response, err := job.Transport.Call(ctx, host, name, request)
	if err != nil {
		return answer, err
	}
	return wire.Decode[A](name, response)
}

// AskCA is Ask for the CA host, whose name goes in any error.
func AskCA[A any](ctx context.Context, r *Run, message wire.Message[A]) (answer A, err error) {
	if r.Cluster.CAHost == "" {
		return answer, errors.New("pki_ca_host is not set; name the inventory host that keeps the CAs, or localhost. It has no default, so that reordering the inventory cannot move them")
	}
	if answer, err = Ask(ctx, r.Job, r.Cluster.CAHost, message); err != nil {
		err = fmt.Errorf("CA host %s: %w", r.Cluster.CAHost, err)
	}
	return answer, err
}

// AskServices is Ask for a message about a host's services. The reply is never nil.
func AskServices[A any](ctx context.Context, job *Job, c wire.Context, message wire.ServiceMessage[A]) (*wire.Reply[A], error) {
	reply, err := Ask(ctx, job, c.Host.ID, wire.InContext[wire.ServiceMessage[A], A]{Context: c, Message: message})
	return cmp.Or(reply, &wire.Reply[A]{}), err
}
