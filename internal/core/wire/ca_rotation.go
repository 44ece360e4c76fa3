package wire

import (
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
)

// An Action is one transaction of a rotation.
type Action string

// The actions. All but LetGo also take or renew the lease.
const (
	Hold  Action = "hold"
	LetGo Action = "release"
	// Begin starts the subject's rotation, unless one is under way.
	Begin Action = "begin"
	// Settle notes that every host has finished the phase, and tells what the next would cut off.
	Settle Action = "settle"
	// Advance enters the next phase, or ends the rotation after the last.
	Advance Action = "advance"
	// Receive takes the encryption files that k3s or RKE2 has made for the phase.
	Receive Action = "receive"
	// Abandon turns the rotation round.
	Abandon Action = "abandon"
)

// A Step is what a run that restarts services asks of the CA host.
type Step struct {
	toCA[*Stepped]
	CASettings
	Action Action      `json:"action"`
	Lease  cadir.Lease `json:"lease"`
	// Break is the ID of another run's lease that is to be taken over.
	Break string `json:"break,omitempty"`

	Subject cadir.Subject `json:"subject,omitempty"`
	// From is the phase that the run takes the rotation to be in.
	From cadir.Phase `json:"from,omitempty"`
	CAs  []string    `json:"cas,omitempty"`
	// Started is set where a k3s or RKE2 server has started, and so makes encryption keys itself.
	Started bool `json:"started,omitempty"`
	// Members are the hosts whose own certificates the run has seen to.
	Members []string `json:"members,omitempty"`
	// ProbeKey is a public key, in DER, to certify for an hour under each new CA.
	ProbeKey []byte    `json:"probe_key,omitempty"`
	Seal     *SealWish `json:"seal,omitempty"`
	// Sealed are secrets by name, which the host Sender has sealed to the run's key.
	Sealed map[string][]byte `json:"sealed,omitempty"`
	Sender string            `json:"sender,omitempty"`
}

// A SealWish asks for CA keys and the service-account key, for a server that hands them to its datastore.
type SealWish struct {
	Host string `json:"host"`
	Key  []byte `json:"key"`
	// Files are paths in the CA directory.
	Files []string `json:"files"`
}

// Stepped is the answer to a Step. It is safe to log.
type Stepped struct {
	// HeldBy means that nothing was done, because that lease is in force.
	HeldBy   *cadir.Lease    `json:"held_by,omitempty"`
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	Now      time.Time       `json:"now"`
	// Rotation is nil once it has ended.
	Rotation *cadir.Rotation   `json:"rotation,omitempty"`
	Probes   map[string][]byte `json:"probes,omitempty"`
	Sealed   map[string][]byte `json:"sealed,omitempty"`
	// Live are the certificates outside the inventory that need a CA which is to go.
	Live []cadir.Entry `json:"live,omitempty"`
	// Unrecorded is set if the ledger has lost lines, so that there may be more.
	Unrecorded bool `json:"unrecorded,omitempty"`
	// Resources are what the encryption keys protect, and Prefixes how stored values start that need a key which is to go.
	Resources []string `json:"resources,omitempty"`
	Prefixes  []string `json:"prefixes,omitempty"`
	// TokenKeys are the IDs of the service-account keys that stay.
	TokenKeys []string `json:"token_keys,omitempty"`
}
