// Package transport is the one thing that the engine asks of the network: carry a
// message to a host. Ansible's connections and the binary's own SSH both provide it.
package transport

import "context"

// A Transport carries messages to inventory hosts, and their answers back.
type Transport interface {
	// Call runs "certwright module NAME -" on the host, with the JSON object args as
	// its standard input, and returns the JSON object that it printed. A failure that is
	// reported there is not an error here. Args may hold secrets and are never logged.
	//
	// Call is safe for concurrent use, and bounds its own parallelism.
	Call(ctx context.Context, host, module string, args []byte) ([]byte, error)
}

// An Expecter is a Transport that can log in to hosts while a run still waits for the CA host.
type Expecter interface {
	// Expect says that the hosts will soon be called. It returns at once, and runs nothing on them.
	Expect(hosts []string)
}

// Expect tells t of the hosts, if it is an Expecter.
func Expect(t Transport, hosts []string) {
	if e, ok := t.(Expecter); ok {
		e.Expect(hosts)
	}
}

// An UnreachableError means that the host could not be reached or stopped answering.
type UnreachableError struct {
	Host string
	Err  error
}

func (e *UnreachableError) Error() string { return e.Host + " is unreachable: " + e.Err.Error() }

func (e *UnreachableError) Unwrap() error { return e.Err }
