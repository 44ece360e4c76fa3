package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/pflag"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/shown"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

const passphraseHelp = "`FILE` whose one line is the backup's passphrase, or - for standard input"

func backupCommand() Command {
	return Command{
		Name: "backup", Usage: "--ca-dir DIR --out FILE --passphrase-file FILE", Summary: "Save a CA directory as one encrypted file",
		Description: `Run it on the CA host. It reads the directory under its lock and refuses one that is damaged,
so a bad copy never replaces a good one. "age -d FILE | tar -x" opens the result too.`,
		Examples: `certwright backup --ca-dir /var/lib/certwright/ca/prod --out prod.tar.age --passphrase-file ~/backup.pass
certwright backup --ca-dir /var/lib/certwright/ca/prod --out - --recipient "$(age-keygen -y key.txt)" > prod.tar.age`,
		Setup: func(flags *pflag.FlagSet) Run {
			dir := flags.String("ca-dir", "", "the CA directory `DIR`")
			out := flags.String("out", "", "`FILE` to write, or - for standard output; an age file that is not this directory's earlier backup is kept beside it")
			passphraseFile := flags.String("passphrase-file", "", passphraseHelp)
			keys := flags.StringArray("recipient", nil, "encrypt to this age public `KEY` instead; may be repeated")
			return func(_ context.Context, env *Env, args []string) error {
				if *dir == "" || *out == "" || len(args) > 0 || (*passphraseFile == "") == (len(*keys) == 0) {
					return Usagef("give --ca-dir, --out, and one of --passphrase-file and --recipient")
				}
				if err := absolute(dir, out); err != nil {
					return err
				}
				to, with, err := recipients(env, *passphraseFile, *keys)
				if err != nil {
					return err
				}
				if err := saveBackup(env, *dir, *out, to, with); err != nil {
					return fmt.Errorf("no backup is written: %w", err)
				}
				return nil
			}
		},
	}
}

// recipients also returns what opens an earlier backup, if that is at hand.
func recipients(env *Env, passphraseFile string, keys []string) ([]age.Recipient, []age.Identity, error) {
	if passphraseFile != "" {
		recipient, identity, err := backupPassphrase(env, passphraseFile)
		return []age.Recipient{recipient}, []age.Identity{identity}, err
	}
	to, err := age.ParseRecipients(strings.NewReader(strings.Join(keys, "\n")))
	if err != nil {
		// The parser's message may quote a secret key that was given by mistake.
		return nil, nil, Usagef("--recipient takes a public key that starts with age1, as age-keygen -y prints it")
	}
	return to, nil, nil
}

func saveBackup(env *Env, dir, out string, to []age.Recipient, with []age.Identity) error {
	if err := checkDestination(env, dir, out); err != nil {
		return err
	}
	snapshot, err := backup.Take(dir, time.Now())
	if err != nil {
		return err
	}
	defer snapshot.Close()
	if out == "-" {
		return snapshot.Seal(env.Stdout, to...)
	}
	output := replace.Output{What: "a backup", Ours: func(path string) bool { return snapshot.Supersedes(path, with...) }}
	notice, err := output.Write(disk.File{Path: out, Mode: 0o600, From: func(w io.Writer) error { return snapshot.Seal(w, to...) }}, time.Now())
	if err != nil {
		return err
	}
	if notice != "" {
		env.Log.Warn(notice)
	}
	_, err = fmt.Fprintf(env.Stdout, "Saved %s in %s.\n", describeBackup(snapshot), out)
	return err
}

