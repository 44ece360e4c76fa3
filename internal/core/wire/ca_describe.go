package wire

import (
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/words"
)

// Describe asks the CA host for the public side of its directory.
type Describe struct {
	toCA[*Overview]
	CASettings
}

// An Overview is the CA directory as a run first finds it. It is safe to log.
type Overview struct {
	Path  string                 `json:"path"`
	Now   time.Time              `json:"now"`
	State cadir.State            `json:"state"`
	View  *plan.View             `json:"view"`
	Hosts map[string]*cadir.Host `json:"hosts,omitempty"`
	// Outdated is set if the settings ask for a change to the directory. View already shows it.
	Outdated bool     `json:"outdated,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	// Concerns other than Exposed are only gathered if the settings are Public. Otherwise the pressing ones are among the warnings.
	Concerns
}

// Concerns are what is wrong with a CA directory that works.
type Concerns struct {
	Exposed []Exposure `json:"exposed,omitempty"`
	// Left are the hosts that have left the inventory with valid certificates. Like Exposed, it is always gathered.
	Left []Departure `json:"left,omitempty"`
	// Issued has the newest certificate for each file that a module wrote, unless it was revoked or its CA dropped.
	Issued []cadir.Entry `json:"issued,omitempty"`
	// Loss is set if the ledger has lost lines, and Abandoned if the CA host is retired. Both are sentences.
	Loss      string `json:"loss,omitempty"`
	Abandoned string `json:"abandoned,omitempty"`
	// Lingering holds, by CA, the former CAs that it still trusts.
	Lingering map[string]plan.Certs `json:"lingering,omitempty"`
	// Revoked counts, by CA, the revoked certificates that only a list keeps out.
	Revoked map[string]int `json:"revoked,omitempty"`
}

// An Exposure is a shared key that revoked hosts had, and that the cluster still accepts.
type Exposure struct {
	Hosts []string `json:"hosts"`
	// It is the key of CA, or else Secret.
	CA     string `json:"ca,omitempty"`
	Secret string `json:"secret,omitempty"`
	// Rotation is the one that replaces it. Without one, ByHand says how.
	Rotation cadir.Subject `json:"rotation,omitempty"`
	ByHand   string        `json:"by_hand,omitempty"`
	What     string        `json:"what"`
}

// Problem words it without a command of certwright's.
func (e Exposure) Problem() string {
	text := fmt.Sprintf("%s held %s, which no revocation takes back. Unless the disk was wiped, replace it", words.List(e.Hosts), e.What)
	if e.ByHand != "" {
		text += ": " + e.ByHand
	}
	return text
}

// String words it with the playbook that replaces it.
func (e Exposure) String() string {
	switch e.Rotation {
	case "":
		return e.Problem()
	case cadir.CAs:
		return e.Problem() + ": " + RotateCA(e.CA)
	default:
		return e.Problem() + ": ansible-playbook certwright.kube.rotate_secrets -e pki_rotate_secrets=" + string(e.Rotation)
	}
}

// RotateCA returns the command that replaces one CA.
func RotateCA(name string) string {
	return "ansible-playbook certwright.kube.rotate_ca -e pki_rotate_cas=" + name
}
