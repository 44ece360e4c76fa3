package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/audit"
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
		Examples: `certwright audit -i inventory.yml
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
				hosts.override("pki_audit_warning", output.warning)
				hosts.override("pki_audit_critical", output.critical)
				clusters, reports, err := eachCluster(ctx, env, hosts, args, func(c *cluster) (r *finding.Report) {
					if c.err == nil {
						r, c.err = audit.Examine(ctx, c.job, hosts.caller(c))
					}
					if c.err != nil {
						return finding.Refused(c.err, time.Now())
					}
					return r
				})
				switch {
				case ctx.Err() != nil:
					return errors.New("interrupted before all hosts had answered, so there is no report")
				case err != nil:
					return output.refused(env, err)
				case !hosts.many() && clusters[0].err != nil:
					return output.refused(env, clusters[0].err)
				case !hosts.many():
					return output.print(env, reports[0])
				}
				var all []finding.Cluster
				for i, c := range clusters {
					all = append(all, reports[i].As(c.name, c.paths[0]))
				}
				return output.print(env, finding.Join(all, time.Now()))
			}
		},
	}
}

// caller returns what the commands in a cluster's findings repeat.
func (f *jobFlags) caller(c *cluster) audit.Caller {
	flags := f.given("vault-password-file", "vault-id", "ask-vault-pass", "user", "private-key", "become", "ask-become-pass", "playbook-dir", "via-ansible")
	return audit.Caller{Inventories: c.paths, Flags: append(audit.Repeatable(f.sources.ExtraVars), flags...), ByHand: c.job.Transport.(*direct.Transport).ByHand}
}
