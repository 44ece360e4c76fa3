package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ansible/stubs"
)

func generateCommand() Command {
	return Command{
		Name: "generate", Usage: "CHECKOUT", Summary: "Write the modules' documentation stubs and routing", Hidden: true,
		Setup: func(*pflag.FlagSet) Run {
			return func(_ context.Context, env *Env, args []string) error {
				if len(args) != 1 {
					return Usagef("generate takes the top folder of a checkout")
				}
				return stubs.Generate(args[0], env.Program.Modules)
			}
		},
	}
}
