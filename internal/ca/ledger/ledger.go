// Package ledger is the CA directory's record of what was issued and revoked. The file is
// only ever appended to, and is read as a stream, so that it may be far larger than memory.
package ledger

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// A Dir is the locked CA directory that a ledger is part of. Paths are relative to it.
type Dir interface {
	Abs(rel string) string
	// ReadJSON leaves v as it is if the file is absent.
	ReadJSON(rel string, v any) error
	// Update has a file replaced at the directory's next commit.
	Update(rel string, data []byte, mode fs.FileMode, c change.Change)
	// Dropped names, by CA and key ID, the former CAs that no host trusts.
	Dropped() map[string]bool
}

// A Ledger gathers entries in memory until Flush. It is not safe for concurrent use.
type Ledger struct {
	dir Dir
	now time.Time
	// onDisk is false for a directory that is absent, or only in memory.
	onDisk  bool
	waiting []cadir.Entry
	// extent is the new content of ExtentFile, or nil.
	extent *Extent
}

// Open returns the directory's ledger, without reading it.
func Open(dir Dir, onDisk bool, now time.Time) *Ledger {
	return &Ledger{dir: dir, onDisk: onDisk, now: now}
}

// Record adds entries at the next Flush.
func (l *Ledger) Record(entries ...cadir.Entry) {
	for _, e := range entries {
		e.Time = l.now.UTC().Truncate(time.Second)
		l.waiting = append(l.waiting, e)
	}
}

// Waiting reports whether Flush has anything to write.
func (l *Ledger) Waiting() bool { return len(l.waiting) > 0 || l.extent != nil }

// Flush appends the entries, and adds the new extent to a transaction that follows.
func (l *Ledger) Flush(next *disk.Tx) error {
	if !l.Waiting() {
		return nil
	}
	// A loss is noted before the append hides it.
	extent, err := l.Extent()
	if err != nil {
		return err
	}
	var lines bytes.Buffer
	enc := json.NewEncoder(&lines)
	for _, e := range l.waiting {
		if err := enc.Encode(e); err != nil {
			return err
		}
	}
	l.waiting, l.extent = nil, nil
	extent.Size += int64(lines.Len())
	next.Add(disk.File{Path: l.dir.Abs(cadir.ExtentFile), Data: cadir.Encode(extent), Mode: 0o600})
	if lines.Len() == 0 {
		return nil
	}
	return disk.AppendLines(l.dir.Abs(cadir.LedgerFile), lines.Bytes())
}

// All yields every entry on disk, oldest first. Ordinary runs only append, so its size costs them nothing.
func (l *Ledger) All() iter.Seq2[cadir.Entry, error] {
	return l.scan(func([]byte) bool { return true })
}

// Mentioning is All without most entries that have none of the words as a value, which it does not parse.
// Those that wait for Flush come last, whatever they hold.
func (l *Ledger) Mentioning(words []string) iter.Seq2[cadir.Entry, error] {
	wanted := map[string]bool{}
	for _, word := range words {
		wanted[word] = true
	}
	onDisk, waiting := l.scan(mentions(wanted)), slices.Clip(l.waiting)
	return func(yield func(cadir.Entry, error) bool) {
		for e, err := range onDisk {
			if !yield(e, err) {
				return
			}
		}
		for _, e := range waiting {
			if !yield(e, nil) {
				return
			}
		}
	}
}

func mentions(wanted map[string]bool) func([]byte) bool {
	return func(line []byte) bool {
		if bytes.IndexByte(line, '\\') >= 0 {
			return true
		}
		quoted := false
		for text := range bytes.SplitSeq(line, []byte{'"'}) {
			if quoted && wanted[string(text)] {
				return true
			}
			quoted = !quoted
		}
		return false
	}
}

func (l *Ledger) scan(match func(line []byte) bool) iter.Seq2[cadir.Entry, error] {
	return func(yield func(cadir.Entry, error) bool) {
		if !l.onDisk {
			return
		}
		f, err := os.Open(l.dir.Abs(cadir.LedgerFile))
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				yield(cadir.Entry{}, err)
			}
			return
		}
		defer f.Close()
		lines := Lines(f)
		for lines.Scan() {
			if !match(lines.Bytes()) {
				continue
			}
			var e cadir.Entry
			// A line that a crash cut short names a certificate that never left this host.
			if json.Unmarshal(lines.Bytes(), &e) == nil && !yield(e, nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(cadir.Entry{}, fmt.Errorf("cannot read %s: %w; restore it from a backup", l.dir.Abs(cadir.LedgerFile), err))
		}
	}
}

// Lines reads a ledger's lines.
func Lines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), pki.MaxFileSize)
	lines.Split(scanEntries)
	return lines
}

// scanEntries splits into lines, and drops the zeros that a power cut can leave in place
// of a whole batch, which may be longer than any line.
func scanEntries(data []byte, atEOF bool) (int, []byte, error) {
	advance, line, err := bufio.ScanLines(data, atEOF)
	if advance == 0 {
		return bytes.LastIndexByte(data, 0) + 1, nil, nil
	}
	return advance, line, err
}
