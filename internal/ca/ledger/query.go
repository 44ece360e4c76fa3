package ledger

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/segmentio/encoding/json"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Parse reads a line into e, and reports whether it is an entry. Format 1 kept the lines that a crash cut short.
// encoding/json would take most of the ten seconds in which a million entries are to be listed.
func Parse(line []byte, e *cadir.Entry) bool {
	*e = cadir.Entry{}
	return json.Unmarshal(line, e) == nil && e.Event != ""
}

// is tells a line's event without parsing it.
func is(line []byte, event cadir.Event) bool {
	rest, ok := bytes.CutPrefix(line, []byte(`{"event":"`))
	return ok && len(rest) > len(event) && string(rest[:len(event)]) == string(event) && rest[len(event)] == '"'
}

// mentions matches the lines that have one of the words as a value, and a few more.
func mentions(words []string) func([]byte) bool {
	wanted := map[string]bool{}
	for _, word := range words {
		wanted[word] = true
	}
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

// A Line is an entry with its text. Both are overwritten by the next.
type Line struct {
	cadir.Entry
	Text []byte
	// End is the offset of the next line.
	End int64
}

// Entries yields the entries of the lines that match or, with nil, of all.
func (l *Lines) Entries(match func([]byte) bool) iter.Seq2[*Line, error] {
	return func(yield func(*Line, error) bool) {
		line := &Line{}
		for l.Scan() {
			if line.Text, line.End = l.Bytes(), l.End; (match == nil || match(line.Text)) && Parse(line.Text, &line.Entry) && !yield(line, nil) {
				return
			}
		}
		if err := l.Err(); err != nil {
			yield(&Line{}, fmt.Errorf("cannot read the ledger: %w", err))
		}
	}
}

// A Standing tells the certificates that a verifier who has the revocation list still accepts.
type Standing struct {
	now time.Time
	// revoked is by issuer and serial, and dropped is Dir.Dropped.
	revoked, dropped map[string]bool
}

// Void reports whether the entry's certificate was revoked, or its CA dropped.
func (s Standing) Void(e *cadir.Entry) bool {
	return s.revoked[e.Issuer+e.Serial] || s.dropped[e.CA+e.Issuer]
}

// Valid reports whether the entry is of a certificate that is neither void nor expired.
func (s Standing) Valid(e *cadir.Entry) bool {
	return (e.Event == cadir.Issued || e.Event == cadir.Seen) && !s.now.After(e.NotAfter) && !s.Void(e)
}

// A Copy is a ledger that is read for its own sake. Nothing else of its directory need be there, or be sound.
type Copy struct {
	File
	note note
}

// OpenCopy opens the ledger of a CA directory or, if path is a file, that file alone.
func OpenCopy(path string) (*Copy, error) {
	c := &Copy{}
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		lock, lockErr := disk.Shared(path)
		if lockErr != nil {
			return nil, lockErr
		}
		defer lock.Release()
		// An interrupted restore may have switched only one of the two files.
		if data, _, err := disk.Read(filepath.Join(path, cadir.ExtentFile), cadir.MaxIndexSize); err == nil && !disk.Interrupted(path) {
			c.note = readNote(data)
		}
		if path = filepath.Join(path, cadir.LedgerFile); len(c.note.Owed) == 0 {
			_, err = os.Stat(path)
		}
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("there is no ledger at %s; correct the path or, if it is lost, bring it back with certwright restore", path)
	}
	if err == nil {
		c.File, err = OpenFile(path, c.note.Extent)
	}
	if errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w; run as the user who owns the CA directory, or as root (become)", err)
	}
	return c, err
}

// Standing reads it from the entries themselves, for a ledger whose directory is not at hand.
func (c *Copy) Standing(now time.Time) (Standing, error) {
	s := Standing{now: now, revoked: map[string]bool{}, dropped: map[string]bool{}}
	telling := func(line []byte) bool {
		return is(line, cadir.Revoked) || is(line, cadir.CADropped) || is(line, cadir.CAAdopted)
	}
	for e, err := range c.Lines(0).Entries(telling) {
		switch {
		case err != nil:
			return s, err
		case e.Event == cadir.CADropped || (e.Event == cadir.CAAdopted && e.Recovered.IsZero()):
			s.dropped[e.CA+e.Key] = e.Event == cadir.CADropped
		case e.Event == cadir.Revoked && !now.After(e.NotAfter):
			s.revoked[e.Issuer+e.Serial] = true
		}
	}
	return s, nil
}

// Select yields the entries from an offset on that fit the query. It needs s only for q.Valid.
func (c *Copy) Select(q cadir.Query, s Standing, offset int64) iter.Seq2[*Line, error] {
	holders := slices.Concat(q.Hosts, q.Users)
	named := mentions(holders)
	likely := func(line []byte) bool {
		return (!q.Revoked || is(line, cadir.Revoked)) && (len(holders) == 0 || named(line))
	}
	return func(yield func(*Line, error) bool) {
		for e, err := range c.Lines(offset).Entries(likely) {
			names := q.Hosts
			if len(holders) > 0 && e.OfUser() {
				names = q.Users
			}
			fits := (len(holders) == 0 || slices.Contains(names, e.Host)) && !e.Time.Before(q.Since) && (!q.Valid || s.Valid(&e.Entry))
			if (err != nil || fits) && !yield(e, err) {
				return
			}
		}
	}
}
