package ansible

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
)

// originArgument is what the collection's action plugins add to a module's arguments.
const originArgument = "_ansible_certwright_origin"

// Recorded is embedded in the options of a module that writes to a CA directory.
type Recorded struct {
	Reason string `json:"reason" doc:"Why this is done, such as the number of a ticket. It goes into the ledger with all that the task records, and changes nothing by itself. By default the variable C(pki_reason)."`
}

func (r *Recorded) reason() string { return r.Reason }

// origin reads who called a module. Without an action plugin it has no actor, and the store takes the module's own user.
func origin(argument json.RawMessage, options any, secrets []string) (cadir.Origin, error) {
	var told struct {
		cadir.Caller
		Reason, Run string
	}
	var o cadir.Origin
	if json.Unmarshal(argument, &told) == nil {
		o = cadir.Origin{Actor: told.Actor(), Reason: told.Reason, Run: told.Run}
	}
	if r, ok := options.(interface{ reason() string }); ok {
		o.Reason = cmp.Or(r.reason(), o.Reason)
	}
	var err error
	if o.Reason, err = cadir.CheckReason(strings.TrimSpace(o.Reason), secrets...); err != nil {
		return o, fmt.Errorf("option reason (or pki_reason): %w", err)
	}
	return o, nil
}
