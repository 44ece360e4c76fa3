package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ansible/dispatch"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/site"
)

// Exit statuses of the commands that change hosts. 2 is wrong usage.
const (
	statusFailed      = 1
	statusPending     = 3
	statusUnreachable = 4
	statusInterrupted = dispatch.StatusInterrupted
)

const operationStatusHelp = `Exit status: 0 success; 1 the run stopped or a host failed; 2 wrong usage;
4 some hosts were unreachable and the rest succeeded; 130 interrupted.`

// operationSetup is the Setup of a command that changes hosts, and has no flags of its own.
func operationSetup(operation site.Operation) func(*pflag.FlagSet) Run {
	return func(flags *pflag.FlagSet) Run { return addJobFlags(flags).addOperation(operation, false) }
}

// addOperation adds the flags of a command that runs an operation on the inventory and prints what
// changed, and returns its body. With preview it never changes anything; otherwise it has --check.
func (f *jobFlags) addOperation(operation site.Operation, preview bool) Run {
	format := f.flags.String("format", "table", "`FORMAT` of the result: table, json, prometheus or html")
	diff := f.flags.BoolP("diff", "D", false, "also show subjects, names and dates, before and after")
	check, exitCode := preview, false
	if preview {
		f.addClusters()
		f.flags.BoolVar(&exitCode, "exit-code", false, "exit with status 3 if anything would change, or a restart is pending")
	} else {
		f.flags.BoolVarP(&check, "check", "C", false, "change nothing, and show what would change")
	}
	return func(ctx context.Context, env *Env, args []string) error {
		if err := checkFormat(*format, report.Formats()...); err != nil {
			return err
		}
		clusters, runs, err := eachCluster(ctx, env, f, args, func(c *cluster) *report.Run {
			var result *site.Result
			if c.job.Check, c.job.Diff = check, *diff; c.err == nil {
				result, c.err = operation(ctx, c.job)
			}
			if ctx.Err() != nil && (c.err == nil || errors.Is(c.err, context.Canceled)) {
				c.err = errors.New("interrupted; run the command again to finish")
			}
			return report.NewRun(c.job, result, c.err)
		})
		if err != nil {
			return err
		}
		if !f.many() {
			return cmp.Or(runs[0].Write(env.Stdout, *format, report.Style{}), exitStatus(ctx, clusters[0].err, exitCode, runs...))
		}
		for i, c := range clusters {
			runs[i].Cluster, runs[i].Inventory = c.name, c.paths[0]
		}
		return cmp.Or(report.JoinRuns(runs).Write(env.Stdout, *format, report.Style{}), exitStatus(ctx, nil, exitCode, runs...))
	}
}

// exitStatus returns the status of the worst of the runs, with err to print. With pending, what is left to do counts.
func exitStatus(ctx context.Context, err error, pending bool, runs ...*report.Run) error {
	some := func(is func(*report.Run) bool) bool { return slices.ContainsFunc(runs, is) }
	switch {
	case ctx.Err() != nil:
		return &ExitError{Status: statusInterrupted, Err: err}
	case some(func(s *report.Run) bool { return s.Msg != "" || len(s.FailedHosts) > 0 }):
		return &ExitError{Status: statusFailed, Err: err}
	case some(func(s *report.Run) bool { return len(s.UnreachableHosts) > 0 }):
		return &ExitError{Status: statusUnreachable}
	case pending && some(func(s *report.Run) bool { return s.Changed || len(s.RestartHosts) > 0 }):
		return &ExitError{Status: statusPending}
	}
	return nil
}
