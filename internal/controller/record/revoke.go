package record

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Request reads the files of a revocation, each a certificate or a kubeconfig, and returns the message without its settings.
func Request(what config.Revocation) (*wire.Revoke, error) {
	m := &wire.Revoke{Selection: wire.Selection{Hosts: what.Hosts, Users: what.Users, Serials: what.Serials}}
	for _, file := range what.Files {
		path, err := disk.ExpandHome(file)
		if err != nil {
			return nil, fmt.Errorf("%s %w", file, err)
		}
		data, _, err := disk.Read(path, kubeconfig.MaxSize)
		if err != nil {
			return nil, err
		}
		if config, err := kubeconfig.Parse(data); err == nil && len(config.Cert.Data) > 0 {
			data = config.Cert.Data
		}
		certs, err := pki.ParseCerts(data)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", path, err)
		}
		m.Certs = append(m.Certs, certs[0])
	}
	return m, nil
}

// RevokeListed is the operation that revokes what the pki_revoke_ variables list.
func RevokeListed(ctx context.Context, job *site.Job) (*site.Result, error) {
	r, err := Connect(job)
	if err != nil {
		return nil, err
	}
	what, err := r.Cluster.Revocation()
	if err != nil {
		return nil, err
	}
	return Revoke(ctx, job, what)
}

// Revoke records a revocation, gives the members that held those certificates new ones, and only
// then has the lists signed and carried to the hosts. So no member is ever refused by another.
func Revoke(ctx context.Context, job *site.Job, what config.Revocation) (*site.Result, error) {
	m, err := Request(what)
	if err != nil {
		return nil, err
	}
	r, err := site.Start(job)
	if err != nil {
		return nil, err
	}
	r.Settings.HoldLists = true
	if err := r.Look(ctx); err != nil {
		return nil, err
	}
	if err := r.Belong(ctx); err != nil {
		return nil, err
	}
	m.CASettings = r.Settings
	revoked, err := site.AskCA(ctx, r, m)
	if err != nil {
		return nil, err
	}
	r.Result.Changes, r.Result.Report = revoked.Changes, revoked.Lines(job.Check)
	holders, err := r.Served(slices.DeleteFunc(revoked.Holders, func(name string) bool { return !r.Cluster.IsMember(name) }))
	if err != nil || job.Check {
		if len(holders) > 0 {
			r.Result.Report = append(r.Result.Report, words.List(holders)+" would get new keys and certificates, and then all hosts the revocation list.")
		}
		return r.Result, err
	}
	if err := reissue(ctx, r, holders); err != nil {
		return r.Result, err
	}
	r.Settings.HoldLists = false
	if _, err := converge(ctx, r, r.Targets); err != nil || len(revoked.Unable) == 0 {
		return r.Result, err
	}
	return r.Result, errors.New(strings.Join(revoked.Unable, "\n"))
}

func converge(ctx context.Context, r *site.Run, names []string) (map[string]error, error) {
	if err := r.Look(ctx); err != nil || len(names) == 0 {
		return nil, err
	}
	failures, err := r.Converge(ctx, names, false)
	r.Fail(failures)
	return failures, err
}

// reissue fails unless each of the members has its new certificates.
func reissue(ctx context.Context, r *site.Run, holders []string) error {
	stuck := map[string]error{}
	for _, name := range plan.Without(holders, r.Targets) {
		stuck[name] = errors.New("--limit leaves it out")
	}
	failures, err := converge(ctx, r, plan.Without(holders, slices.Collect(maps.Keys(stuck))))
	if maps.Copy(stuck, failures); err != nil || len(stuck) == 0 {
		return err
	}
	return fmt.Errorf("the revocation is recorded, but no host is given the list, because it would shut out these members, which have no new certificates:\n%s\n"+
		"Reach them and run this again. To shut them out, add them to pki_retired_hosts, or run site, which hands out the list at once", site.Explain(stuck))
}
