package store

import (
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
)

// IgnoreFile keeps git from taking the keys of a directory that is inside a repository, and IgnoreAll is its usual content.
const (
	IgnoreFile = ".gitignore"
	IgnoreAll  = "*\n"
)

// ignored returns the content of IgnoreFile. In a folder that has other files too, it names only those with secrets.
func (s *Store) ignored(alone bool) []byte {
	if alone {
		return []byte(IgnoreAll)
	}
	// The file is written once, so it also names what a module or pki_cas may add later.
	names := []string{cadir.RetiredDir, cadir.RotationDir, cadir.RequestsDir, "hosts", cadir.KubeconfigsDir, cadir.SecretsTarball, layout.DeclaredDir + "*.key"}
	for _, ca := range s.Layout.CAs {
		names = append(names, ca.Key)
	}
	for _, secret := range s.Layout.Secrets {
		if secret.Path != "" {
			names = append(names, secret.Path)
		}
	}
	return []byte("/" + strings.Join(names, "\n/") + "\n")
}
