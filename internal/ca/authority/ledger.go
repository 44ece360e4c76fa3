package authority

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
)

// Note adds entries to the ledger of a directory that exists.
func Note(c wire.Call, m *wire.Note) (done wire.Done, err error) {
	m.Public = true
	s, err := Open(&m.CASettings, c.Check, c.Now)
	if err != nil {
		return done, err
	}
	defer s.Close()
	if !s.Has(cadir.StateFile) {
		return done, fmt.Errorf("there is no CA directory at %s, so nothing is recorded; correct pki_ca_host or pki_ca_dir", s.Path)
	}
	s.Ledger.Record(m.Entries...)
	return done, s.Commit()
}

// VerifyLedger follows the ledger's chain. The path in the settings may also be that of a ledger alone.
func VerifyLedger(m *wire.VerifyLedger) (*cadir.Verdict, error) {
	path, err := Dir(&m.CASettings)
	if err != nil {
		return nil, err
	}
	file, err := ledger.OpenCopy(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Verify(m.Head)
}

// ListLedger visits the entries that fit the query, until visit fails. It takes the same paths as VerifyLedger.
func ListLedger(m *wire.ListLedger, now time.Time, visit func(*ledger.Line) error) error {
	path, err := Dir(&m.CASettings)
	if err != nil {
		return err
	}
	file, err := ledger.OpenCopy(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var standing ledger.Standing
	if m.Query.Valid {
		// Only the directory knows the CAs that were dropped under format 1.
		if standing, err = standingIn(m.CASettings, path, now); err != nil {
			standing, err = file.Standing(now)
		}
		if err != nil {
			return err
		}
	}
	for line, err := range file.Select(m.Query, standing, m.From) {
		if err == nil {
			err = visit(line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func standingIn(o wire.CASettings, path string, now time.Time) (ledger.Standing, error) {
	if _, err := os.Stat(filepath.Join(path, cadir.StateFile)); err != nil {
		return ledger.Standing{}, err
	}
	o.Public = true
	s, err := Open(&o, true, now)
	if err != nil {
		return ledger.Standing{}, err
	}
	defer s.Close()
	return s.Ledger.Standing()
}

// pageSize is the most of the ledger that one answer holds, before compression.
const pageSize = 16 << 20

var errPageFull = errors.New("the page is full")

// LedgerPage is ListLedger for a controller.
func LedgerPage(c wire.Call, m *wire.ListLedger) (*wire.Page, error) {
	var packed bytes.Buffer
	out, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // The level exists, and a buffer takes every write.
	page, size := &wire.Page{}, 0
	err := ListLedger(m, c.Now, func(line *ledger.Line) error {
		_, _ = out.Write(line.Text)
		_, _ = out.Write([]byte{'\n'})
		if size += len(line.Text); size < pageSize {
			return nil
		}
		page.Next = line.End
		return errPageFull
	})
	if err != nil && !errors.Is(err, errPageFull) {
		return nil, err
	}
	err = out.Close()
	page.Lines = packed.Bytes()
	return page, err
}
