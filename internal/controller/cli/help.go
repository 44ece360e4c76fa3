package cli

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/spf13/pflag"
)

func helpCommand() Command {
	return Command{
		Name: "help", Usage: "[COMMAND]", Summary: "Show the flags and examples of a command",
		Setup: func(*pflag.FlagSet) Run {
			return func(ctx context.Context, env *Env, args []string) error {
				if len(args) == 0 {
					_, err := io.WriteString(env.Stdout, env.Program.help())
					return err
				}
				c, err := env.Program.command(args[0])
				if err != nil {
					return err
				}
				return c.run(ctx, env, []string{"--help"})
			}
		},
	}
}

func versionCommand() Command {
	return Command{
		Name: "version", Summary: "Print the version",
		Setup: func(*pflag.FlagSet) Run {
			return func(_ context.Context, env *Env, _ []string) error {
				_, err := fmt.Fprintf(env.Stdout, "%s %s %s/%s\n", env.Program.Name, Version, runtime.GOOS, runtime.GOARCH)
				return err
			}
		},
	}
}

func (p *Program) help() string {
	var list, examples strings.Builder
	for _, c := range p.commands() {
		if c.Hidden {
			continue
		}
		fmt.Fprintf(&list, "  %-15s %s\n", c.Name, c.Summary)
		for line := range strings.Lines(c.Examples) {
			if line = strings.TrimSpace(line); strings.HasPrefix(line, p.Name) && !strings.HasSuffix(line, `\`) {
				fmt.Fprintf(&examples, "  %s\n", line)
				break
			}
		}
	}
	return fmt.Sprintf("%s\n\nUsage:\n  %s COMMAND [flags]\n\nCommands:\n%s\nExamples:\n%s", p.Summary, p.Name, &list, &examples)
}

func (p *Program) commandHelp(c Command, flags *pflag.FlagSet) string {
	text := fmt.Sprintf("%s.\n\nUsage:\n  %s\n", c.Summary, strings.TrimSpace(p.Name+" "+c.Name+" "+c.Usage))
	if c.Description != "" {
		text += "\n" + strings.TrimSpace(c.Description) + "\n"
	}
	text += "\nFlags:\n" + flags.FlagUsagesWrapped(100)
	if c.Examples != "" {
		text += "\nExamples:\n"
		for line := range strings.SplitSeq(strings.Trim(c.Examples, "\n"), "\n") {
			text += strings.TrimRight("  "+line, " ") + "\n"
		}
	}
	return text
}
