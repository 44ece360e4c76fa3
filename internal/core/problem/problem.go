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
	// NoRights means that this user may not read a file, where root could.
	NoRights Code = "no_rights"
	// Unreadable means that a file cannot be read for another reason, and Damaged that its content is unusable.
	Unreadable Code = "unreadable"
	Damaged    Code = "damaged"
	// Encrypted means that a key is sound, but needs a passphrase.
	Encrypted Code = "encrypted"
	// NotPrivate means that another user could have written a folder that holds keys.
	NotPrivate Code = "not_private"
	// TooNew means that a later release of certwright wrote a file.
	TooNew Code = "too_new"
	// NoOwner means that a host lacks the user or group that is to own a file, and NeedsRoot that only root could give it to them.
	NoOwner   Code = "no_owner"
	NeedsRoot Code = "needs_root"
	// WrongAddress means that a host will be called at an address which the inventory does not give it.
	WrongAddress Code = "wrong_address"
	// Demanded means that the installer needs a file which the inventory keeps off the host.
	Demanded Code = "demanded"
	// DistroConfig means that the configuration of k3s or RKE2 does not fit the host's files, and Misplaced that the inventory does not.
	DistroConfig Code = "distro_config"
	Misplaced    Code = "misplaced"
	// Foreign means that a host has a CA or secret which the CA directory lacks, and Ahead that it has seen a later CA directory.
	Foreign Code = "foreign"
	Ahead   Code = "ahead"
	// LostNames means that a new certificate would lack names that only the old one has.
	LostNames Code = "lost_names"
	// Unkept means that the secret which protects the cluster is not the CA directory's.
	Unkept Code = "unkept"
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
