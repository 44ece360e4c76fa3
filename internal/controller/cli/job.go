package cli

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport/direct"
)

// jobFlags are the flags of every command that works on an inventory. They are spelled
// as Ansible's are.
type jobFlags struct {
	flags              *pflag.FlagSet
	sources            inventory.Sources
	limit, reason      string
	forks              int
	vaultPasswordFiles []string
	vaultIDs           []string
	askVaultPassword   bool
	askBecomePassword  bool
	clusters           []string
	viaAnsible         bool
	// overrides are the variables that flags stand for, and which beat the inventory's.
	overrides map[string]any
}

// connectionFlags stand for a variable, which as in Ansible the inventory overrides.
var connectionFlags = map[string]string{
	"user": "ansible_user", "private-key": "ansible_private_key_file", "become": "ansible_become",
	"timeout": "ansible_timeout", "ssh-common-args": "ansible_ssh_common_args",
}

func addJobFlags(flags *pflag.FlagSet) *jobFlags {
	f := &jobFlags{flags: flags, overrides: map[string]any{}}
	flags.StringArrayVarP(&f.sources.Paths, "inventory", "i", nil, "inventory `PATH`: a YAML, INI or JSON file, or a folder; may be repeated")
	flags.StringVarP(&f.limit, "limit", "l", "", "work only on the hosts that match this Ansible `PATTERN`")
	flags.StringArrayVarP(&f.sources.ExtraVars, "extra-vars", "e", nil, "`VARS` that override the inventory: name=value, a JSON object, or @file")
	flags.IntVarP(&f.forks, "forks", "f", direct.DefaultForks, "work on `N` hosts at once")
	flags.StringP("user", "u", "", "log in as `USER` where the inventory names none")
	flags.String("private-key", "", "log in with the key in `FILE` where the inventory names none")
	flags.String("ssh-common-args", "", "`OPTIONS` of ssh, where the inventory gives none")
	flags.IntP("timeout", "T", 10, "`SECONDS` to wait for a host to answer a connection")
	flags.BoolP("become", "b", false, "use sudo where the inventory does not say")
	flags.BoolVarP(&f.askBecomePassword, "ask-become-pass", "K", false, "ask for sudo's password on the terminal")
	flags.StringArrayVar(&f.vaultPasswordFiles, "vault-password-file", nil, "open ansible-vault's files and values with the password in `FILE`")
	flags.StringArrayVar(&f.vaultIDs, "vault-id", nil, "the same with an `ID` as for Ansible: a file or the word prompt, after an optional label@")
	flags.BoolVarP(&f.askVaultPassword, "ask-vault-pass", "J", false, "ask for ansible-vault's password on the terminal")
	flags.BoolVar(&f.viaAnsible, "via-ansible", false, "have Ansible resolve the inventory, with its filters, lookups, scripts and plugins")
	flags.StringVar(&f.sources.PlaybookDir, "playbook-dir", "", "also read the group_vars and host_vars in `DIR`")
	flags.StringVar(&f.reason, "reason", "", "`TEXT` that says why, for the ledger; it overrides pki_reason")
	return f
}

// override has a flag stand for a variable, unless the flag is empty.
func (f *jobFlags) override(variable, value string) {
	if value != "" {
		f.overrides[variable] = value
	}
}

// job turns the flags into a Job on the direct transport. Call done when the operation
// has returned and before printing: it closes the connections and clears the progress line.
func (f *jobFlags) job(ctx context.Context, env *Env, args []string) (job *site.Job, done func(), err error) {
	if len(args) > 0 {
		return nil, nil, Usagef("an argument belongs to no flag; give an inventory with -i, hosts with --limit, and each variable with -e, in quotes if it has spaces")
	}
	load, err := f.loader(ctx, env)
	if err != nil {
		return nil, nil, err
	}
	if job, err = load(f.sources.Paths); err != nil {
		return nil, nil, err
	}
	direct := direct.New(job.Inventory, direct.Options{Forks: f.forks, Debugf: env.Log.Debugf})
	line := newProgress(env)
	quiet := context.AfterFunc(ctx, func() {
		line.clear()
		env.Log.Warn("interrupted: waiting for the calls in progress; a second Ctrl-C leaves at once")
	})
	done = func() {
		quiet()
		line.clear()
		direct.Close()
	}
	job.Transport, job.Progress = direct, line.update
	return job, done, nil
}

// jobOn returns a job for the cluster's hosts that --limit leaves. It has no transport yet.
func (f *jobFlags) jobOn(inv *inventory.Inventory) (job *site.Job, err error) {
	f.override("pki_reason", f.reason)
	for name, value := range f.overrides {
		inv.Override(name, value)
	}
	selected := inv.Groups["all"]
	if f.flags.Changed("limit") {
		if selected, err = inv.Limit(f.limit); err != nil {
			return nil, err
		}
	}
	// Other hosts of the inventory are never asked, so they must not count as up to date.
	// What is wrong with the cluster's groups is for the operation to say.
	if cluster, err := config.NewMembership(inv); err == nil {
		if selected = slices.DeleteFunc(slices.Clone(selected), func(name string) bool { return !cluster.IsMember(name) }); len(selected) == 0 {
			return nil, fmt.Errorf("--limit %q leaves no host of the cluster's groups", f.limit)
		}
	}
	return &site.Job{Inventory: inv, Selected: selected}, nil
}

// terminal returns a stream's descriptor if it is a terminal.
func terminal(stream any) (fd int, ok bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func askPassword(ctx context.Context, env *Env, prompt, otherwise string) (string, error) {
	fd, ok := terminal(env.Stdin)
	if !ok {
		return "", Usagef("there is no terminal to ask for a password on; %s", otherwise)
	}
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	fmt.Fprint(env.Stderr, prompt)
	defer fmt.Fprintln(env.Stderr)
	var password []byte
	read := make(chan error, 1)
	go func() {
		var err error
		password, err = term.ReadPassword(fd)
		read <- err
	}()
	select {
	case err := <-read:
		return string(password), err
	case <-ctx.Done():
		_ = term.Restore(fd, state)
		return "", ctx.Err()
	}
}
