// Package statedir says where certwright keeps its own state on a machine, and how to recognise it.
package statedir

import (
	"os"
	"path/filepath"

	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/sys/disk"
)

const (
	Version     = 1
	File        = "state.json"
	SealingFile = "sealing.key"
	StagedDir   = "staged"
	ReplacedDir = "replaced"
)

// DataDir is where certwright keeps what must last, for the user who runs it.
func DataDir() (string, error) {
	if os.Geteuid() == 0 {
		return "/var/lib/certwright", nil
	}
	return disk.ExpandHome("~/.local/share/certwright")
}

// InState reports whether a path is a state folder's own key, or its files that no
// service reads: those that wait for a certificate and those that were replaced.
func InState(path string) bool {
	dir, name := filepath.Split(path)
	// The sealing key is there before the first run has recorded any state.
	if name == SealingFile {
		info, err := os.Stat(path)
		return err == nil && info.Size() == bundle.KeySize
	}
	return (name == StagedDir || name == ReplacedDir) && disk.Exists(dir+File)
}
