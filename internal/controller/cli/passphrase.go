package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/certwright/certwright/internal/core/textfile"
	"github.com/certwright/certwright/internal/sys/disk"
)

const maxPassphraseFile = 64 << 10

// absolute resolves a path in place. A shell leaves the ~ in --flag=~/x as it is.
func absolute(path *string) (err error) {
	if *path == "-" {
		return nil
	}
	if *path, err = disk.ExpandHome(*path); err == nil {
		*path, err = filepath.Abs(*path)
	}
	return err
}

func openInput(env *Env, path string) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(env.Stdin), nil
	}
	return os.Open(path)
}

// readSecretFile also takes a pipe, as from <(pass show backup).
func readSecretFile(env *Env, path string) (string, error) {
	if err := absolute(&path); err != nil {
		return "", err
	}
	file, err := openInput(env, path)
	if err != nil {
		// What was given as the path may be the secret itself.
		return "", fmt.Errorf("cannot open the file with the passphrase or identity: %w; give the file's path, not its content", errors.Unwrap(err))
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxPassphraseFile+1))
	if len(data) > maxPassphraseFile {
		err = fmt.Errorf("%s is larger than %d bytes, so it is not a passphrase or a key", path, maxPassphraseFile)
	}
	return textfile.Decode(data), err
}

// readPassphrase takes exactly what a person would type at a prompt.
func readPassphrase(env *Env, path string) (string, error) {
	text, err := readSecretFile(env, path)
	if err != nil {
		return "", err
	}
	text = strings.TrimRight(text, "\r\n")
	if strings.TrimSpace(text) == "" || strings.ContainsAny(text, "\r\n\x00") {
		return "", fmt.Errorf("%s must hold the passphrase as one line of UTF-8 text", path)
	}
	return text, nil
}
