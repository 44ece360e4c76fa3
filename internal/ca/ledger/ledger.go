// Package ledger is the CA directory's record of who did what, when and why. The file is only
// ever appended to, and its lines are chained by their hashes. It is read as a stream, so it
// may be far larger than memory, and a run with nothing to do does not read it.
package ledger

import (
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/internal/sys/proc"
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
	// onDisk is false for a directory that is absent, or only in memory.
	onDisk  bool
	now     time.Time
	origin  cadir.Origin
	waiting []cadir.Entry
	// note is the content of ExtentFile, and dirty is set if that is to be written.
	note  note
	dirty bool
	// revocations is the content of RevokedFile, once that has been read, and revocationCount is State.Revocations.
	revocations     []cadir.Entry
	revocationCount *int
}

// Open returns the directory's ledger, without reading it. New entries get the time and the origin.
// It keeps the count of revocations in the directory's state true.
func Open(dir Dir, onDisk bool, state *cadir.State, now time.Time, origin cadir.Origin) *Ledger {
	l := &Ledger{dir: dir, onDisk: onDisk, now: now, origin: withActor(origin), revocationCount: &state.Revocations}
	if dir.ReadJSON(cadir.ExtentFile, &l.note) != nil {
		l.note = note{}
	}
	return l
}

// withActor makes an origin that has no actor this process's user, in a run of its own.
func withActor(o cadir.Origin) cadir.Origin {
	if o.Actor == "" {
		o.Actor, o.Run = proc.Caller().Actor(), proc.NewRun()
	}
	return o
}

func stamped(e cadir.Entry, now time.Time, origin cadir.Origin) cadir.Entry {
	e.Time, e.Origin, e.Recovered = now.UTC().Truncate(time.Second), origin, time.Time{}
	return e
}

// Record adds entries at the next Flush.
func (l *Ledger) Record(entries ...cadir.Entry) {
	for _, e := range entries {
		l.waiting = append(l.waiting, stamped(e, l.now, l.origin))
		if e.Event == cadir.Issued || e.Event == cadir.Seen {
			delete(l.note.Held, e.Host)
			delete(l.note.Held, e.Formerly)
		}
	}
}

// Waiting reports whether Flush has anything to write.
func (l *Ledger) Waiting() bool { return len(l.waiting)+len(l.note.Owed) > 0 || l.dirty }

func (l *Ledger) file() (File, error) {
	if !l.onDisk {
		return File{}, nil
	}
	return OpenFile(l.dir.Abs(cadir.LedgerFile), l.note.Extent)
}

// Flush commits a transaction, appends the entries, and adds the new extent to the transaction that follows.
// What the first one changes is never without its entries: they are part of it, as owed, until they are appended.
func (l *Ledger) Flush(first, next *disk.Tx) error {
	if !l.Waiting() {
		return first.Commit()
	}
	f, err := l.file()
	if err != nil {
		return err
	}
	defer f.Close()
	links, err := f.chain()
	if err != nil {
		return err
	}
	// A loss is noted before the append hides it.
	extent, err := l.ExtentAt(f.Size)
	if err != nil {
		return err
	}
	if found, err := f.upTo(l.note.Size).chain(); err != nil {
		return err
	} else if f.Size < l.note.Size || (l.note.Head != "" && l.note.Head != string(found.head)) {
		gap := cadir.Entry{Event: cadir.Gap, Detail: fmt.Sprintf("the ledger was not as it had been left: it had %d bytes, and not %d that end with the head %q", f.Size, l.note.Size, l.note.Head)}
		l.waiting = slices.Insert(l.waiting, 0, stamped(gap, l.now, l.origin))
	}
	// A leaf that a crash keeps from the ledger never leaves this host, and a revocation or another event has taken effect.
	owed, leaves := l.note.stillOwed(f), []cadir.Entry(nil)
	for _, e := range l.waiting {
		if e.Event == cadir.Issued || e.Event == cadir.Seen {
			leaves = append(leaves, e)
		} else {
			owed = append(owed, e)
		}
	}
	path, held := l.dir.Abs(cadir.ExtentFile), l.note.heldAt(f.Size)
	if extent.Head = string(links.head); !first.Empty() {
		first.Add(disk.File{Path: path, Data: cadir.Encode(note{Extent: extent, Owed: owed}), Mode: 0o600})
	}
	lines, err := links.lines(append(owed, leaves...)...)
	if err != nil {
		return err
	}
	if err := first.Commit(); err != nil {
		return err
	}
	if len(lines) > 0 {
		if err := disk.AppendLines(l.dir.Abs(cadir.LedgerFile), f.Size, lines); err != nil {
			return err
		}
		extent.Size, extent.Head = f.Size+f.unended()+int64(len(lines)), string(links.head)
	}
	l.waiting, l.note, l.dirty, l.onDisk = nil, note{Extent: extent, Held: held}, false, true
	next.Add(disk.File{Path: path, Data: cadir.Encode(l.note), Mode: 0o600})
	return nil
}

// All yields every entry, oldest first but for those that were recovered. Those that wait for Flush come last.
func (l *Ledger) All() iter.Seq2[cadir.Entry, error] {
	return l.scan(nil, func(cadir.Event) bool { return true })
}

// Mentioning is All for the entries of leaves, and skips unparsed most of those that have none of the words as a value.
func (l *Ledger) Mentioning(words []string) iter.Seq2[cadir.Entry, error] {
	return l.scan(mentions(words), cadir.Event.OfLeaf)
}

func (l *Ledger) scan(match func(line []byte) bool, wanted func(cadir.Event) bool) iter.Seq2[cadir.Entry, error] {
	waiting := slices.Clip(l.waiting)
	return func(yield func(cadir.Entry, error) bool) {
		f, err := l.file()
		if err != nil {
			yield(cadir.Entry{}, err)
			return
		}
		defer f.Close()
		for line, err := range f.Lines(0).Entries(match) {
			if (err != nil || wanted(line.Event)) && !yield(line.Entry, err) {
				return
			}
		}
		for _, e := range waiting {
			if wanted(e.Event) && !yield(e, nil) {
				return
			}
		}
	}
}
