// Package cli is the command line of certwright's binaries: a table of commands, their
// help, and the entry point that Ansible uses for a plain binary module. Results go to
// standard output and logs to standard error. It decides nothing about certificates.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ansible/dispatch"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Program is one binary. Besides its Commands it has module, version, completion and help.
type Program struct {
	Name, Summary string
	Modules       []ansible.Module
	Messages      []wire.Handler
	Commands      []Command
	// Siblings maps a module that this binary leaves out to the binary that has it.
	Siblings map[string]string
}

// A Command is one subcommand.
type Command struct {
	Name string
	// Usage is what follows the name, as in "[flags] PATH...". Summary is one line.
	Usage, Summary, Description, Examples string
	// Hidden commands are for the collection, and are left out of the help.
	Hidden bool
	// ErrorStatus, if set, is the exit status for every error that is not an ExitError.
	// Otherwise it is 2 for wrong usage and 1 for the rest.
	ErrorStatus int
	// Setup declares the flags, and returns what to run once they are parsed.
	// Every command also has --help and --verbose.
	Setup func(flags *pflag.FlagSet) Run
	// Sub are the commands below one that has no Setup, as "list" is below "ledger".
	Sub []Command
}

// Run is the body of a command. Args are what is left after the flags. The context ends
// at the first SIGINT, SIGTERM or SIGHUP.
type Run func(ctx context.Context, env *Env, args []string) error

// An Env is what a command may use of its process.
type Env struct {
	Program        *Program
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Log            *logrus.Logger
}

// warn logs each text that is not empty.
func (e *Env) warn(texts ...string) {
	for _, text := range texts {
		if text != "" {
			e.Log.Warn(text)
		}
	}
}

// print writes the lines of a result.
func (e *Env) print(lines ...string) error {
	_, err := fmt.Fprintln(e.Stdout, shown.Text(strings.Join(lines, "\n")))
	return err
}

// An ExitError ends the program with Status. Err is printed unless it is nil.
type ExitError struct {
	Status int
	Err    error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit status %d", e.Status)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }

type usageError struct{ error }

// Usagef makes an error about how a command was called, which points to its help.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs the program on the process's arguments, and exits.
func (p *Program) Main() {
	os.Exit(p.Run(dispatch.Interruptible(p.Name), os.Args, os.Stdin, os.Stdout, os.Stderr))
}

// Run runs the program on argv, which starts with its name, and returns the exit status.
func (p *Program) Run(ctx context.Context, argv []string, stdin io.Reader, stdout, stderr io.Writer) int {
	env := &Env{Program: p, Stdin: stdin, Stdout: stdout, Stderr: stderr, Log: logrus.New()}
	env.Log.SetOutput(stderr)
	env.Log.SetFormatter(logFormat{})

	root := p.tree(env, len(argv) > 1 && argv[1] == "module")
	root.SetArgs(argv[1:])
	if name := p.calledAsModule(root, argv); name != "" {
		root.SetArgs([]string{"module", "--", name, argv[1]})
	}
	command, err := root.ExecuteContextC(ctx)
	return p.report(stderr, command, err)
}

type logFormat struct{}

func (logFormat) Format(e *logrus.Entry) ([]byte, error) {
	return fmt.Appendf(nil, "%s: %s\n", e.Level, shown.Text(e.Message)), nil
}

// report prints an error, and returns the exit status.
func (p *Program) report(stderr io.Writer, c *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	status, text := 1, fmt.Sprintf("%s: %v\n", p.Name, err)
	if errors.As(err, new(usageError)) {
		topic := strings.TrimSuffix(strings.TrimPrefix(c.CommandPath(), p.Name), " help")
		status, text = 2, text+fmt.Sprintf("Run %q for usage.\n", p.Name+" help"+topic)
	}
	if own, err := strconv.Atoi(c.Annotations[errorStatus]); err == nil && own != 0 {
		status = own
	}
	if exit, ok := errors.AsType[*ExitError](err); ok {
		if status = exit.Status; exit.Err == nil {
			return status
		}
	}
	_, _ = io.WriteString(stderr, shown.Text(text))
	return status
}
