// Package change is the vocabulary in which every module and command says what
// differs and why. Nothing in it ever holds a secret.
package change

// A Reason says why a file is not as it should be. The values are public interface.
type Reason string

// The reasons that a plan gives.
const (
	Missing     Reason = "missing"
	Unreadable  Reason = "unreadable"
	Expiring    Reason = "expiring"
	Expired     Reason = "expired"
	NotYetValid Reason = "not_yet_valid"
	Names       Reason = "names"
	Subject     Reason = "subject"
	Usage       Reason = "usage"
	KeyType     Reason = "key_type"
	KeyMismatch Reason = "key_mismatch"
	Issuer      Reason = "issuer"
	Revoked     Reason = "revoked"
	Content     Reason = "content"
	Mode        Reason = "mode"
	Owner       Reason = "owner"
	Forced      Reason = "forced"
)

// An Action says what is done to a file.
type Action string

// The actions that a plan takes.
const (
	Create  Action = "create"
	Replace Action = "replace"
	Chmod   Action = "chmod"
	Chown   Action = "chown"
	Remove  Action = "remove"
)

// A Change is one entry of a module's "changes".
type Change struct {
	Path   string `json:"path"`
	Action Action `json:"action"`
	Reason Reason `json:"reason"`
	// Detail adds to the reason, as "+lb.example.com" does to Names.
	Detail string `json:"detail,omitempty"`

	// Before and After describe the file for diff mode: subjects, names, dates, modes.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Outcome, and the serial of a certificate that is replaced, are what a saved plan holds a host to. Both need diff mode.
	Outcome   Outcome `json:"outcome,omitzero"`
	OldSerial string  `json:"old_serial,omitempty"`
}

// Writes reports whether the file gets new content.
func (c Change) Writes() bool { return c.Action == Create || c.Action == Replace }
