package site

import (
	"cmp"
	"context"

	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// claim returns the members' addresses, by which the CA host tells whether this is its cluster, unless
// a surveyed host has been served by it or the user has vouched for that.
func (r *Run) claim(surveys map[string]*Survey) (addresses []string) {
	if len(r.CA.Hosts) == 0 || r.Cluster.ConfirmDir {
		return nil
	}
	for _, s := range surveys {
		if s.Report.Have.StoreID == r.CA.View.ID {
			return nil
		}
	}
	for _, name := range r.Cluster.Members {
		h, _ := r.Cluster.Host(name) // A host that is left out need not have valid settings.
		addresses = append(addresses, h.Addresses...)
	}
	return addresses
}

// Belong fails if the CA directory serves another cluster whose hosts have the same names. Signing
// checks that too; this is for what comes before it. It calls no host if the directory knows an address.
func (r *Run) Belong(ctx context.Context) error {
	var known []string
	for _, h := range r.CA.Hosts {
		known = append(known, h.Addresses...)
	}
	if claim := r.claim(nil); len(claim) == 0 || len(plan.Without(claim, known)) < len(claim) {
		return nil
	}
	names, err := r.Served(r.Cluster.Members)
	if err != nil {
		return err
	}
	surveys, _ := r.Survey(ctx, names, nil) // A host that does not answer shows no trace.
	batch := &wire.Batch{CASettings: r.Settings, Claim: r.claim(surveys), ClaimOnly: true}
	if ctx.Err() != nil || len(batch.Claim) == 0 {
		return ctx.Err()
	}
	for _, s := range surveys {
		batch.Hosts = append(batch.Hosts, &wire.Member{Host: s.Host, Report: s.Report})
	}
	_, err = AskCA(ctx, r, batch)
	return err
}

// Agree fails if a surveyed host has a CA, a secret or a generation that the CA directory does not.
func (r *Run) Agree(ctx context.Context, surveys map[string]*Survey) error {
	plans := map[string]*plan.Plan{}
	for name, s := range surveys {
		plans[name] = s.Plan
	}
	return cmp.Or(ctx.Err(), plan.Conflicts(r.CA.Path, plans))
}
