package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ansible/dispatch"
	"github.com/certwright/certwright/internal/core/words"
)

// errorStatus is the annotation that holds Command.ErrorStatus.
const errorStatus = "error status"

// tree hands the program's commands to cobra, which dispatches, helps and completes.
// With onlyModule it declares no other command's flags, since each message starts a process.
func (p *Program) tree(env *Env, onlyModule bool) *cobra.Command {
	cobra.EnableCommandSorting = false
	commands := []Command{moduleCommand(p)}
	if !onlyModule {
		commands = slices.Concat(p.Commands, commands, []Command{versionCommand()})
	}
	root := Command{Name: p.Name, Summary: strings.TrimSuffix(p.Summary, "."), Sub: commands}.cobra(env)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetOut(env.Stdout)
	root.SetErr(env.Stderr)
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		// After a mistyped command, every flag is unknown.
		if args := c.Flags().Args(); c.HasSubCommands() && len(args) > 0 {
			return noSuchCommand(c, args)
		}
		return usageError{err}
	})

	verbose := root.PersistentFlags().BoolP("verbose", "v", false, "log each step on standard error")
	root.PersistentPreRun = func(*cobra.Command, []string) {
		if *verbose {
			env.Log.SetLevel(logrus.DebugLevel)
		}
	}
	version := root.Flags().Bool("version", false, "print the version")
	root.RunE = func(c *cobra.Command, args []string) error {
		if *version {
			return printVersion(c.Context(), env, args)
		}
		return noSuchCommand(c, args)
	}

	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, topic []string) error {
		if c, rest, _ := root.Find(topic); len(rest) > 0 && c.HasSubCommands() {
			return noSuchCommand(c, rest)
		}
		return nil
	}
	return root
}

func (c Command) cobra(env *Env) *cobra.Command {
	command := &cobra.Command{
		Use: strings.TrimSpace(c.Name + " " + c.Usage), DisableFlagsInUseLine: true, Hidden: c.Hidden,
		Short: c.Summary, Long: strings.TrimSpace(c.Summary + ".\n\n" + c.Description),
		Annotations: map[string]string{errorStatus: strconv.Itoa(c.ErrorStatus)},
		Args:        cobra.ArbitraryArgs,
		RunE:        noSuchCommand,
	}
	command.Flags().SortFlags = false
	if c.Setup != nil {
		run := c.Setup(command.Flags())
		command.RunE = func(c *cobra.Command, args []string) error { return run(c.Context(), env, args) }
	}
	for line := range strings.Lines(c.Examples) {
		command.Example += "  " + line
	}
	// A group's examples are the first of each of its commands.
	var examples []string
	for _, sub := range c.Sub {
		below := sub.cobra(env)
		command.AddCommand(below)
		if first, _, _ := strings.Cut(below.Example, "\n"); first != "" {
			examples = append(examples, first)
		}
	}
	command.Example += strings.Join(examples, "\n")
	return command
}

// noSuchCommand is what a group of commands does when the arguments name none of them.
func noSuchCommand(group *cobra.Command, args []string) error {
	if len(args) == 0 {
		group.PrintErr(group.UsageString())
		return &ExitError{Status: 2}
	}
	var names []string
	for _, c := range group.Commands() {
		if !c.Hidden {
			names = append(names, c.Name())
		}
	}
	// The playbook of this command has another name.
	meant := cmp.Or(map[string]string{"site": "apply"}[args[0]], args[0])
	if near := words.Nearest(meant, names); near != "" {
		return Usagef("unknown command %q; did you mean %q?", args[0], near)
	}
	return Usagef("unknown command %q", args[0])
}

func versionCommand() Command {
	return Command{Name: "version", Summary: "Print the version", Setup: func(*pflag.FlagSet) Run { return printVersion }}
}

func printVersion(_ context.Context, env *Env, _ []string) error {
	_, err := fmt.Fprintf(env.Stdout, "%s %s %s/%s\n", env.Program.Name, dispatch.Version, runtime.GOOS, runtime.GOARCH)
	return err
}
