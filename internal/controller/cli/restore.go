package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/sealing"
	"github.com/certwright/certwright/internal/core/wire"
)

func restoreCommand() Command {
	return Command{
		Name: "restore", Usage: "(-i INVENTORY | --ca-dir DIR) --in FILE --passphrase-file FILE", Summary: "Bring a CA directory back from a backup",
		Description: `It verifies the whole backup before it writes, and never overwrites a different CA or secret.
The directory is made if it is absent. One with the same CAs gets back what it has lost, and
keeps what happened after the backup. With --check and an empty DIR it only tests the backup.

With -i, the backup is opened here and travels to the CA host under a key of its own, so its
passphrase or identity stays here. pki_backup_passphrase stands in for --passphrase-file.`,
		Examples: `certwright restore -i inventory.yml --in prod.tar.age --passphrase-file ~/backup.pass
certwright restore --ca-dir /tmp/none --in prod.tar.age --identity key.txt --check`,
		Setup: func(flags *pflag.FlagSet) Run {
			var f restoreFlags
			flags.StringVar(&f.in, "in", "", "the backup `FILE`, or - for standard input")
			flags.StringVar(&f.passphraseFile, "passphrase-file", "", passphraseHelp)
			flags.StringVar(&f.identityFile, "identity", "", "`FILE` from age-keygen that opens the backup instead")
			flags.BoolVarP(&f.check, "check", "C", false, "change nothing, and show what would change")
			where := addDirectoryFlags(flags)
			return func(ctx context.Context, env *Env, args []string) error {
				if err := where.check(args); err != nil {
					return err
				}
				if f.in == "" || (f.passphraseFile != "" && f.identityFile != "") {
					return errRestoreUsage
				}
				if f.in == "-" && f.passphraseFile+f.identityFile == "-" {
					return Usagef("the backup and what opens it cannot both be on standard input")
				}
				if where.dir == "" {
					return where.connect(ctx, env, func(r *site.Run) error { return f.remote(ctx, env, r) })
				}
				settings, err := where.local()
				if err != nil {
					return err
				}
				return f.restore(env, "", func(s *backup.Snapshot) (*wire.Restored, error) {
					return s.Restore(settings.Path, f.check, time.Now(), settings.Origin)
				})
			}
		},
	}
}

var errRestoreUsage = Usagef("give --in, and one of --passphrase-file and --identity")

type restoreFlags struct {
	in, passphraseFile, identityFile string
	check                            bool
}

// identities returns what opens the backup. The passphrase is the inventory's, for when no flag gives a way.
func (f *restoreFlags) identities(env *Env, passphrase string) (with []age.Identity, err error) {
	switch {
	case f.identityFile != "":
		text, err := readSecretFile(env, f.identityFile)
		if err != nil {
			return nil, err
		}
		if with, err = age.ParseIdentities(strings.NewReader(text)); err != nil {
			return nil, fmt.Errorf("%s is not a key file from age-keygen", f.identityFile)
		}
		return with, nil
	case f.passphraseFile != "":
		if passphrase, err = readPassphrase(env, f.passphraseFile); err != nil {
			return nil, err
		}
	case passphrase == "":
		return nil, errRestoreUsage
	}
	identity, err := sealing.Identity(passphrase)
	return []age.Identity{identity}, err
}

func (f *restoreFlags) remote(ctx context.Context, env *Env, r *site.Run) error {
	settings, err := r.Cluster.Backups()
	if err != nil {
		return err
	}
	r.Check = f.check
	return f.restore(env, settings.Passphrase, func(s *backup.Snapshot) (*wire.Restored, error) {
		key, err := age.GenerateX25519Identity()
		if err != nil {
			return nil, err
		}
		upload := &record.Upload{Send: func(m wire.Upload) (string, error) { return site.AskCA(ctx, r, m) }}
		if err := s.Seal(upload, key.Recipient()); err != nil {
			return nil, fmt.Errorf("nothing is restored: %w", err)
		}
		done, err := site.AskCA(ctx, r, wire.Restore{CASettings: record.Public(r), Piece: upload.Last, Identity: key.String()})
		if err == nil {
			done.Path += " on " + r.Cluster.CAHost
		}
		return done, err
	})
}

// restore opens the backup, has it restored, and prints what came of that.
func (f *restoreFlags) restore(env *Env, passphrase string, do func(*backup.Snapshot) (*wire.Restored, error)) error {
	with, err := f.identities(env, passphrase)
	if err = cmp.Or(err, absolute(&f.in)); err != nil {
		return err
	}
	file, err := openInput(env, f.in)
	if err != nil {
		return err
	}
	defer file.Close()
	snapshot, err := backup.Open(file, with...)
	if err != nil {
		return fmt.Errorf("nothing is restored from %s: %w", f.in, err)
	}
	defer snapshot.Close()
	outcome, err := do(snapshot)
	if err != nil {
		return err
	}
	lines := []string{fmt.Sprintf("Verified %s, saved on %s.", snapshot.Manifest, snapshot.Time.Format(time.RFC3339))}
	const most = 50
	for _, c := range outcome.Changes[:min(len(outcome.Changes), most)] {
		lines = append(lines, fmt.Sprintf("  %-8s %s  %s", c.Action, c.Path, c.Reason))
	}
	switch n := len(outcome.Changes); {
	case n == 0:
		lines = append(lines, fmt.Sprintf("No changes: %s lacks nothing.", outcome.Path))
	case f.check:
		lines = append(lines, fmt.Sprintf("Files to restore in %s: %d.", outcome.Path, n))
	default:
		lines = append(lines, fmt.Sprintf("Files restored in %s: %d.", outcome.Path, n))
	}
	env.warn(outcome.Warnings...)
	return env.print(lines...)
}
