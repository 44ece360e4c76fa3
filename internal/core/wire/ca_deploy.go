package wire

import (
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
)

// A Shipment is one task of cert_deploy: a tarball on the CA host, and a folder on a member.
type Shipment struct {
	Src string `json:"src"`
	// CAPath is empty for the CA directory that holds Src.
	CAPath string `json:"ca_path,omitempty"`
	Member string `json:"member"`
	Dest   string `json:"dest"`
	// Salt lasts for the task. It names the private files, whose plain hashes would expose a chosen password.
	Salt []byte `json:"salt"`
}

// Offer asks the CA host what a tarball holds.
type Offer struct {
	toCA[*Offered]
	Shipment
}

// Offered is a tarball without its secrets.
type Offered struct {
	// Unready is set in check mode if the tarball is absent or out of date. It says which, and the rest is empty.
	Unready string        `json:"unready,omitempty"`
	Files   []OfferedFile `json:"files,omitempty"`
	// Issuers are the CAs that the directory has, or has had.
	Issuers plan.Certs `json:"issuers,omitempty"`
	// Deployment is what the member has once it has these files. Recorded is what it was last known to have, or nil.
	Deployment cadir.Deployment  `json:"deployment"`
	Recorded   *cadir.Deployment `json:"recorded,omitempty"`
	// CAPath is empty if the tarball belongs to no CA directory, so that nothing is recorded.
	CAPath string `json:"ca_path,omitempty"`
}

// An OfferedFile has either its Data or, if it is private, a Digest.
type OfferedFile struct {
	Name   string `json:"name"`
	Data   []byte `json:"data,omitempty"`
	Digest string `json:"digest,omitempty"`
	// Supersedes are the CAs that the member's file may trust now: this file's own, their issuers and their predecessors.
	Supersedes plan.Certs `json:"supersedes,omitempty"`
	// Format and Secret are set for a secret that hosts share.
	Format secret.Format `json:"format,omitempty"`
	Secret plan.Secret   `json:"secret,omitzero"`
}

// Ship has the CA host note that a member is about to change, and seal the private files for it.
type Ship struct {
	toCA[*Shipped]
	Shipment
	SealingKey []byte `json:"sealing_key"`
}

// Shipped has each private file by its name, sealed.
type Shipped struct {
	Sealed map[string][]byte `json:"sealed"`
}

// Record tells the CA host what a member has.
type Record struct {
	toCA[Done]
	Shipment
	Deployment cadir.Deployment `json:"deployment"`
}
