package wire

import (
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
)

// A Batch has the CA host make or adopt what it lacks, and sign for the surveyed hosts.
type Batch struct {
	toCA[*Signed]
	CASettings
	Hosts []*Member `json:"hosts"`
	// Complete means that Hosts is the whole cluster. Only then can a CA or secret come about.
	Complete bool `json:"complete,omitempty"`
	// Claim holds the addresses of all members, if it is in doubt whether they are the directory's cluster.
	Claim []string `json:"claim,omitempty"`
	// Approved, if set, are the only changes that may be made. It needs diff mode.
	Approved *change.Approved `json:"approved,omitempty"`
	// ClaimOnly has the claim judged, and nothing else done.
	ClaimOnly bool `json:"claim_only,omitempty"`
}

// A Member is one surveyed host.
type Member struct {
	Host   layout.Host `json:"host"`
	Report *Surveyed   `json:"report"`
	// Selected hosts are served. The others are only witnesses.
	Selected bool `json:"selected,omitempty"`
	Force    bool `json:"force,omitempty"`
}

// Signed is the CA host's answer to a Batch. It is safe to log.
type Signed struct {
	// Changes are those in the CA directory.
	Changes  []change.Change    `json:"changes,omitempty"`
	Warnings []string           `json:"warnings,omitempty"`
	View     *plan.View         `json:"view,omitempty"`
	Hosts    map[string]*Answer `json:"hosts,omitempty"`
	// Left is the Overview's, without the hosts that turned out to be renamed.
	Left []Departure `json:"left,omitempty"`
	// NeedAll means that nothing was done, because the batch must be Complete.
	NeedAll bool `json:"need_all,omitempty"`
}

// An Answer is one host's part.
type Answer struct {
	Changes  []change.Change `json:"changes,omitempty"`
	Warnings []string        `json:"warnings,omitempty"`
	Restarts []string        `json:"restarts,omitempty"`
	// Tarball is absent in check mode, and when nothing changes.
	Tarball []byte `json:"tarball,omitempty"`
	// Again means that the host must be surveyed against the new view first.
	Again bool `json:"again,omitempty"`
	// Problem is why it is not served.
	Problem *problem.Problem `json:"problem,omitempty"`
}
