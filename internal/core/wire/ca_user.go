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

// A UserAnswer is the CA host's verdict. It is also what the module user_cert returns.
type UserAnswer struct {
	Reason   change.Reason `json:"reason,omitempty" doc:"Why a new certificate is needed, if it is."`
	NewKey   pki.KeyType   `json:"new_key,omitempty" doc:"The type of key to make for it. Absent, the old key stays."`
	Profile  string        `json:"profile,omitempty" doc:"What it would say."`
	Cert     string        `json:"cert,omitempty" doc:"The certificate that the user should have, with its chain."`
	Trust    string        `json:"trust,omitempty" doc:"The CA of the API server's certificate."`
	Cluster  string        `json:"cluster,omitempty" doc:"The cluster's name, if the CA directory has one."`
	Known    bool          `json:"known,omitempty" doc:"Whether the certificate in I(have) is one that this CA directory gave this user."`
	Warnings []string      `json:"notes,omitempty" doc:"Warnings about the certificate."`
}
