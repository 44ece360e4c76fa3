// Package record works on the CA directory from the controller: it adds to the ledger, takes
// backups and revokes. It sees no key: a backup is encrypted before it leaves the CA host.
package record

import (
	"context"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
)

// Note adds entries to the ledger, with the time and the run's actor and reason. In check mode it adds none.
func Note(ctx context.Context, r *site.Run, entries ...cadir.Entry) error {
	_, err := site.AskCA(ctx, r, wire.Note{CASettings: r.Cluster.Settings, Entries: entries})
	return err
}
