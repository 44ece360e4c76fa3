package site

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/clock"
)

// Look reads the CA directory into r.CA, unless that knows none of this inventory's hosts.
func (r *Run) Look(ctx context.Context) error { return r.look(ctx, false) }

// LookPublicly is Look, but opens no key and takes the CAs as they are, even if they have expired.
func (r *Run) LookPublicly(ctx context.Context) error { return r.look(ctx, true) }

func (r *Run) look(ctx context.Context, public bool) error {
	request, asked := wire.Describe{CASettings: r.Settings}, clock.Now(ctx)
	request.Public = public
	dir, err := AskCA(ctx, r, request)
	if err != nil {
		return err
	}
	if !dir.View.Valid() {
		return fmt.Errorf("CA host %s: its answer is damaged", r.Cluster.CAHost)
	}
	if r.CA != nil {
		withdraw(r, r.CA.Exposed, dir.Exposed)
		withdraw(r, r.CA.Left, dir.Left)
	}
	r.Warn(dir.Warnings...)
	for _, gone := range dir.Left {
		if !public { // The audit has a finding instead.
			r.Warn(gone.String())
		}
	}
	known := slices.Sorted(maps.Keys(dir.Hosts))
	if len(known) > 0 && !slices.ContainsFunc(known, r.Cluster.IsMember) && !r.Cluster.ConfirmDir {
		return fmt.Errorf("the CA directory %s on %s serves the hosts %s, and this inventory has none of them, but %s. "+
			"If this is another cluster, give it a pki_ca_dir or pki_cluster_name of its own; if the hosts were renamed or replaced, set pki_confirm_ca_dir: true",
			dir.Path, r.Cluster.CAHost, words.List(known), words.List(r.Cluster.Members))
	}
	r.CA, r.LookedAt = dir, asked
	return nil
}

// Recognize is LookPublicly, and fails if the CA directory serves another cluster whose hosts have the same names.
func (r *Run) Recognize(ctx context.Context) error {
	if err := r.LookPublicly(ctx); err != nil {
		return err
	}
	return r.Belong(ctx)
}

// withdraw takes back the warnings about what this run has since put right, such as an exposed key that it has replaced.
func withdraw[T fmt.Stringer](r *Run, before, after []T) {
	among := func(all []T, warning string) bool {
		return slices.ContainsFunc(all, func(e T) bool { return e.String() == warning })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Result.Warnings = slices.DeleteFunc(r.Result.Warnings, func(w string) bool { return among(before, w) && !among(after, w) })
}
