package wire

import (
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
)

// Survey asks a host which files it has, and may have it prepare the keys that it lacks.
type Survey struct {
	toNode[*Surveyed]
	Host layout.Host `json:"host"`
	View *plan.View  `json:"view"`
	// Known is the CA directory's memory of this host.
	Known cadir.Host `json:"known"`
	// Now is the CA host's time, so that both plan alike.
	Now  time.Time `json:"now"`
	Salt []byte    `json:"salt"`
	// Stage has the host prepare what the plan needs: keys, and requests for them.
	Stage bool `json:"stage,omitempty"`
	Force bool `json:"force,omitempty"`
	// Foresee fills in Have.Visible, for a caller that tells the restarts before any install.
	Foresee bool `json:"foresee,omitempty"`
	// ExportTo is the key to which CAs and secrets that the view lacks are sealed, for adoption.
	ExportTo []byte `json:"export_to,omitempty"`
	// Mark is a text to leave in the state folder, and ReadMarks are the paths where other
	// hosts left theirs. They show whether two hosts are one machine.
	Mark      string   `json:"mark,omitempty"`
	ReadMarks []string `json:"read_marks,omitempty"`
}

// Surveyed is the answer to Survey. It is safe to log. Its maps are by item ID, but for Places.
type Surveyed struct {
	Have *plan.Have `json:"have"`
	// CSRs are for the certificates to be issued.
	CSRs map[string]string `json:"csrs,omitempty"`
	// Proofs are CSRs that show that the host has the key of a certificate that is not Known.
	Proofs     map[string]string `json:"proofs,omitempty"`
	SealingKey []byte            `json:"sealing_key,omitempty"`
	Exports    map[string][]byte `json:"exports,omitempty"`
	// Lists are the revocation lists that the CA directory has not seen.
	Lists    map[string][]byte `json:"lists,omitempty"`
	Warnings []string          `json:"warnings,omitempty"`
	// Places has, by folder, a name that is the same wherever that folder is reached from.
	Places map[string]string `json:"places,omitempty"`
	// MarkPath is where Mark was left, and Marks are the digests of those of ReadMarks that are here.
	MarkPath string   `json:"mark_path,omitempty"`
	Marks    []string `json:"marks,omitempty"`
}

// Install has a host verify its tarball and switch its files.
type Install struct {
	toNode[*Installed]
	Host    layout.Host `json:"host"`
	Salt    []byte      `json:"salt"`
	Tarball []byte      `json:"tarball"`
}

// Installed is the answer to Install and to Rollback.
type Installed struct {
	Changes []change.Change `json:"changes"`
	// Last answers Rollback.Ask.
	Last Stamp `json:"last,omitzero"`
	// Pending names the services that must restart.
	Pending []string `json:"pending,omitempty"`
	// Reloaded names those that have taken their new files by themselves.
	Reloaded []string `json:"reloaded,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// ErrStale refuses a tarball for a host that changed after its survey.
var ErrStale = problem.New(problem.Stale, "", "the host's files have changed since the tarball was planned")

// A Stamp tells one run from another.
type Stamp struct {
	Run string `json:"run,omitempty"`
	// Time is by the CA host's clock, so that hosts can be compared.
	Time time.Time `json:"time,omitzero"`
}

// Rollback asks for a host's replaced files back.
type Rollback struct {
	toNode[*Installed]
	Host layout.Host `json:"host"`
	// SinceRestart undoes every install that a service has not picked up yet, not only the last.
	SinceRestart bool `json:"since_restart,omitempty"`
	// View, with secrets named under Salt, is nil if the CA host cannot be asked. The host's own files then have to tell.
	View *plan.View `json:"view,omitempty"`
	Salt []byte     `json:"salt,omitempty"`
	// Ask only reports the last run.
	Ask bool `json:"ask,omitempty"`
}
