package wire

import (
	"time"

	"github.com/certwright/certwright/internal/core/plan"
)

// FindDependents asks the API server what may depend on an old key.
type FindDependents struct {
	toServices[Dependents]
	// Going are CAs whose webhooks are asked for, and TokenKeys the keys whose tokens are not.
	Going     plan.Certs `json:"going,omitempty"`
	TokenKeys []string   `json:"token_keys,omitempty"`
}

// Dependents is the answer to FindDependents.
type Dependents struct {
	Nodes   []Node   `json:"nodes,omitempty"`
	Callees []Callee `json:"callees,omitempty"`
	Tokens  []string `json:"tokens,omitempty"`
}

// A Callee is a webhook or an aggregated API that cannot do without a CA which is to go.
type Callee struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Object string `json:"object"`
	// Serves is set if its bundle has another CA too, but its certificate is from that one.
	Serves bool `json:"serves,omitempty"`
}

// Publish brings the cluster's own copies of its CAs up to the view's. It answers with the
// namespaces whose pods do not get the present ones yet, which is the controller manager's to do.
type Publish struct{ toServices[[]string] }

// ExtendTrust has the webhooks and aggregated APIs that are called by one of Names, and that trust one of CAs, trust them all.
type ExtendTrust struct {
	toServices[Done]
	Names []string   `json:"names"`
	CAs   plan.Certs `json:"cas"`
}

// Distrust takes the CAs that were dropped out of the cluster's objects that only ever gain some.
type Distrust struct{ toServices[Done] }

// OldPods asks for the pods, of all namespaces, whose programs have run since before a time.
type OldPods struct {
	toServices[[]Pod]
	Before time.Time `json:"before"`
}

// Siblings asks for all pods of the workloads that these are of.
type Siblings struct {
	toServices[[]Pod]
	Of []Pod `json:"of"`
}

// Evict asks the API server to end pods. It answers with the reason for each that was refused, by its UID.
type Evict struct {
	toServices[map[string]string]
	Pods []Pod `json:"pods"`
}

// Tokens asks which keys signed the tokens that this host's kubelet has given its pods. It
// answers with the number of tokens by key ID, and never with a token.
type Tokens struct{ toServices[map[string]int] }

// StaleTokens asks how often this host's API server has been shown a token that its pod should have read anew.
type StaleTokens struct{ toServices[float64] }

// Rewrite has the API server store a resource's objects again, from Cursor on.
type Rewrite struct {
	toServices[Rewritten]
	Resource string `json:"resource"`
	Cursor   string `json:"cursor,omitempty"`
}

// Rewritten is the answer to Rewrite. Cursor is empty at the end.
type Rewritten struct {
	Count  int    `json:"count"`
	Cursor string `json:"cursor,omitempty"`
}

// ScanEtcd looks through this host's etcd member for values with one of the prefixes, from Cursor on.
type ScanEtcd struct {
	toServices[Scanned]
	Prefixes []string `json:"prefixes"`
	Cursor   []byte   `json:"cursor,omitempty"`
}

// Scanned is the answer to ScanEtcd: some keys, and where to go on. Next is empty at the end.
type Scanned struct {
	Found []string `json:"found,omitempty"`
	Next  []byte   `json:"next,omitempty"`
}
