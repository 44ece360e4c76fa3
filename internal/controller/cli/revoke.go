package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

func revokeCommand() Command {
	return Command{
		Name: "revoke", Usage: "(-i INVENTORY | --ca-dir DIR) (--host NAME | --user NAME | --serial HEX | --cert FILE)...", Summary: "Revoke certificates, and hand out the revocation list",
		Description: `Every other certificate for the same key is revoked too. With -i, the members that held
them first get new keys and certificates, and then all hosts get the list, so that no member
is shut out. It restarts nothing. With --ca-dir, on the CA host, it only signs the list, and
the next run of site does the rest. For a host that has left for good, set pki_retired_hosts instead.

It says where the revocation is not enforced, and which shared keys a host held. The
exit status is 1 if the revocation is recorded but its CA cannot sign a list.`,
		Examples: `certwright revoke -i inventory.yml --host backup-1 --reason "INC-7: its disk was stolen"
certwright revoke --ca-dir /var/lib/certwright/ca/default --cert stolen.crt --check`,
		Setup: func(flags *pflag.FlagSet) Run {
			var what config.Revocation
			var passphrase string
			flags.StringArrayVar(&what.Hosts, "host", nil, "all certificates of the inventory host `NAME`, or of that name given to a module")
			flags.StringArrayVar(&what.Users, "user", nil, "all certificates in the kubeconfigs of the user `NAME`")
			flags.StringArrayVar(&what.Serials, "serial", nil, "the certificate with the serial number `HEX`")
			flags.StringArrayVar(&what.Files, "cert", nil, "the certificate in `FILE`, PEM or a kubeconfig, which the ledger need not know")
			passphraseFile := flags.String("passphrase-file", "", "`FILE` with the passphrase of the CA keys; it overrides pki_ca_passphrase")
			where := newDirectoryFlags()
			remote := where.hosts.addOperation(record.Keeping(func(ctx context.Context, job *site.Job) (*site.Result, error) {
				return record.Revoke(ctx, job, what)
			}), false)
			where.addTo(flags)
			return func(ctx context.Context, env *Env, args []string) (err error) {
				if all := slices.Concat(what.Hosts, what.Users, what.Serials, what.Files); len(all) == 0 {
					return Usagef("say what to revoke with --host, --user, --serial or --cert")
				} else if slices.Contains(all, "") {
					return Usagef("a host, user, serial or file is empty")
				}
				if err := where.check(args); err != nil {
					return err
				}
				if *passphraseFile != "" {
					if passphrase, err = readPassphrase(env, *passphraseFile); err != nil {
						return err
					}
				}
				if where.dir == "" {
					where.hosts.override("pki_ca_passphrase", passphrase)
					return remote(ctx, env, nil)
				}
				return revokeHere(env, where, what, passphrase)
			}
		},
	}
}

func revokeHere(env *Env, where *directoryFlags, what config.Revocation, passphrase string) error {
	m, err := record.Request(what)
	if err != nil {
		return err
	}
	if m.CASettings, err = where.local(); err != nil {
		return err
	}
	m.Passphrase = passphrase
	check := where.hosts.flags.Lookup("check").Value.String() == "true"
	revoked, err := authority.RevokeIn(wire.Call{Check: check, Now: time.Now()}, m)
	if err != nil {
		return withFlags(err.Error())
	}
	lines := revoked.Lines(check)
	if len(revoked.Entries) > 0 && !check {
		lines = append(lines, "", "Run site now, to reach the hosts.")
	}
	if err := env.print(lines...); err != nil || len(revoked.Unable) == 0 {
		return err
	}
	return withFlags(strings.Join(revoked.Unable, "\n"))
}

// withFlags words an error for a user who has no inventory to set a variable in.
func withFlags(message string) error {
	return errors.New(words.Rename(message, func(name string) string { return map[string]string{"pki_ca_passphrase": "--passphrase-file"}[name] }))
}
