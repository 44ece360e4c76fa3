package store

import (
	"bufio"
	"bytes"
	"crypto/x509"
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
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Describe returns the ledger entry for a certificate of this CA. It is safe for concurrent use.
func (ca *CA) Describe(event cadir.Event, cert *x509.Certificate, host, file string) cadir.Entry {
	return cadir.Entry{
		Event: event, CA: ca.Name, Issuer: plan.Sum(ca.Cert.RawSubjectPublicKeyInfo), Serial: pki.Serial(cert), Key: pki.KeyID(cert.PublicKey),
		Subject: cert.Subject.String(), Names: pki.NamesOf(cert), NotAfter: cert.NotAfter.UTC(), Host: host, File: file,
	}
}

// Found returns the entry for a certificate that another tool made under this CA, or under one that is trusted beside it.
func (ca *CA) Found(cert *x509.Certificate, host, file string) cadir.Entry {
	e := ca.Describe(cadir.Seen, cert, host, file)
	for _, issuer := range ca.Public.Trusted()[1:] {
		if pki.IssuedBy(cert, issuer) {
			e.Issuer = pki.KeyID(issuer.PublicKey)
		}
	}
	return e
}

// Record adds entries to the ledger at the next Commit.
func (s *Store) Record(entries ...cadir.Entry) {
	for _, e := range entries {
		e.Time = s.Now.UTC().Truncate(time.Second)
		s.entries = append(s.entries, e)
	}
}

// appendLedger writes the entries, and adds the new extent to Files.
func (s *Store) appendLedger() error {
	if s.extent == nil {
		return nil
	}
	var lines bytes.Buffer
	enc := json.NewEncoder(&lines)
	for _, e := range s.entries {
		if err := enc.Encode(e); err != nil {
			return err
		}
	}
	extent := *s.extent
	s.entries, s.extent = nil, nil
	extent.Size += int64(lines.Len())
	s.Files.Add(disk.File{Path: s.Abs(cadir.ExtentFile), Data: extent.Bytes(), Mode: 0o600})
	if lines.Len() == 0 {
		return nil
	}
	return disk.AppendLines(s.Abs(cadir.LedgerFile), lines.Bytes())
}

// Ledger yields every entry on disk, oldest first. Ordinary runs only append, so its size costs them nothing.
func (s *Store) Ledger() iter.Seq2[cadir.Entry, error] {
	return s.scan(func([]byte) bool { return true })
}

// Mentioning is Ledger without most entries that have none of the words as a value, which it does not parse.
// Those that wait for Commit come last, whatever they hold.
func (s *Store) Mentioning(words []string) iter.Seq2[cadir.Entry, error] {
	wanted := map[string]bool{}
	for _, word := range words {
		wanted[word] = true
	}
	onDisk, waiting := s.scan(mentions(wanted)), slices.Clip(s.entries)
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

func (s *Store) scan(match func(line []byte) bool) iter.Seq2[cadir.Entry, error] {
	return func(yield func(cadir.Entry, error) bool) {
		if s.detached {
			return
		}
		f, err := os.Open(s.Abs(cadir.LedgerFile))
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
			yield(cadir.Entry{}, fmt.Errorf("cannot read %s: %w; restore it from a backup", s.Abs(cadir.LedgerFile), err))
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
