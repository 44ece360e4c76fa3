package replace

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/certwright/certwright/internal/sys/disk"
)

// Save replaces a document in one step. A new file is for all to read, and an old one keeps its mode.
// An old file that does not match opening is kept beside the new one, as the notice then says.
func Save(what string, opening *regexp.Regexp, path string, content []byte, now time.Time) (notice string, err error) {
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode()
	}
	output := Output{What: what, Ours: func(path string) bool {
		start, _ := head(path) // What cannot be read is not ours.
		return opening.Match(start[:min(len(start), 4096)])
	}}
	if !mode.IsRegular() {
		err = os.WriteFile(path, content, 0) // A rename would put a file in the place of /dev/stdout.
	} else if _, err = output.Check(path); err == nil {
		if err = os.MkdirAll(filepath.Dir(path), 0o755); err == nil {
			notice, err = output.Write(disk.File{Path: path, Data: content, Mode: mode, Owner: disk.Keep(path)}, now)
		}
	}
	if err != nil {
		return "", fmt.Errorf("cannot write %s: %w", what, err)
	}
	return notice, nil
}
