package report

import (
	"time"

	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/sys/replace"
)

// opening matches the start of a report in each format.
var opening = lazy.Regexp(`^((OK|WARNING|UNKNOWN|CRITICAL): .*; \d+ certificate|\{\s*"time": ".*",\s*"status": |\{\s*"check": \w+,\s*"changed": |# HELP certwright_|(?s:<!.*)<title>.* audit: \w+</title>)`)

// Save writes a report for all to read, since node_exporter runs as a user of its own.
// The notice is empty unless the file held something else, which has been kept.
func Save(path string, content []byte, now time.Time) (notice string, err error) {
	return replace.Save("the report", opening(), path, content, now)
}
