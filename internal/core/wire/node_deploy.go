package wire

import (
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/plan"
)

// Deploy has a member compare its files with an offer. It replaces files only once Shipped is set.
type Deploy struct {
	toNode[*Deployed]
	Shipment
	Files   []OfferedFile `json:"files"`
	Issuers plan.Certs    `json:"issuers,omitempty"`
	Shipped *Shipped      `json:"shipped,omitempty"`

	Owner     string   `json:"owner,omitempty"`
	Group     string   `json:"group,omitempty"`
	Mode      string   `json:"mode,omitempty"` // In octal.
	Overwrite bool     `json:"overwrite,omitempty"`
	Endpoints []string `json:"endpoints,omitempty"`
	StateDir  string   `json:"state_dir,omitempty"`
	// Watch asks for the users of the files that are replaced. Users are those of an earlier deployment.
	Watch bool         `json:"watch,omitempty"`
	Users []cadir.User `json:"users,omitempty"`
}

// Deployed is what a member has changed or, in check mode, would change.
type Deployed struct {
	// SealingKey means that nothing was done, because the member needs a Ship first.
	SealingKey []byte            `json:"sealing_key,omitempty"`
	Changes    []change.Change   `json:"changes,omitempty"`
	Warnings   []string          `json:"warnings,omitempty"`
	Handshakes []cadir.Handshake `json:"handshakes,omitempty"`
	// Users still run on replaced files. Those of an earlier deployment count only while none of them has ended.
	Users []cadir.User `json:"users,omitempty"`
}

// A Question is what cluster_ca must know before it makes a CA. The controller answers it with a Search of each member.
type Question struct {
	// CAPath is the CA directory. Path is where the members keep their certificates, or empty for each one's pki_root.
	CAPath  string   `json:"ca_path"`
	Members []string `json:"members"`
	Path    string   `json:"path,omitempty"`
}

// Search asks a member for a file at or below Path that holds a certificate. It answers with that file, or "".
type Search struct {
	toNode[string]
	Path string `json:"path"`
}
