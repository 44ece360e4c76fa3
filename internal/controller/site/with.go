package site

import (
	"context"

	"github.com/certwright/certwright/internal/core/wire"
)

// With returns a run that asks the CA host with other settings, and adds to this one's result.
// The two must not be used at the same time.
func (r *Run) With(adjust func(*wire.CASettings)) *Run {
	settings := r.Settings
	adjust(&settings)
	return &Run{Job: r.Job, Cluster: r.Cluster, Settings: settings, Targets: r.Targets, CA: r.CA, Result: r.Result}
}

// Recognize reads the CA directory as it is, opening no key, and fails if it serves another cluster.
func (r *Run) Recognize(ctx context.Context) error {
	reader := r.With(func(s *wire.CASettings) { s.Public = true })
	if err := reader.Look(ctx); err != nil {
		return err
	}
	r.CA = reader.CA
	return r.Belong(ctx)
}
