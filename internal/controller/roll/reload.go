package roll

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/wire"
)

// commanded reports whether a service is the reload command of a declared certificate.
func (m *Member) commanded(service string) bool { return m.Want.Service(service).Command != "" }

// stops returns the task's services that are restarted, rather than told by a command of their own.
func (t *Task) stops() []string { return slices.DeleteFunc(slices.Clone(t.Restart), t.commanded) }

// runReloads runs each of the task's reload commands once. One that fails stays pending and
// fails the host, but says nothing of the cluster's health, so the run goes on.
func (f *Fleet) runReloads(ctx context.Context, t *Task) {
	var failures error
	for todo := slices.DeleteFunc(slices.Clone(t.Restart), func(s string) bool { return !t.commanded(s) }); len(todo) > 0; {
		command := t.Want.Service(todo[0]).Command
		same := func(s string) bool { return t.Want.Service(s).Command == command }
		group := slices.DeleteFunc(slices.Clone(todo), func(s string) bool { return !same(s) })
		todo = slices.DeleteFunc(todo, same)
		f.Announce("%s: run %s", t.Name, list(group))
		reply, err := Ask(ctx, f, t.Member, wire.Reload{Services: group})
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s stays pending: %w", list(group), err))
			continue
		}
		result := f.HostResult(t.Name)
		result.Changed = true
		result.SetPending(reply.Pending)
		f.Say("%s: ran %s", t.Name, list(group))
	}
	if failures != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.Behind[t.Name] = errors.Join(f.Behind[t.Name], failures)
	}
}
