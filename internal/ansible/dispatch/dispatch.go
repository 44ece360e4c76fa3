// Package dispatch is the way into a binary on any machine: it finds the module or message
// that is asked for, and runs it.
package dispatch

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/launch/frame"
)

// Version is the release of the binaries and of the collection.
const Version = "0.1.0"

// A Table is all that one binary can be asked: the modules that users call, and the private messages of the roles.
type Table struct {
	Modules  []ansible.Module
	Messages []wire.Handler
}

// Serve is a binary's command "module NAME FILE". It prints the result, and reports whether all went well.
func (t Table) Serve(ctx context.Context, name, file string, stdin io.Reader, stdout io.Writer) (ok bool) {
	prefix := frame.Prefix()
	var args, out []byte
	err := frame.RestoreWorkingDir()
	if err == nil {
		args, err = ansible.ReadArgs(file, stdin)
	}
	if err == nil {
		out, ok = t.Run(ctx, name, args)
	} else {
		out = refusal(name, fmt.Errorf("%s: %w", name, err))
	}
	_, err = stdout.Write(slices.Concat([]byte(prefix), out, []byte("\n")))
	return ok && err == nil
}

// Run runs the named module or answers the named message. It returns JSON, and whether all went well.
func (t Table) Run(ctx context.Context, name string, args []byte) (out []byte, ok bool) {
	for _, h := range t.Messages {
		if h.Name == name {
			return h.Respond(ctx, args, time.Now())
		}
	}
	var names []string
	for _, m := range t.Modules {
		if m.Name == strings.TrimPrefix(name, "certwright.kube.") {
			return m.Run(ctx, args)
		}
		if !m.Private() {
			names = append(names, m.Name)
		}
	}
	hint := "the modules are " + strings.Join(names, ", ")
	if near := words.Nearest(name, names); near != "" {
		hint = fmt.Sprintf("did you mean %q?", near)
	}
	return refusal(name, fmt.Errorf("unknown module %q; %s", name, hint)), false
}

// refusal is a failure in the form that the caller of name expects.
func refusal(name string, err error) []byte {
	if strings.HasPrefix(name, wire.NodePrefix) || strings.HasPrefix(name, wire.CAPrefix) {
		return wire.Failure(err)
	}
	return ansible.Failure(err.Error())
}
