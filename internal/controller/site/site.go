package site

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/transport"
)

// maxRounds bounds how often a host is surveyed in one Converge. One round is the rule;
// an adoption may need a second, and another run at the same time a third.
const maxRounds = 4

// Site makes every selected host's files right, saves the plan for that, or applies a saved one. It restarts nothing.
func Site(ctx context.Context, job *Job) (*Result, error) {
	r, err := Inspect(job)
	if err != nil {
		return nil, err
	}
	var saved *Saved
	out, in, err := r.planFiles()
	switch err = cmp.Or(r.Cluster.Unsafe, err); {
	case err != nil:
	case out != "" && in != "":
		err = fmt.Errorf("this run is told both to save a plan to %s and to apply %s; do one at a time", out, in)
	case out != "":
		return r.savePlan(ctx, out)
	case in != "":
		saved, err = readPlan(in)
	}
	if err != nil {
		return nil, err
	}
	if len(r.Targets) == 0 {
		return r.Result, nil
	}
	transport.Expect(job.Transport, r.Targets)
	if err = r.Look(ctx); err == nil && saved != nil {
		err = r.holdTo(ctx, saved, in)
	}
	if err != nil {
		return nil, err
	}
	hadCAs := len(r.CA.View.CAs)
	failures, err := r.Converge(ctx, r.Targets, false)
	if r.Fail(failures); len(r.CA.View.CAs) > hadCAs && !r.Check && !config.WantsBackups(job.Inventory) {
		r.Result.Next = append(r.Result.Next, fmt.Sprintf("The CAs are kept in %s on %s. Back that up: set pki_backup_dir and pki_backup_passphrase, and run %s", r.CA.Path, r.Cluster.CAHost, r.Command("backup")))
	}
	return r.Result, err
}

// Converge plans and applies until the named hosts' files are right. A host that fails does not stop the others.
func (r *Run) Converge(ctx context.Context, names []string, force bool) (map[string]error, error) {
	failures := map[string]error{}
	for round := 1; ; round++ {
		p, err := r.Plan(ctx, names, force)
		if err == nil {
			names, err = p.Apply(ctx)
		}
		if maps.Copy(failures, p.Failures); err != nil || len(names) == 0 {
			return failures, cmp.Or(err, ctx.Err())
		}
		if round == maxRounds {
			for _, name := range names {
				failures[name] = errors.New("its files keep changing under this run; wait for other runs to finish, and run again")
			}
			return failures, ctx.Err()
		}
		if err := r.Look(ctx); err != nil {
			return failures, err
		}
	}
}
