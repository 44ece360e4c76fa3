// Package cadir is the format of the CA directory: its file names, its state and its
// records. The package store reads and writes it.
package cadir

import (
	"encoding/json"
	"path"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/plan"
)

// The directory's own files.
const (
	StateFile   = "certwright.json"
	LedgerFile  = "ledger.jsonl"
	ExtentFile  = "ledger-size.json"
	HostsFile   = "known-hosts.json"
	RevokedFile = "revoked.json"
	ExposedFile = "exposed.json"
	// KeptNamesFile has the names that OpenShift's roles keep from other tools' certificates.
	KeptNamesFile = "kept-names.json"
	// RotationDir holds a CA that is trusted beside the signer, and RetiredDir all that was replaced.
	RotationDir = "rotation"
	RetiredDir  = "retired"
	// RequestsDir holds the key and the request of each CA that waits for an offline root.
	RequestsDir = "requests"
	// UnusedDir holds the record of each key that was made elsewhere for a CA that is not stored yet.
	UnusedDir = "unused"
)

// SignerFile takes the place of a CA's key file if the key is elsewhere. It says where, and pins the public key.
func SignerFile(keyFile string) string {
	return strings.TrimSuffix(keyFile, path.Ext(keyFile)) + ".signer"
}

// LeaseFile says which run may restart the cluster's services.
const LeaseFile = "lease.json"

// MaxIndexSize limits the files that grow with the number of hosts.
const MaxIndexSize = 256 << 20

// MaxRevoked is the most certificates that can be revoked while they would otherwise work. MaxListSize holds four times that.
const (
	MaxRevoked  = 50_000
	MaxListSize = 8 << 20
)

// State is the content of StateFile.
type State struct {
	Version int `json:"version"`
	// ID tells this directory and its copies from any other.
	ID      string `json:"id"`
	Cluster string `json:"cluster,omitempty"`
	Layout  string `json:"layout,omitempty"`
	// Generation counts the changes to CAs, secrets and revocations.
	Generation int `json:"generation"`
	// Marks is plan.View's.
	Marks []string `json:"marks,omitempty"`
	// Plan is the change.Approved.Stamp of the last saved plan that changed the directory.
	Plan string `json:"plan,omitempty"`
	// Revocations counts the entries of RevokedFile, so that a loss is noticed.
	Revocations int `json:"revocations,omitempty"`
	// Generated names the CAs for which a key was made here, and OffNodes is plan.View's.
	Generated []string `json:"generated,omitempty"`
	OffNodes  []string `json:"off_nodes,omitempty"`
	// Made lists the file of every CA and secret that has existed, so that a loss is noticed.
	Made []string `json:"made,omitempty"`
	// Keyless names the CAs whose key the user has declared lost.
	Keyless []string `json:"keyless,omitempty"`
	// LeftOut names the layout's CAs and secrets that the cluster did not have when it was adopted.
	LeftOut []string `json:"left_out,omitempty"`
	// UserMaxValidFor is the inventory's pki_user_max_valid_for, for the modules that cannot see that.
	UserMaxValidFor string `json:"user_max_valid_for,omitempty"`
	// Rotations are those under way, and Rotated says when the last of each kind ended.
	Rotations map[Subject]*Rotation `json:"rotations,omitempty"`
	Rotated   map[Subject]time.Time `json:"rotated,omitempty"`
}

// A Host is what the directory remembers of an inventory host.
type Host struct {
	// Serials are the ShortSerials of the leaves that the host was last seen with or given.
	Serials []string  `json:"serials,omitempty"`
	Kept    plan.Kept `json:"kept,omitempty"`
	// Shared names the CA keys and secrets that it has had.
	Shared []string `json:"shared,omitempty"`
	// Lists are the ShortSums of the revocation lists that it was last seen with or given.
	Lists []string `json:"lists,omitempty"`
	// Addresses are the inventory's.
	Addresses []string `json:"addresses,omitempty"`
}

// Encode returns the content of one of the directory's JSON files.
func Encode(v any) []byte {
	data, err := json.MarshalIndent(v, "", " ")
	if err != nil {
		panic(err) // The directory's own types hold nothing that JSON cannot.
	}
	return append(data, '\n')
}
