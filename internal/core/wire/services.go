package wire

import (
	"reflect"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
)

// Context is what a host is told with every message.
type Context struct {
	Host layout.Host `json:"host"`
	View *plan.View  `json:"view"`
	ServiceSettings
	Expect Expect `json:"expect"`
	// Visible are the services whose default listeners other hosts have, so that this one must too.
	Visible []string `json:"visible,omitempty"`
}

// ServiceSettings are what the inventory says about a host's services.
type ServiceSettings struct {
	RestartCommand string        `json:"restart_command,omitempty"`
	HealthCommand  string        `json:"health_command,omitempty"`
	Timeout        time.Duration `json:"timeout,omitempty"`
}

// Expect is what a rotation's phase asks of a running service, besides serving its leaf.
type Expect struct {
	// CAs are being replaced: a listener that takes their clients must take just those that the view does.
	CAs []string `json:"cas,omitempty"`
	// Renewed is set if they have only been given a new end, so that the view's files are their last.
	Renewed bool `json:"renewed,omitempty"`
	// Probes are client certificates from the new CAs, in DER, and ProbeKey their key.
	Probes   map[string][]byte `json:"probes,omitempty"`
	ProbeKey []byte            `json:"probe_key,omitempty"`
	// TokenKeys asks an API server which keys it verifies tokens with.
	TokenKeys bool `json:"token_keys,omitempty"`
	// OnlyAPI leaves out all ports but those of etcd's clients, and judges an API server by whether
	// it is ready at the host's address. It is for a restart that has nothing to do with certificates.
	OnlyAPI bool `json:"only_api,omitempty"`
}

// A Reply is a message's answer, and what it did to the host even if it failed.
type Reply[A any] struct {
	Answer A `json:"answer"`
	Effects
}

// Effects are what any message may have to report.
type Effects struct {
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	// Restarted are the services that were restarted, and Pending those that still must be.
	Restarted []string `json:"restarted,omitempty"`
	Pending   []string `json:"pending,omitempty"`
	// Absent means that no API server listens where one would be asked.
	Absent bool `json:"absent,omitempty"`
}

// A ServiceMessage is one thing that a host is asked about its services, and A is its answer. It travels InContext.
type ServiceMessage[A any] interface {
	serviceAnswer(A)
}

// toServices marks a ServiceMessage.
type toServices[A any] struct{}

func (toServices[A]) serviceAnswer(A) {}

// InContext is the Message that carries a ServiceMessage, whose name it takes.
type InContext[M ServiceMessage[A], A any] struct {
	toNode[*Reply[A]]
	Context
	Message M `json:"body"`
}

func (c InContext[M, A]) name(reflect.Type) string { return c.toNode.name(typeOf(c.Message)) }
