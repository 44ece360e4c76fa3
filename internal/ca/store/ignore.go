package store

import (
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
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
	// It also names what a module or pki_cas may add later.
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

// extendIgnored adds the missing names to a list that certwright has written. Any other file is the user's.
func (s *Store) extendIgnored(tx *disk.Tx) {
	has, _, _ := disk.Read(s.Abs(IgnoreFile), pki.MaxFileSize) // One that is absent was removed on purpose.
	lines := strings.Fields(string(has))
	lacks := plan.Without(strings.Fields(string(s.ignored(false))), lines)
	if len(lacks) > 0 && slices.Contains(lines, "/"+cadir.RetiredDir) && slices.Contains(lines, "/"+cadir.RotationDir) {
		text := strings.TrimRight(string(has), "\n") + "\n" + strings.Join(lacks, "\n") + "\n"
		tx.Add(disk.File{Path: s.Abs(IgnoreFile), Data: []byte(text), Mode: 0o644, Owner: disk.Keep(s.Abs(IgnoreFile))})
	}
}
