package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// readPassphrase reads the one line of a file, a pipe, or standard input for "-".
func readPassphrase(env *Env, path string) (string, error) {
	const limit = 4096
	in := env.Stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("--passphrase-file: %w", err)
		}
		defer f.Close()
		in = f
	}
	data, err := io.ReadAll(io.LimitReader(in, limit+1))
	if err != nil {
		return "", fmt.Errorf("--passphrase-file: %w", err)
	}
	passphrase := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	if passphrase == "" || len(data) > limit || strings.ContainsAny(passphrase, "\r\n\x00") {
		return "", fmt.Errorf("--passphrase-file: %s must hold the passphrase alone, on one line of UTF-8 of at most %d bytes", path, limit)
	}
	return passphrase, nil
}
