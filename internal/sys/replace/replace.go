// Package replace decides whether a file may be written over. Every module and command
// asks it about a path that a user chose. It looks through links, never gives up a file
// of a CA, and refuses, or keeps a copy of, whatever certwright did not make for that purpose.
package replace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Kind is what a file holds. A file gives way only to one of its own kind or a later
// one, since anything else shows a mistake in the path.
type Kind int

// The kinds.
const (
	// Document is anything without credentials that could be read, such as a report or a backup.
	Document Kind = iota
	Kubeconfig
	// Pair is a key, a certificate, or a tarball of them.
	Pair
)

// An Output is what is about to be written.
type Output struct {
	// What names it in an error, as in "a report".
	What string
	Kind Kind
	// Ours recognises an earlier version of the same output, which needs no copy. It is
	// asked only about a file that has content and is no CA's.
	Ours func(path string) bool
	// Private is set for a folder that only certwright uses, where a file that is absent needs no look.
	Private bool
}

// Check says whether the output may go to path, and whether what is there must be kept.
func (o Output) Check(path string) (keep bool, err error) {
	refuse := func(why string) (bool, error) {
		if target := disk.Real(path); target != path {
			path += ", which leads to " + target + ","
		}
		return false, fmt.Errorf("%s %s and is left as it is; choose another place for %s, or remove a link that leads there", path, why, o.What)
	}
	if o.Private && !disk.Exists(path) {
		return false, nil
	}
	if dir := Keeper(path); dir != "" {
		return refuse("is a file of the CA directory " + dir)
	}
	old, err := head(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && len(bytes.TrimSpace(old)) == 0:
		return false, nil
	case err != nil:
		return false, fmt.Errorf("cannot tell whether %s may replace %s: %w", o.What, path, err)
	case halfOfCA(disk.Real(path), old):
		return refuse("holds a key or a certificate of a CA")
	case o.Ours != nil && o.Ours(path):
		return false, nil
	case kindOf(old) > o.Kind:
		return refuse("holds a key or a certificate")
	case o.Kind < Pair && (secretText().Match(old) || secretName().MatchString(disk.Real(path))):
		return refuse("holds a key or a secret")
	case o.Kind == Document && len(Directories(disk.Real(path))) > 0:
		return refuse("is in a CA directory")
	}
	return true, nil
}

// Prepare is Check for a caller with a transaction. If what is at path must be kept, it returns
// a copy, to be written ahead of the output, and a notice that tells the user of it.
func (o Output) Prepare(path string, now time.Time) (kept *disk.File, notice string, err error) {
	if keep, err := o.Check(path); !keep {
		return nil, "", err
	}
	kept = &disk.File{Mode: 0o600, Owner: disk.Keep(path), From: func(w io.Writer) error {
		old, err := os.Open(path)
		if err != nil {
			return err
		}
		defer old.Close()
		_, err = io.Copy(w, old)
		return err
	}}
	for ; kept.Path == "" || disk.Exists(kept.Path); now = now.Add(time.Millisecond) {
		kept.Path = path + ".before-" + now.UTC().Format("20060102T150405.000Z")
	}
	return kept, fmt.Sprintf("%s held something else, which is kept as %s", path, kept.Path), nil
}

// Write checks and writes one file. The notice is empty unless a copy was kept.
func (o Output) Write(f disk.File, now time.Time) (notice string, err error) {
	kept, notice, err := o.Prepare(f.Path, now)
	if kept != nil {
		err = disk.WriteFile(*kept)
	}
	if err != nil {
		return "", err
	}
	return notice, disk.WriteFile(f)
}

// head returns as much of a regular file as can tell its kind.
func head(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, disk.ErrNotRegular)
	}
	return io.ReadAll(io.LimitReader(f, kubeconfig.MaxSize))
}

var pemStart = lazy.Regexp(`-----BEGIN [A-Z0-9 ]*(KEY|CERTIFICATE|PKCS7)-----`)

var (
	// secretText finds an encryption configuration, a join token, a row of k3s's passwd, and a token in its configuration.
	secretText = lazy.Regexp(`(?m)kind["']?\s*:\s*["']?EncryptionConfig|K10[0-9a-f]{64}::|,(server,server|node,node),|^(agent-)?token:`)
	// secretName finds the secrets that are bare random bytes or text, and the files that must match one.
	secretName = lazy.Regexp(`(\.(key|psk|creds)|[/-]token|/(passwd|password|encryption-state\.json|dynamic-cert\.json))$`)
)

func kindOf(data []byte) Kind {
	if all, _ := kubeconfig.ParseAll(data); len(all) > 0 {
		return Kubeconfig
	}
	if _, err := pki.ParsePublicKeys(data); err == nil || pemStart().Match(data) || pki.IsEncrypted(data) {
		return Pair
	}
	return Document
}
