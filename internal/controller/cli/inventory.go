package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/inventory/viaansible"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/transport/direct"
)

// loader asks for the passwords once, and returns what makes a job of an inventory's sources.
func (f *jobFlags) loader(ctx context.Context, env *Env) (func(paths []string) (*site.Job, error), error) {
	if f.forks < 1 {
		return nil, Usagef("--forks must be at least 1")
	}
	settings, err := inventory.ReadConfig()
	if err != nil {
		return nil, err
	}
	src := f.sources
	if src.Defaults = settings.Defaults; len(src.Paths)+len(f.clusters)+len(settings.Inventory) == 0 {
		return nil, Usagef("name an inventory with -i")
	}
	for flag, variable := range connectionFlags {
		if f.flags.Changed(flag) {
			src.Defaults[variable] = f.flags.Lookup(flag).Value.String()
		}
	}
	if f.askBecomePassword {
		password, err := askPassword(ctx, env, "sudo password: ", "set ansible_become_password")
		if err != nil {
			return nil, err
		}
		src.Defaults["ansible_become_password"] = inventory.Verbatim(password)
	}
	if !f.viaAnsible {
		if src.VaultPasswords, err = f.vaultPasswords(ctx, env, settings.VaultIDs); err != nil {
			return nil, err
		}
	}
	wants := config.Wants(direct.Variables()...)
	ours := regexp.MustCompile(wants.Pattern)
	src.Keep = func(name string) bool { return ours.MatchString(name) || slices.Contains(wants.Variables, name) }
	src.Implied, src.Vital = wants.Groups, ours.MatchString
	return func(paths []string) (*site.Job, error) {
		if src.Paths = paths; len(paths) == 0 {
			src.Paths = settings.Inventory
		}
		inv, err := f.read(ctx, env, src, wants)
		if err != nil {
			return nil, err
		}
		return f.jobOn(inv)
	}, nil
}

func (f *jobFlags) read(ctx context.Context, env *Env, src inventory.Sources, wants inventory.Wants) (*inventory.Inventory, error) {
	if err := config.OneCluster(src.Paths, src.VaultPasswords); err != nil {
		return nil, err
	}
	if f.viaAnsible {
		args := f.given("extra-vars", "playbook-dir", "vault-password-file", "vault-id", "ask-vault-pass")
		for _, path := range src.Paths {
			args = append(args, "--inventory="+path)
		}
		return viaansible.Load(ctx, args, wants, src.Defaults)
	}
	inv, warnings, err := inventory.Load(src)
	env.warn(warnings...)
	return inv, err
}

// vaultPasswords collects the passwords that the flags name or, without any, those that ansible.cfg does.
func (f *jobFlags) vaultPasswords(ctx context.Context, env *Env, configured []string) (passwords []string, err error) {
	ids := slices.Clone(f.vaultIDs)
	for _, file := range f.vaultPasswordFiles {
		ids = append(ids, "default@"+file)
	}
	if f.askVaultPassword {
		ids = append(ids, "prompt")
	}
	given := len(ids) > 0
	if !given {
		ids = configured
	}
	for _, id := range ids {
		label, source, labelled := strings.Cut(id, "@")
		if !labelled {
			label, source = "default", id
		}
		var password string
		if source == "prompt" {
			password, err = askPassword(ctx, env, "Vault password ("+label+"): ", "give --vault-password-file")
		} else if err = absolute(&source); err == nil {
			password, err = inventory.ReadVaultPassword(source)
		}
		switch {
		case err == nil:
			passwords = append(passwords, strings.TrimSpace(password))
		case given || ctx.Err() != nil:
			return nil, err
		default:
			// One in ansible.cfg may serve other playbooks and not be needed here.
			env.Log.Warn(err)
		}
	}
	return passwords, nil
}

// given returns those of the named flags that the user gave, as words for another command line.
func (f *jobFlags) given(names ...string) (words []string) {
	for _, name := range names {
		flag := f.flags.Lookup(name)
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			switch {
			case !flag.Changed:
			case flag.Value.Type() != "bool":
				words = append(words, "--"+name, value)
			case value == "true":
				words = append(words, "--"+name)
			}
		}
	}
	return words
}
