// Package record works on the CA directory from the controller: it adds to the ledger, takes
// backups and revokes. It sees no key: a backup is encrypted before it leaves the CA host.
package record

import (
	"context"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
)

// Note adds entries to the ledger, with the time and the run's actor and reason. In check mode it adds none.
func Note(ctx context.Context, r *site.Run, entries ...cadir.Entry) error {
	_, err := site.AskCA(ctx, r, wire.Note{CASettings: Public(r), Entries: entries})
	return err
}

// Connect returns a run that can ask the CA host. It needs no member's settings, and no sound CA directory.
func Connect(job *site.Job) (*site.Run, error) {
	cluster, err := config.NewCluster(job.Inventory)
	if err != nil {
		return nil, err
	}
	return &site.Run{Job: job, Cluster: cluster, Settings: cluster.Settings}, nil
}

// Public returns the run's settings without their secrets, for a message that opens no key.
func Public(r *site.Run) wire.CASettings {
	s := r.Settings
	return wire.CASettings{Path: s.Path, Layout: s.Layout, Cluster: s.Cluster, Origin: s.Origin, Public: true}
}
