package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
)

// directoryFlags say where a command finds the CA directory: on this machine, or through an inventory.
type directoryFlags struct {
	dir string
	// hosts holds the flags that go with an inventory in a set of their own, under their usual names.
	hosts *jobFlags
}

func newDirectoryFlags() *directoryFlags {
	return &directoryFlags{hosts: addJobFlags(pflag.NewFlagSet("", pflag.ContinueOnError))}
}

// addDirectoryFlags comes after the command's own flags. If one of those is --user, the one to log in as is --login-user.
func addDirectoryFlags(flags *pflag.FlagSet, without ...string) *directoryFlags {
	f := newDirectoryFlags()
	f.addTo(flags, append(without, "limit", "forks")...)
	return f
}

func (f *directoryFlags) addTo(flags *pflag.FlagSet, without ...string) {
	flags.StringVar(&f.dir, "ca-dir", "", "the CA directory `DIR` on this machine, in place of an inventory")
	if flags.Lookup("user") != nil {
		f.hosts.flags.Lookup("user").Name = "login-user"
	}
	f.hosts.flags.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(without, flag.Name) {
			flags.AddFlag(flag)
		}
	})
}

// check fails unless just one of the two ways is given.
func (f *directoryFlags) check(args []string) (err error) {
	if len(args) > 0 || (f.dir != "") == f.hosts.flags.Changed("inventory") {
		return Usagef("give either an inventory with -i or, on the CA host, --ca-dir, and no argument without a flag")
	}
	if f.dir == "" {
		return nil
	}
	f.hosts.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "reason" && flag.Name != "check" {
			err = Usagef("--%s goes with -i, not with --ca-dir", flag.Name)
		}
	})
	if err != nil {
		return err
	}
	return absolute(&f.dir)
}

// local returns the settings for --ca-dir.
func (f *directoryFlags) local() (wire.CASettings, error) {
	reason, err := cadir.CheckReason(strings.TrimSpace(f.hosts.reason))
	if err != nil {
		return wire.CASettings{}, Usagef("--reason: %v", err)
	}
	return wire.CASettings{Path: f.dir, Origin: cadir.Origin{Reason: reason}}, nil
}

// connect calls do with a run that can ask the inventory's CA host.
func (f *directoryFlags) connect(ctx context.Context, env *Env, do func(*site.Run) error) error {
	job, done, err := f.hosts.job(ctx, env, nil)
	if err != nil {
		return err
	}
	defer done()
	r, err := record.Connect(job)
	if err != nil {
		return err
	}
	return do(r)
}
