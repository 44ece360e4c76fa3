package wire

import "github.com/certwright/certwright/internal/core/cadir"

// Note has entries added to the ledger, for what happened away from the CA host.
type Note struct {
	toCA[Done]
	CASettings
	Entries []cadir.Entry `json:"entries"`
}
