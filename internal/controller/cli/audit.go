package cli

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport/direct"
	"github.com/certwright/certwright/internal/core/finding"
)

func auditCommand() Command {
	return Command{
		Name: "audit", Usage: "-i INVENTORY [flags]", Summary: "Report what expires, what has drifted and what is really served",
		ErrorStatus: finding.Unknown.ExitStatus(),
		Description: `Reads every host's certificates, keys and kubeconfigs, shakes hands with its listeners, and
gives each finding with the command that fixes it. It changes nothing and needs no CA key.
On a cluster that certwright has never touched, an inventory with the hosts in their groups
is enough.

` + reportStatusHelp,
		Examples: `
certwright audit -i inventory.yml
certwright audit -i inventory.yml --format html --output audit.html
certwright audit --clusters 'inventories/*/hosts.yml'
certwright audit -i inventory.yml --format prometheus --output /var/lib/node_exporter/certwright.prom`,
		Setup: func(flags *pflag.FlagSet) Run {
			hosts, output := addJobFlags(flags), addReportFlags(flags)
			hosts.addClusters()
			flags.BoolVarP(&output.all, "all", "a", false, "list every certificate, listener and note in the table")
			return func(ctx context.Context, env *Env, args []string) error {
				if _, err := output.check(); err != nil {
					return err
				}
				examine := func(job *site.Job, inventories []string) (*finding.Report, error) {
					caller := audit.Caller{Inventories: inventories, Flags: audit.Repeatable(hosts.sources.ExtraVars)}
					if direct, ok := job.Transport.(*direct.Transport); ok {
						caller.ByHand = direct.ByHand
					}
					caller.Flags = append(caller.Flags, hosts.given("vault-password-file", "vault-id", "ask-vault-pass",
						"user", "private-key", "become", "ask-become-pass", "playbook-dir", "via-ansible")...)
					return audit.Examine(ctx, job, audit.Options{Warning: output.warning, Critical: output.critical, Caller: caller})
				}
				r, err := auditAll(ctx, env, hosts, args, examine)
				if errors.Is(err, context.Canceled) {
					return errors.New("interrupted before all hosts had answered, so there is no report")
				} else if err != nil {
					return output.refused(env, err)
				}
				return output.print(env, r)
			}
		},
	}
}

// auditAll examines the one cluster of -i, or all those of --clusters.
func auditAll(ctx context.Context, env *Env, hosts *jobFlags, args []string, examine func(*site.Job, []string) (*finding.Report, error)) (*finding.Report, error) {
	if len(hosts.clusters) == 0 {
		job, done, err := hosts.job(ctx, env, args)
		if err != nil {
			return nil, err
		}
		defer done()
		return examine(job, hosts.sources.Paths)
	}
	clusters, reports, err := eachCluster(ctx, env, hosts, args, func(c *cluster) (r *finding.Report) {
		if c.err == nil {
			r, c.err = examine(c.job, []string{c.path})
		}
		if c.err != nil {
			return finding.Refused(c.err, time.Now())
		}
		return r
	})
	var all []finding.Cluster
	for i, c := range clusters {
		all = append(all, reports[i].As(c.name, c.path))
	}
	return finding.Join(all, time.Now()), cmp.Or(err, ctx.Err())
}
