package wire

import (
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// UserCert asks the CA host about a Kubernetes user's certificate. The user's key stays where it is made.
type UserCert struct {
	toCA[*UserAnswer]
	// CA needs only what finds and opens the CA directory.
	CA     CASettings `json:"ca"`
	User   string     `json:"user"`
	Groups []string   `json:"groups,omitempty"`
	layout.Terms
	// Usual is the lifetime if ValidFor is unset. Unlike that, it never replaces a longer certificate.
	Usual time.Duration `json:"usual,omitempty"`
	// Cert and Key are the public side of what the user has.
	Cert *plan.File `json:"cert,omitempty"`
	Key  *plan.File `json:"key,omitempty"`
	// CSR brings the key. Without one, nothing is signed.
	CSR string `json:"csr,omitempty"`
	// Dest is where the certificate goes, for the ledger.
	Dest string `json:"dest,omitempty"`
}

// A UserAnswer is the CA host's verdict.
type UserAnswer struct {
	// Reason is why a new certificate is needed, if it is, and Profile what that would say.
	Reason  change.Reason `json:"reason,omitempty"`
	Profile string        `json:"profile,omitempty"`
	// NewKey is the type of the key to make for it, or empty if the old key stays.
	NewKey pki.KeyType `json:"new_key,omitempty"`
	// Cert is the certificate that the user should have, and Trust the CA of the API server's.
	Cert  string `json:"cert,omitempty"`
	Trust string `json:"trust,omitempty"`
	// Cluster is the name that the CA directory records.
	Cluster string `json:"cluster,omitempty"`
	// Known is set if this CA directory gave the user the certificate that the message has.
	Known    bool     `json:"known,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}
