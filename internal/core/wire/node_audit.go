package wire

import (
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
)

// Audit asks a host for all that an audit needs: its files, other programs' certificates, and what it serves. It writes nothing.
type Audit struct {
	toNode[*Audited]
	// Hosts is this host under each layout that it may have. The one with the most files present is taken.
	Hosts      []layout.Host `json:"hosts"`
	AgentToken bool          `json:"agent_token,omitempty"`
	// Kept is what the CA directory remembers of the host.
	Kept plan.Kept `json:"kept,omitempty"`
	Salt []byte    `json:"salt"`
	// Lists asks whether etcd reads revocation lists.
	Lists bool `json:"lists,omitempty"`
	// Timeout bounds each handshake.
	Timeout time.Duration `json:"timeout,omitempty"`
}

// Audited is the answer to Audit. It is safe to log.
type Audited struct {
	Layout string `json:"layout"`
	// Have includes the items of Want.Foreign for KubeletDir. Its clock is read last.
	Have       *plan.Have `json:"have"`
	KubeletDir string     `json:"kubelet_dir,omitempty"`
	Served     []Served   `json:"served,omitempty"`
	// StateFault says why the host's state folder could not be read.
	StateFault *problem.Problem `json:"state_fault,omitempty"`
	// EtcdPod is set if etcd has a static pod's manifest.
	EtcdPod bool `json:"etcd_pod,omitempty"`
	// Interrupted is set if an install has switched only some of its files.
	Interrupted bool `json:"interrupted,omitempty"`
}

// Served is what one listener showed.
type Served struct {
	layout.Listener
	// Chain is empty if there is an Error.
	Chain  plan.Certs `json:"chain,omitempty"`
	Error  string     `json:"error,omitempty"`
	Closed bool       `json:"closed,omitempty"`
	// Refusal is set if the listener turned down the pair of its Client.
	Refusal string `json:"refusal,omitempty"`
	// Listless is set if it is etcd's, and that was seen to have been given no revocation list for it.
	Listless bool `json:"listless,omitempty"`
}
