package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ansible/dispatch"
	"github.com/certwright/certwright/internal/sys/launch"
)

func moduleCommand(p *Program) Command {
	description := `ARGS.json holds the module's options as a JSON object; - is standard input.
"_ansible_check_mode": true changes nothing, and "_ansible_diff": true adds a diff.
The exit status is 1 if the result says "failed".

Modules (for their options: ansible-doc certwright.kube.NAME):
`
	for _, m := range p.Modules {
		if !m.Private() {
			description += fmt.Sprintf("  %-20s %s\n", m.Name, m.Doc.Short)
		}
	}
	for name, binary := range p.Siblings {
		description += fmt.Sprintf("  %-20s Run by %s\n", name, binary)
	}
	return Command{
		Name: "module", Usage: "NAME ARGS.json", Summary: "Run a module without Ansible and print its JSON result",
		Description: description,
		Examples:    fmt.Sprintf("%[1]s module %[2]s args.json\n%[1]s module %[2]s - < args.json", p.Name, p.Modules[0].Name),
		Setup:       func(*pflag.FlagSet) Run { return runModule },
	}
}

func runModule(ctx context.Context, env *Env, args []string) error {
	if len(args) != 2 {
		return Usagef("module takes a module's name and a file of arguments")
	}
	if binary, ok := env.Program.Siblings[args[0]]; ok {
		return runSibling(ctx, binary, args)
	}
	table := dispatch.Table{Modules: env.Program.Modules, Messages: env.Program.Messages}
	if !table.Serve(ctx, args[0], args[1], env.Stdin, env.Stdout) {
		return &ExitError{Status: 1}
	}
	return nil
}

// runSibling replaces this process, so that signals and the exit status need no relay.
func runSibling(ctx context.Context, binary string, args []string) error {
	path, err := launch.Binary(ctx, binary, launch.Native)
	if err != nil {
		return err
	}
	err = syscall.Exec(path, append([]string{path, "module", "--"}, args...), os.Environ()) //nolint:gosec // The path is our own binary's.
	return fmt.Errorf("cannot run %s: %w", path, err)
}

// calledAsModule returns a module's name if argv is how Ansible runs a plain binary
// module: a renamed copy, whose one argument is the path of a JSON file.
func (p *Program) calledAsModule(root *cobra.Command, argv []string) string {
	if len(argv) != 2 {
		return ""
	}
	if c, _, _ := root.Find(argv[1:]); c != root || strings.HasPrefix(argv[1], "-") {
		return ""
	}
	name := strings.TrimPrefix(filepath.Base(argv[0]), "AnsiballZ_")
	if slices.ContainsFunc(p.Modules, func(m ansible.Module) bool { return m.Name == name }) {
		return name
	}
	if info, err := os.Stat(argv[1]); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	args, _ := ansible.ReadArgs(argv[1], strings.NewReader("")) // What cannot be read names no module.
	return ansible.ModuleName(args)
}
