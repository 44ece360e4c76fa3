package ledger

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
)

// An Extent is how far the ledger went, by which a loss of lines is noticed without reading it.
type Extent struct {
	// Size and Head are the ledger's after the last append, and Lost how many bytes it was short by then.
	Size int64  `json:"size"`
	Head string `json:"head,omitempty"`
	Lost int64  `json:"lost,omitempty"`
	// Incomplete is set if lost lines were given up, so that not all certificates of the CAs are known.
	Incomplete bool `json:"incomplete,omitempty"`
}

// At returns the extent of a ledger that has this size today.
func (e Extent) At(size int64) Extent {
	e.Size, e.Lost = size, e.Lost+max(0, e.Size-size)
	return e
}

// A note is the content of ExtentFile.
type note struct {
	Extent
	// Owed are the entries that are to follow Size, for changes that have taken effect.
	Owed []cadir.Entry `json:"owed,omitempty"`
	// Held is what Ledger.Held found for hosts that have got nothing since.
	Held map[string][]cadir.Entry `json:"held,omitempty"`
}

// readNote parses ExtentFile. One that is absent or damaged says nothing.
func readNote(data []byte) (n note) {
	if json.Unmarshal(data, &n) != nil {
		return note{}
	}
	return n
}

// ReadExtent returns the extent that is in the content of ExtentFile.
func ReadExtent(data []byte) Extent { return readNote(data).Extent }

// stillOwed leaves out the entries that the interrupted append did write.
func (n note) stillOwed(f File) []cadir.Entry {
	owed := slices.Clip(n.Owed)
	for lines := f.Lines(n.Size); len(owed) > 0 && lines.Scan(); {
		if len(lines.Bytes()) > 0 {
			owed = owed[1:]
		}
	}
	return owed
}

// heldAt returns Held, unless the ledger has changed behind the note's back.
func (n note) heldAt(size int64) map[string][]cadir.Entry {
	if size != n.Size {
		return nil
	}
	return n.Held
}

// Extent returns the ledger's extent as of now.
func (l *Ledger) Extent() (Extent, error) {
	f, err := l.file()
	if err != nil {
		return Extent{}, err
	}
	defer f.Close()
	return l.ExtentAt(f.Size)
}

// ExtentAt is Extent for a ledger of this size.
func (l *Ledger) ExtentAt(size int64) (Extent, error) {
	e := l.note.At(size)
	if e != (Extent{}) {
		return e, nil
	}
	// With no record of its size, the hosts' certificates show that the ledger has had lines.
	var hosts map[string]cadir.Host
	err := l.dir.ReadJSON(cadir.HostsFile, &hosts)
	for _, h := range hosts {
		if len(h.Serials) > 0 {
			e.Lost = 1
		}
	}
	return e, err
}

// GiveUp accepts that lost lines will not come back, given the present extent. It returns that change.
func (l *Ledger) GiveUp(present Extent) change.Change {
	const why = "the ledger had lost lines, which were given up"
	l.Record(cadir.Entry{Event: cadir.Gap, Detail: why})
	l.note.Extent, l.note.Held = Extent{Size: present.Size, Incomplete: true}, nil
	return l.changed(why)
}

// Complete notes that no CA whose lines were given up is trusted any more. It returns that change.
func (l *Ledger) Complete() change.Change {
	l.note.Incomplete = false
	return l.changed("no trusted CA has unrecorded certificates")
}

func (l *Ledger) changed(why string) change.Change {
	l.dirty = true
	return change.Change{Path: l.dir.Abs(cadir.ExtentFile), Action: change.Replace, Reason: change.Content, After: why + "\n"}
}

// Loss says that the ledger has lost lines, and what to do.
func (l *Ledger) Loss() string {
	return fmt.Sprintf("%s has lost lines, so a revocation or a rotation would miss certificates; bring them back with certwright restore or, "+
		"if no backup has them, run site with pki_adopt: true to record the hosts' certificates again", l.dir.Abs(cadir.LedgerFile))
}
