package cli

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/sys/inspect"
)

func inspectCommand() Command {
	return Command{
		Name: "inspect", Usage: "[flags] PATH...", Summary: "Check the certificates, keys and kubeconfigs in local files and folders",
		ErrorStatus: finding.Unknown.ExitStatus(),
		Description: `Lists every certificate, worst first, and finds what has expired or soon will, chains that
end before their leaves, keys that do not match, weak keys, loose modes and damaged files.
It changes nothing and needs no inventory.

` + reportStatusHelp,
		Examples: `certwright inspect /etc/kubernetes /var/lib/kubelet/pki
certwright inspect --warning 90d --format json ~/.kube/config`,
		Setup: func(flags *pflag.FlagSet) Run {
			output := addReportFlags(flags)
			output.all = true
			return func(ctx context.Context, env *Env, args []string) error {
				limits, err := output.check()
				if err != nil {
					return err
				}
				if len(args) == 0 {
					return Usagef("name at least one file or folder")
				}
				r, err := inspect.Paths(ctx, args, limits, time.Now())
				if err != nil {
					return err
				}
				return output.print(env, r)
			}
		},
	}
}