func checkDestination(env *Env, dir, out string) error {
	if out == "-" {
		if _, isTerminal := terminal(env.Stdout); isTerminal {
			return errors.New("standard output is a terminal; redirect it, or give --out a file")
		}
		return nil
	}
	if strings.HasPrefix(disk.Real(out), disk.Real(dir)+"/") {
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

func restoreCommand() Command {
	return Command{
		Name: "restore", Usage: "--ca-dir DIR --in FILE --passphrase-file FILE", Summary: "Bring a CA directory back from a backup",
		Description: `Run it on the CA host. It verifies the whole backup before it writes, and never overwrites a
different CA or secret. A directory with the same CAs gets back what it has lost, and keeps
what happened after the backup. With --check and an empty DIR it only tests the backup.`,
		Examples: `certwright restore --ca-dir /var/lib/certwright/ca/prod --in prod.tar.age --passphrase-file ~/backup.pass
certwright restore --ca-dir /tmp/none --in prod.tar.age --identity key.txt --check`,
		Setup: func(flags *pflag.FlagSet) Run {
			dir := flags.String("ca-dir", "", "the CA directory `DIR`, which is made if it is absent")
			in := flags.String("in", "", "the backup `FILE`, or - for standard input")
			passphraseFile := flags.String("passphrase-file", "", passphraseHelp)
			identityFile := flags.String("identity", "", "`FILE` from age-keygen that opens the backup instead")
			check := flags.BoolP("check", "C", false, "change nothing, and show what would change")
			return func(_ context.Context, env *Env, args []string) error {
				if *dir == "" || *in == "" || len(args) > 0 || (*passphraseFile == "") == (*identityFile == "") {
					return Usagef("give --ca-dir, --in, and one of --passphrase-file and --identity")
				}
				if *in == "-" && *passphraseFile+*identityFile == "-" {
					return Usagef("the backup and what opens it cannot both be on standard input")
				}
				if err := absolute(dir, in); err != nil {
					return err
				}
				with, err := identities(env, *passphraseFile, *identityFile)
				if err != nil {
					return err
				}
				return restoreBackup(env, *dir, *in, with, *check)
			}
		},
	}
}

func identities(env *Env, passphraseFile, identityFile string) ([]age.Identity, error) {
	if passphraseFile != "" {
		_, identity, err := backupPassphrase(env, passphraseFile)
		return []age.Identity{identity}, err
	}
	text, err := readSecretFile(env, identityFile)
	if err != nil {
		return nil, err
	}
	with, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not a key file from age-keygen", identityFile)
	}
	return with, nil
}

func restoreBackup(env *Env, dir, in string, with []age.Identity, check bool) error {
	file, err := openInput(env, in)
	if err != nil {
		return err
	}
	defer file.Close()
	snapshot, err := backup.Open(file, with...)
	if err != nil {
		return fmt.Errorf("nothing is restored from %s: %w", in, err)
	}
	defer snapshot.Close()
	outcome, err := snapshot.Restore(dir, check, time.Now(), cadir.Origin{})
	if err != nil {
		return err
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Verified %s, saved on %s.\n", describeBackup(snapshot), snapshot.Time.Format(time.RFC3339))
	const most = 50
	for _, c := range outcome.Changes[:min(len(outcome.Changes), most)] {
		fmt.Fprintf(&text, "  %-8s %s  %s\n", c.Action, c.Path, c.Reason)
	}
	switch n := len(outcome.Changes); {
	case n == 0:
		fmt.Fprintf(&text, "No changes: %s lacks nothing.\n", dir)
	case check:
		fmt.Fprintf(&text, "Files to restore in %s: %d.\n", dir, n)
	default:
		fmt.Fprintf(&text, "Files restored in %s: %d.\n", dir, n)
	}
	for _, w := range outcome.Warnings {
		env.Log.Warn(w)
	}
	_, err = io.WriteString(env.Stdout, shown.Text(text.String()))
	return err
}

func describeBackup(s *backup.Snapshot) string {
	text := fmt.Sprintf("%d files of the layout %s, generation %d", s.Files, s.Layout, s.Generation)
	if s.Cluster != "" {
		text += fmt.Sprintf(", cluster %q", s.Cluster)
	}
	return text
}

func backupPassphrase(env *Env, path string) (age.Recipient, age.Identity, error) {
	passphrase, err := readPassphrase(env, path)
	if err != nil {
		return nil, nil, err
	}
	return backup.Passphrase(passphrase)
}
