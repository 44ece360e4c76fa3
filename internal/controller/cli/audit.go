package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/transport/direct"
)

func auditCommand() Command {
	return Command{
		Name: "audit", Usage: "-i INVENTORY [flags]", Summary: "Report what expires, what has drifted and what is really served",
		ErrorStatus: report.Unknown.ExitStatus(),
		Description: `Reads every host's certificates, keys and kubeconfigs, shakes hands with its listeners, and
gives each finding with the command that fixes it. It changes nothing and needs no CA key.
On a cluster that certwright has never touched, an inventory with the hosts in their groups
is enough.

` + reportStatusHelp,
		Examples: `
certwright audit -i inventory.yml
certwright audit -i inventory.yml --format html --output audit.html
certwright audit -i inventory.yml --format prometheus --output /var/lib/node_exporter/certwright.prom`,
		Setup: func(flags *pflag.FlagSet) Run {
			hosts, output := addJobFlags(flags), addReportFlags(flags)
			flags.BoolVarP(&output.all, "all", "a", false, "list every certificate, listener and note in the table")
			return func(ctx context.Context, env *Env, args []string) error {
				if _, err := output.check(); err != nil {
					return err
				}
				job, done, err := hosts.job(ctx, env, args)
				if err != nil {
					return output.refused(env, err)
				}
				caller := audit.Caller{Inventories: hosts.sources.Paths, Flags: audit.Repeatable(hosts.sources.ExtraVars)}
				if direct, ok := job.Transport.(*direct.Transport); ok {
					caller.ByHand = direct.ByHand
				}
				caller.Flags = append(caller.Flags, hosts.given("vault-password-file", "vault-id", "ask-vault-pass",
					"user", "private-key", "become", "ask-become-pass", "playbook-dir", "via-ansible")...)
				r, err := audit.Examine(ctx, job, audit.Options{Warning: output.warning, Critical: output.critical, Caller: caller})
				if done(); errors.Is(err, context.Canceled) {
					return errors.New("interrupted before all hosts had answered, so there is no report")
				} else if err != nil {
					return output.refused(env, err)
				}
				return output.print(env, r)
			}
		},
	}
}
