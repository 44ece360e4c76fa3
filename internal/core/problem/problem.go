// Package problem is the error that code may act on. A Problem keeps its code, path and
// way out when it crosses to another machine, so that nobody has to read its words.
package problem

import (
	"errors"
	"fmt"
)

// A Code says what kind of problem it is. An ordinary error has none.
type Code string

// The codes.
const (
	// Stale means that a host changed after its survey. A new survey puts that right.
	Stale Code = "stale"
)

// A Problem is what went wrong, where, and what the operator can do about it.
type Problem struct {
	Code Code `json:"code,omitempty"`
	// Path is the file or folder at fault, if there is one.
	Path string `json:"path,omitempty"`
	// Message is the whole sentence, and includes WayOut.
	Message string `json:"message"`
	WayOut  string `json:"way_out,omitempty"`

	cause error
}

// New returns a problem whose message is formatted as by fmt.Errorf. Path may be empty.
func New(code Code, path, format string, args ...any) *Problem {
	cause := fmt.Errorf(format, args...)
	return &Problem{Code: code, Path: path, Message: cause.Error(), cause: cause}
}

// Fix returns the problem with a way out, which also ends its message.
func (p Problem) Fix(format string, args ...any) *Problem {
	p.WayOut = fmt.Sprintf(format, args...)
	p.Message += "; " + p.WayOut
	return &p
}

func (p *Problem) Error() string { return p.Message }

// Unwrap returns what New was given with %w. That stays on the machine where it happened.
func (p *Problem) Unwrap() error { return p.cause }

// Of returns an error as a value that can be sent: all of its words, with the code, path
// and way out of the first Problem that it wraps. It returns nil for nil.
func Of(err error) *Problem {
	if err == nil {
		return nil
	}
	var p Problem
	if inner, ok := errors.AsType[*Problem](err); ok {
		p = *inner
	}
	p.Message = err.Error()
	return &p
}

// Is reports whether the first Problem that err wraps has the code.
func Is(err error, code Code) bool {
	p, ok := errors.AsType[*Problem](err)
	return ok && p.Code == code
}
