package wire

import (
	"fmt"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/plan"
)

// Note has entries added to the ledger, for what happened away from the CA host.
type Note struct {
	toCA[Done]
	CASettings
	Entries []cadir.Entry `json:"entries"`
}

// VerifyLedger has the ledger's chain followed. Head is one that was kept, or empty.
type VerifyLedger struct {
	toCA[*cadir.Verdict]
	CASettings
	Head string `json:"head,omitempty"`
}

// ListLedger asks for a page of the entries that fit a query.
type ListLedger struct {
	toCA[*Page]
	CASettings
	Query cadir.Query `json:"query"`
	// From is 0, or the Next of the page before.
	From int64 `json:"from,omitempty"`
}

// A Page is lines of the ledger, in gzip. Next is 0 on the last.
type Page struct {
	Lines []byte `json:"lines"`
	Next  int64  `json:"next,omitempty"`
}

// A Selection says which certificates to revoke.
type Selection struct {
	// Hosts are inventory names, or names given to a module. Users are those of kubeconfigs.
	Hosts []string `json:"hosts,omitempty"`
	Users []string `json:"users,omitempty"`
	// Serials are in hex, with or without colons.
	Serials []string   `json:"serials,omitempty"`
	Certs   plan.Certs `json:"certs,omitempty"`
}

// Revoke has certificates revoked, and with them every other one for the same key.
type Revoke struct {
	toCA[*Revoked]
	CASettings
	Selection
}

// Revoked is what came of a Revoke.
type Revoked struct {
	Entries []cadir.Entry   `json:"entries,omitempty"`
	Changes []change.Change `json:"changes,omitempty"`
	// Limits says where the revocation does not keep its holder out, and Unable which CAs cannot sign a list.
	Limits []string `json:"limits,omitempty"`
	Unable []string `json:"unable,omitempty"`
	// Holders are, with HoldLists, the hosts whose certificates the next lists add.
	Holders []string `json:"holders,omitempty"`
}

// Lines words it for the operator.
func (r *Revoked) Lines(check bool) (lines []string) {
	verb := map[bool]string{false: "revoked", true: "would revoke"}[check]
	for _, e := range r.Entries {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s %s %q %s %s", verb, e.Serial, e.Subject, e.Host, e.File)))
	}
	if len(lines) == 0 {
		lines = []string{"Nothing to do: those certificates have expired or are already revoked."}
	}
	for _, limit := range r.Limits {
		lines = append(lines, "Note: "+limit+".")
	}
	return lines
}

// A Departure is a host that the inventory has lost, and whose certificates still work.
type Departure struct {
	Host  string    `json:"host"`
	Certs int       `json:"certs"`
	Until time.Time `json:"until"`
}

func (d Departure) String() string {
	return fmt.Sprintf("%s has left the inventory, but the ledger has valid certificates for it (%d, the last until %s). "+
		"If it is gone for good, add it to pki_retired_hosts, and the next run revokes them", d.Host, d.Certs, d.Until.Format(time.DateOnly))
}
