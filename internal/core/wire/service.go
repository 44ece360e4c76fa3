// Package wire has every message and problem that crosses a machine. It only describes
// them: the controller sends, and the packages below ca and node answer.
package wire

import (
	"encoding/json"
	"reflect"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
)

// Done is the answer to a message that has nothing to say beyond its Reply.
type Done struct{}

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
}

// An Envelope carries a message to a host.
type Envelope struct {
	Action string          `json:"action"`
	Body   json.RawMessage `json:"body"`
	Context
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

// A Message is one thing that a host is asked, and A is its answer. Answers are safe to log.
type Message[A any] interface {
	answer(A)
}

// Wrap returns the envelope for a message.
func Wrap[A any](message Message[A], c Context) (*Envelope, error) {
	body, err := json.Marshal(message)
	return &Envelope{NameOf(reflect.TypeOf(message)), body, c}, err
}

// NameOf is what a message is called between machines.
func NameOf(message reflect.Type) string { return strings.ToLower(message.Name()) }

// Each message has one type of answer.
func (Look) answer(*Status)              {}
func (Release) answer(Done)              {}
func (Inquire) answer(Inquired)          {}
func (Scan) answer(Scanned)              {}
func (OldPods) answer([]Pod)             {}
func (Siblings) answer([]Pod)            {}
func (Tokens) answer(map[string]int)     {}
func (StaleTokens) answer(float64)       {}
func (Restart) answer(Done)              {}
func (Await) answer(Done)                {}
func (Prepare) answer(Done)              {}
func (Publish) answer([]string)          {}
func (Distrust) answer(Done)             {}
func (Evict) answer(map[string]string)   {}
func (Rewrite) answer(Rewritten)         {}
func (SealingKey) answer([]byte)         {}
func (Stage) answer(Done)                {}
func (Encrypt) answer(map[string][]byte) {}
