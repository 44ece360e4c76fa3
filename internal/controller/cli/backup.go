package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/record"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/sealing"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

const passphraseHelp = "`FILE` whose one line is the backup's passphrase, or - for standard input"

func backupCommand() Command {
	return Command{
		Name: "backup", Usage: "(-i INVENTORY | --ca-dir DIR) --out FILE --passphrase-file FILE", Summary: "Save a CA directory as one encrypted file",
		Description: `It reads the directory under its lock and refuses one that is damaged, so a bad copy never
replaces a good one. "age -d FILE | tar -x" opens the result too.

With -i, the CA host encrypts the backup and then sends it here. The inventory's pki_backup_dir,
pki_backup_passphrase and pki_backup_recipients stand in for the flags that are left out.`,
		Examples: `certwright backup -i inventory.yml --out prod.tar.age --passphrase-file ~/backup.pass
certwright backup --ca-dir /var/lib/certwright/ca/prod --out - --recipient "$(age-keygen -y key.txt)" > prod.tar.age`,
		Setup: func(flags *pflag.FlagSet) Run {
			var b backupFlags
			flags.StringVar(&b.out, "out", "", "`FILE` to write, or - for standard output; an age file that is not this directory's earlier backup is kept beside it")
			passphraseFile := flags.String("passphrase-file", "", passphraseHelp)
			flags.StringArrayVar(&b.keys, "recipient", nil, "encrypt to this age public `KEY` instead; may be repeated")
			where := addDirectoryFlags(flags, "reason")
			return func(ctx context.Context, env *Env, args []string) (err error) {
				if err := where.check(args); err != nil {
					return err
				}
				if (*passphraseFile != "" && len(b.keys) > 0) || (where.dir != "" && (b.out == "" || *passphraseFile == "" && len(b.keys) == 0)) {
					return Usagef("give --out, and one of --passphrase-file and --recipient")
				}
				if *passphraseFile != "" {
					b.passphrase, err = readPassphrase(env, *passphraseFile)
				} else if _, keyErr := sealing.Recipients("", b.keys); len(b.keys) > 0 && keyErr != nil {
					err = Usagef("--recipient: %v", keyErr)
				}
				if err == nil && b.out != "" {
					err = absolute(&b.out)
				}
				switch {
				case err != nil:
					return err
				case where.dir == "":
					return where.connect(ctx, env, func(r *site.Run) error { return b.remote(ctx, env, r) })
				}
				return noBackup(b.local(env, where.dir))
			}
		},
	}
}

type backupFlags struct {
	out, passphrase string
	keys            []string
}

func noBackup(err error) error {
	if err != nil {
		return fmt.Errorf("no backup is written: %w", err)
	}
	return nil
}

func (b *backupFlags) local(env *Env, dir string) error {
	to, err := sealing.Recipients(b.passphrase, b.keys)
	if err = cmp.Or(err, checkDestination(env, dir, b.out)); err != nil {
		return err
	}
	snapshot, err := backup.Take(dir, time.Now())
	if err != nil {
		return err
	}
	defer snapshot.Close()
	return b.write(env, snapshot.Describe(b.earlier()), func(w io.Writer) error { return snapshot.Seal(w, to...) })
}

func (b *backupFlags) remote(ctx context.Context, env *Env, r *site.Run) error {
	settings, err := r.Cluster.Backups()
	if err != nil {
		return err
	}
	if b.passphrase == "" && len(b.keys) == 0 {
		b.passphrase, b.keys = settings.Passphrase, settings.Recipients
	}
	if (b.passphrase == "" && len(b.keys) == 0) || b.out+settings.Dir == "" {
		return Usagef("give --out, and one of --passphrase-file and --recipient; or set pki_backup_dir, and pki_backup_passphrase or pki_backup_recipients")
	}
	if b.out == "" {
		shelf, err := record.NewShelf(r, config.Backups{Dir: settings.Dir, Passphrase: b.passphrase, Recipients: b.keys})
		if err != nil {
			return err
		}
		result, err := shelf.Add(ctx)
		if err != nil {
			return err
		}
		return env.print(result.Report...)
	}
	// The controller may be the CA host.
	if err := checkDestination(env, cmp.Or(replace.Directories(disk.Real(b.out))...), b.out); err != nil {
		return noBackup(err)
	}
	saved, err := site.AskCA(ctx, r, wire.Backup{CASettings: record.Public(r), Secret: b.passphrase, Recipients: b.keys, Earlier: b.earlier()})
	if err == nil {
		err = b.write(env, saved, func(w io.Writer) error { return record.Download(ctx, r, &saved.Piece, w) })
	}
	return noBackup(err)
}

// earlier returns the lineage of the backup that is in the new one's place.
func (b *backupFlags) earlier() cadir.Lineage {
	if b.out == "-" {
		return cadir.Lineage{}
	}
	if identity, err := sealing.Identity(b.passphrase); err == nil {
		return backup.LineageOf(b.out, identity)
	}
	return backup.LineageOf(b.out)
}

func (b *backupFlags) write(env *Env, saved *wire.Saved, content func(io.Writer) error) error {
	env.warn(saved.Lacks)
	if b.out == "-" {
		return content(env.Stdout)
	}
	output := replace.Output{What: "a backup", Ours: func(string) bool { return saved.Supersedes }}
	notice, err := output.Write(disk.File{Path: b.out, Mode: 0o600, From: content}, time.Now())
	if err != nil {
		return err
	}
	env.warn(notice)
	return env.print(fmt.Sprintf("Saved %s in %s.", saved.Summary, b.out))
}

func checkDestination(env *Env, dir, out string) error {
	if out == "-" {
		if _, isTerminal := terminal(env.Stdout); isTerminal {
			return errors.New("standard output is a terminal; redirect it, or give --out a file")
		}
		return nil
	}
	if dir != "" && strings.HasPrefix(disk.Real(out), disk.Real(dir)+"/") {
		return fmt.Errorf("%s is inside the CA directory, and would be lost with it; choose another place", out)
	}
	info, err := os.Stat(out)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(out))
		return err
	}
	start := make([]byte, 100)
	if err == nil && info.Mode().IsRegular() {
		if f, err := os.Open(out); err == nil {
			_, _ = io.ReadFull(f, start) // What cannot be read is no backup.
			_ = f.Close()
		}
		if info.Size() == 0 || backup.Encrypted(start) {
			return nil
		}
	}
	return fmt.Errorf("%s exists and is not a backup; choose another name", out)
}
