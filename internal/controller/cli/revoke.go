package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/sys/disk"
)

type revokeFlags struct {
	dir, passphraseFile          string
	hosts, users, serials, files []string
	check                        bool
}

func revokeCommand() Command {
	return Command{
		Name: "revoke", Usage: "--ca-dir DIR (--host NAME | --user NAME | --serial HEX | --cert FILE)...", Summary: "Revoke certificates, and sign the revocation list",
		Description: `Run it on the CA host. Every other certificate for the same key is revoked too. The next
run of site gives the list to the hosts, and new keys to those whose certificates are
still wanted. For a host that has left for good, set pki_retired_hosts instead.

It says where the revocation is not enforced, and which shared keys a host held. The
exit status is 1 if the revocation is recorded but its CA cannot sign a list.`,
		Examples: `
certwright revoke --ca-dir /var/lib/certwright/ca/default --host backup-1
certwright revoke --ca-dir /var/lib/certwright/ca/default --cert stolen.crt --check`,
		Setup: func(flags *pflag.FlagSet) Run {
			var f revokeFlags
			flags.StringVar(&f.dir, "ca-dir", "", "the CA directory")
			flags.StringArrayVar(&f.hosts, "host", nil, "all certificates of this inventory host, or of this name given to etcd_cert")
			flags.StringArrayVar(&f.users, "user", nil, "all certificates in this user's kubeconfigs")
			flags.StringArrayVar(&f.serials, "serial", nil, "the certificate with this serial number, in hex")
			flags.StringArrayVar(&f.files, "cert", nil, "the certificate in this file or kubeconfig, which the ledger need not know")
			flags.StringVar(&f.passphraseFile, "passphrase-file", "", "a file with the passphrase of the CA keys")
			flags.BoolVarP(&f.check, "check", "C", false, "say what would be revoked, and change nothing")
			return func(_ context.Context, env *Env, args []string) error {
				if f.dir == "" || len(args) > 0 || len(slices.Concat(f.hosts, f.users, f.serials, f.files)) == 0 {
					return Usagef("give --ca-dir, and what to revoke with --host, --user, --serial or --cert")
				}
				return f.run(env)
			}
		},
	}
}

func (f *revokeFlags) selection() (authority.Selection, error) {
	sel := authority.Selection{Hosts: f.hosts, Users: f.users, Serials: f.serials}
	if slices.Contains(slices.Concat(sel.Hosts, sel.Users, sel.Serials), "") {
		return sel, Usagef("a host, user or serial is empty")
	}
	for _, path := range f.files {
		data, _, err := disk.Read(path, kubeconfig.MaxSize)
		if err != nil {
			return sel, err
		}
		if config, err := kubeconfig.Parse(data); err == nil && len(config.Cert.Data) > 0 {
			data = config.Cert.Data
		}
		certs, err := pki.ParseCerts(data)
		if err != nil {
			return sel, fmt.Errorf("cannot read %s: %w", path, err)
		}
		sel.Certs = append(sel.Certs, certs[0])
	}
	return sel, nil
}

func (f *revokeFlags) run(env *Env) error {
	sel, err := f.selection()
	if err != nil {
		return err
	}
	var passphrase string
	if f.passphraseFile != "" {
		if passphrase, err = readPassphrase(env, f.passphraseFile); err != nil {
			return err
		}
	}
	s, err := store.Open(f.dir, store.Options{Passphrase: passphrase, ReadOnly: f.check, Now: time.Now()})
	if err != nil {
		return err
	}
	defer s.Close()
	if extent, err := s.Ledger.Extent(); err != nil {
		return err
	} else if extent.Lost > 0 && len(sel.Hosts)+len(sel.Users) > 0 {
		return fmt.Errorf("nothing is revoked: %s. --cert needs no ledger", s.Ledger.Loss())
	}
	r, err := authority.Revoke(s, sel)
	if err != nil {
		return err
	}
	if len(r.Unknown) > 0 {
		return fmt.Errorf("nothing is revoked: %s has no certificate for %s; %s, or give the certificate itself with --cert",
			s.Abs(cadir.LedgerFile), strings.Join(r.Unknown, ", "), cmp.Or(strings.Join(r.Mistaken, "; "), "check the spelling"))
	}
	unable, err := authority.UpdateCRLs(s, new(false))
	if err != nil {
		return err
	}
	exposed, err := authority.Exposed(s)
	if err != nil {
		return err
	}
	for _, e := range exposed {
		r.Limits = append(r.Limits, e.String())
	}
	if err := s.Commit(); err != nil {
		return err
	}
	if _, err := fmt.Fprint(env.Stdout, f.report(r, r.Limits)); err != nil || len(unable) == 0 {
		return err
	}
	return errors.New(strings.Join(unable, "\n"))
}

func (f *revokeFlags) report(r *authority.Revocation, notes []string) string {
	var out strings.Builder
	verb := "revoked"
	if f.check {
		verb = "would revoke"
	}
	for _, e := range r.Revoked {
		fmt.Fprintf(&out, "%s %s %q %s\n", verb, e.Serial, e.Subject, strings.TrimSpace(e.Host+" "+e.File))
	}
	if len(r.Revoked) == 0 {
		out.WriteString("Nothing to do: those certificates have expired or are already revoked.\n")
	} else if !f.check {
		out.WriteString("\nRun site now, to reach the hosts.\n")
	}
	for _, note := range notes {
		out.WriteString("Note: " + note + ".\n")
	}
	return shown.Text(out.String())
}
