package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/cli/plugin"
)

func bridgeCommand() Command {
	return Command{
		Name: "bridge", Summary: "Run an operation for the action plugin cluster_pki", Hidden: true,
		Setup: func(*pflag.FlagSet) Run {
			return func(ctx context.Context, env *Env, _ []string) error {
				// When the playbook is killed, the operation must still end in good order.
				signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
				return plugin.Serve(ctx, env.Stdin, env.Stdout, plugin.Operations())
			}
		},
	}
}
