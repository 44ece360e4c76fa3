package ledger

import (
	"encoding/json"
	"fmt"
	"os"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
)

// An Extent is the content of ExtentFile, by which a ledger that has lost lines is noticed without reading it.
type Extent struct {
	// Size is the ledger's after the last append, and Lost how many bytes it was short by then.
	Size int64 `json:"size"`
	Lost int64 `json:"lost,omitempty"`
	// Incomplete is set if lost lines were given up, so that not all certificates of the CAs are known.
	Incomplete bool `json:"incomplete,omitempty"`
}

// ReadExtent parses ExtentFile. One that is absent or damaged says nothing.
func ReadExtent(data []byte) (e Extent) {
	if json.Unmarshal(data, &e) != nil {
		return Extent{}
	}
	return e
}

// At returns the extent of a ledger that has this size today.
func (e Extent) At(size int64) Extent {
	e.Size, e.Lost = size, e.Lost+max(0, e.Size-size)
	return e
}

// Extent returns the ledger's extent as of now.
func (l *Ledger) Extent() (Extent, error) {
	if l.extent != nil {
		return *l.extent, nil
	}
	var size int64
	if info, err := os.Stat(l.dir.Abs(cadir.LedgerFile)); err == nil && l.onDisk {
		size = info.Size()
	}
	return l.ExtentAt(size)
}

// ExtentAt is Extent for a ledger of this size.
func (l *Ledger) ExtentAt(size int64) (Extent, error) {
	var e Extent
	if l.dir.ReadJSON(cadir.ExtentFile, &e) != nil {
		e = Extent{}
	}
	if e = e.At(size); e != (Extent{}) {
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

// PutExtent replaces the extent, and returns that change.
func (l *Ledger) PutExtent(e Extent, why string) change.Change {
	l.extent = &e
	return change.Change{Path: l.dir.Abs(cadir.ExtentFile), Action: change.Replace, Reason: change.Content, After: why + "\n"}
}

// Loss says that the ledger has lost lines, and what to do.
func (l *Ledger) Loss() string {
	return fmt.Sprintf("%s has lost lines, so a revocation or a rotation would miss certificates; bring them back with certwright restore or, "+
		"if no backup has them, run site with pki_adopt: true to record the hosts' certificates again", l.dir.Abs(cadir.LedgerFile))
}
