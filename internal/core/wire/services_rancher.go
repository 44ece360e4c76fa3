package wire

import "github.com/certwright/certwright/internal/core/cadir"

// CheckRelease fails unless this server's release of k3s or RKE2 can be handed CAs and keys.
type CheckRelease struct{ toServices[Done] }

// SealingKey asks for the public key to which this host's secrets are sealed.
type SealingKey struct{ toServices[[]byte] }

// StageCAs has a k3s or RKE2 server put the view's CAs and the sealed keys in its datastore.
// The live files stay as they are; the server replaces them when it next starts.
type StageCAs struct {
	toServices[Done]
	// Sealed are keys by their path under the root.
	Sealed map[string][]byte `json:"sealed"`
}

// StepEncryption runs the secrets-encrypt command of k3s or RKE2 for a phase, unless the server's
// stage shows that it has run. The answer is the files that it leaves, sealed.
type StepEncryption struct {
	toServices[map[string][]byte]
	Phase cadir.Phase `json:"phase"`
	// Salt is that of the view's secrets.
	Salt   []byte `json:"salt"`
	SealTo []byte `json:"seal_to"`
}
