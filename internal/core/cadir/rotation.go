package cadir

import (
	"slices"
	"time"
)

// A Subject is what a rotation replaces.
type Subject string

// The subjects. Each has its own rotation, so a long overlap of tokens delays nothing else.
const (
	CAs            Subject = "ca"
	ServiceAccount Subject = "service-account"
	Encryption     Subject = "encryption"
)

// A Phase is the state that the directory's files are in, and that hosts are brought to.
type Phase string

// The phases, in order.
const (
	// Trust has the new key accepted everywhere, and used nowhere.
	Trust Phase = "trust"
	// Switch has the new key in use, and the old one still accepted.
	Switch Phase = "switch"
	// Drop has the old key gone.
	Drop Phase = "drop"
)

// Finished and GivenUp stand in the ledger for the two ends of a rotation. No rotation is ever in them.
const (
	Finished Phase = "finished"
	GivenUp  Phase = "abandoned"
)

// A Rotation is a replacement that is under way.
type Rotation struct {
	Phase Phase     `json:"phase"`
	Begun time.Time `json:"begun"`
	// Settled is when every host was first seen to have finished the phase, and Trusted
	// when they all first accepted the new key.
	Settled time.Time `json:"settled,omitzero"`
	Trusted time.Time `json:"trusted,omitzero"`
	// Abandoned reverses the roles: the old key stays, and the new one is dropped.
	Abandoned bool `json:"abandoned,omitempty"`
	// CAs are those being replaced, and Switched those of them whose successor signs.
	CAs      []string `json:"cas,omitempty"`
	Switched []string `json:"switched,omitempty"`
	// NoCross is set if an old CA could not sign its successor, so that a client
	// which trusts only the old one is cut off by Switch already.
	NoCross bool `json:"unbridged,omitempty"`
	// Started is set if k3s or RKE2 had started at the beginning, and so makes the encryption key itself.
	Started bool `json:"started,omitempty"`
	// Key names the new encryption key otherwise.
	Key string `json:"key,omitempty"`
	// Again is set in the second round, which gives the key the name that the installer expects.
	Again bool `json:"again,omitempty"`
	// Handed is set once the distribution has taken its own step for this phase.
	Handed bool `json:"handed,omitempty"`
}

// Phase returns the phase of the subject's rotation, or "" if none is under way.
func (s *State) Phase(subject Subject) Phase {
	if rot := s.Rotations[subject]; rot != nil {
		return rot.Phase
	}
	return ""
}

// StillSigns reports whether the named CA signs yet, although it is the one that is to go.
func (r *Rotation) StillSigns(ca string) bool { return slices.Contains(r.Switched, ca) == r.Abandoned }

// A Lease is one run's sole right to restart services.
type Lease struct {
	ID string `json:"id"`
	// Holder tells a person which run it is.
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
}
