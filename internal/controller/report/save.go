package report

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/replace"
)

// opening matches the start of a report in each format.
var opening = regexp.MustCompile(`^((OK|WARNING|UNKNOWN|CRITICAL): .*; \d+ certificate|\{\s*"time": ".*",\s*"status": |# HELP certwright_|(?s:<!.*)<title>.* audit: \w+</title>)`)

var output = replace.Output{What: "the report", Ours: func(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	start := make([]byte, 4096)
	n, _ := f.Read(start) // What cannot be read is no report.
	return opening.Match(start[:n])
}}

// Save replaces a file in one step, so that a collector never reads half of it. A new file
// is for all to read, since node_exporter runs as a user of its own; an old one keeps its mode.
// The notice is empty unless the old one was no report, and has been kept.
func Save(path string, content []byte) (notice string, err error) {
	if notice, err = save(path, content); err != nil {
		return "", fmt.Errorf("cannot write the report: %w", err)
	}
	return notice, nil
}

func save(path string, content []byte) (notice string, err error) {
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		// A rename would put a file in the place of /dev/stdout.
		if mode = info.Mode(); !mode.IsRegular() {
			return "", os.WriteFile(path, content, 0)
		}
	}
	if _, err := output.Check(path); err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return output.Write(disk.File{Path: path, Data: content, Mode: mode, Owner: disk.Keep(path)}, time.Now())
}
