// Package transport is the one thing that the engine asks of the network: run a
// module on a host. Ansible's connections and the binary's own SSH both provide it.
package transport

import "context"

// A Transport runs certwright's modules on inventory hosts.
type Transport interface {
	// Call runs "certwright module NAME -" on the host, with the JSON object args as
	// its standard input, and returns the JSON object that it printed. A module that
	// reports failure is not an error here. Args may hold secrets and are never logged.
	//
	// Call is safe for concurrent use, and bounds its own parallelism.
	Call(ctx context.Context, host, module string, args []byte) ([]byte, error)
}

// An UnreachableError means that the host could not be reached or stopped answering.
type UnreachableError struct {
	Host string
	Err  error
}

func (e *UnreachableError) Error() string { return e.Host + " is unreachable: " + e.Err.Error() }

func (e *UnreachableError) Unwrap() error { return e.Err }
