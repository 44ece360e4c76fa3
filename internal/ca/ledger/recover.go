package ledger

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
)

const recoveredStart = `,"recovered":`

var seed = maphash.MakeSeed()

// essence returns a line without what differs between an entry and its recovered copy, and without the closing brace.
func essence(line []byte) []byte {
	open, hash := split(line)
	if hash == nil {
		open = bytes.TrimSuffix(line, []byte("}"))
	}
	open, _, _ = bytes.Cut(open, []byte(recoveredStart))
	return open
}

// A Recovery gives a ledger the entries that only a backup's has. Every line of the present ledger stays where it is.
type Recovery struct {
	present, saved File
	note           note
	// resumes is set if the present ledger is the start of the saved one, whose further lines then fit the chain as they are.
	resumes bool
	// known names the present lines, in eight bytes each and sorted.
	known []uint64
	// Entries counts what comes back, and size is what that took in the saved ledger.
	Entries int
	size    int64
}

// Recover compares a ledger with a backup's. Each comes with the content of its ExtentFile, if there is one.
func Recover(present, saved File, presentExtent, savedExtent []byte) (*Recovery, error) {
	r := &Recovery{present: present, saved: saved, note: readNote(presentExtent)}
	if r.note.Extent == (Extent{}) {
		r.note = readNote(savedExtent)
	}
	r.resumes = present.Size < saved.Size && present.Sum(present.Size) == saved.Sum(present.Size)
	if !r.resumes {
		lines := present.Lines(0)
		for lines.Scan() {
			r.known = append(r.known, maphash.Bytes(seed, essence(lines.Bytes())))
		}
		if slices.Sort(r.known); lines.Err() != nil {
			return nil, lines.Err()
		}
	}
	return r, r.lacking(func(line []byte) {
		r.Entries, r.size = r.Entries+1, r.size+int64(len(line))+1
	})
}

// lacking visits the saved lines that the present ledger does not have.
func (r *Recovery) lacking(visit func(line []byte)) error {
	lines := r.saved.Lines(0)
	if r.resumes {
		lines = r.saved.Lines(r.present.Size)
	}
	for lines.Scan() {
		if _, found := slices.BinarySearch(r.known, maphash.Bytes(seed, essence(lines.Bytes()))); r.resumes || (!found && json.Valid(lines.Bytes())) {
			visit(lines.Bytes())
		}
	}
	return lines.Err()
}

// Finish returns a function that writes the new ledger, which ends with an entry for the restore, and the content of its ExtentFile.
func (r *Recovery) Finish(detail string, now time.Time, origin cadir.Origin) (write func(io.Writer) error, extentFile []byte, err error) {
	start := r.present
	if r.resumes {
		start = r.saved
	}
	restored := stamped(cadir.Entry{Event: cadir.Restored, Detail: fmt.Sprintf("%s; entries that came back: %d", detail, r.Entries)}, now, withActor(origin))
	mark := fmt.Appendf(nil, "%s%q", recoveredStart, restored.Time.Format(time.RFC3339))
	extent := r.note.At(r.present.Size)
	extent.Lost = max(0, extent.Lost-r.size)
	rest := func(to io.Writer) error {
		links, err := start.chain()
		if err != nil {
			return err
		}
		out := bufio.NewWriter(to)
		extent.Size = start.Size
		put := func(text []byte) {
			extent.Size += int64(len(text))
			_, _ = out.Write(text) // Flush reports it.
		}
		put([]byte("\n")[:start.unended()])
		if !r.resumes && r.Entries > 0 {
			err = r.lacking(func(line []byte) { put(links.link(nil, slices.Concat(essence(line), mark))) })
		}
		last, lastErr := links.lines(append(r.note.stillOwed(start), restored)...)
		put(last)
		extent.Head = string(links.head)
		return cmp.Or(err, lastErr, out.Flush())
	}
	// The extent is written in the same transaction, and so is needed first.
	err = rest(io.Discard)
	return func(out io.Writer) error {
		if _, err := io.Copy(out, start.From(0)); err != nil {
			return err
		}
		return rest(out)
	}, cadir.Encode(note{Extent: extent}), err
}
