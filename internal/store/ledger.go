package store

import (
	"bufio"
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"time"

	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
)

// An Event is what happened to a certificate.
type Event string

// The events.
const (
	Issued Event = "issued"
	// Seen is a certificate that was found on a host, signed by our CA, with no entry yet.
	Seen    Event = "seen"
	Revoked Event = "revoked"
)

// An Entry is one line of the ledger.
type Entry struct {
	Event Event     `json:"event"`
	Time  time.Time `json:"time"`
	// CA is the signer's name in the layout, and Issuer the ID of its key.
	CA       string    `json:"ca"`
	Issuer   string    `json:"issuer"`
	Serial   string    `json:"serial"`
	Key      string    `json:"key"`
	Subject  string    `json:"subject"`
	Names    []string  `json:"names,omitempty"`
	NotAfter time.Time `json:"not_after"`
	// Host is whom it is for, and File which of that host's items, or the path that a module wrote.
	Host string `json:"host,omitempty"`
	File string `json:"file,omitempty"`
}

// Describe returns the ledger entry for a certificate of this CA. It is safe for concurrent use.
func (ca *CA) Describe(event Event, cert *x509.Certificate, host, file string) Entry {
	return Entry{
		Event: event, CA: ca.Name, Issuer: plan.Sum(ca.Cert.RawSubjectPublicKeyInfo), Serial: pki.Serial(cert), Key: pki.KeyID(cert.PublicKey),
		Subject: cert.Subject.String(), Names: pki.NamesOf(cert), NotAfter: cert.NotAfter.UTC(), Host: host, File: file,
	}
}

// Found returns the entry for a certificate that another tool made under this CA, or under one that is trusted beside it.
func (ca *CA) Found(cert *x509.Certificate, host, file string) Entry {
	e := ca.Describe(Seen, cert, host, file)
	for _, issuer := range ca.Public.Trusted()[1:] {
		if pki.IssuedBy(cert, issuer) {
			e.Issuer = pki.KeyID(issuer.PublicKey)
		}
	}
	return e
}

// Record adds entries to the ledger at the next Commit.
func (s *Store) Record(entries ...Entry) {
	for _, e := range entries {
		e.Time = s.Now.UTC().Truncate(time.Second)
		s.entries = append(s.entries, e)
	}
}

func (s *Store) appendLedger() error {
	if len(s.entries) == 0 {
		return nil
	}
	var lines bytes.Buffer
	enc := json.NewEncoder(&lines)
	for _, e := range s.entries {
		if err := enc.Encode(e); err != nil {
			return err
		}
	}
	s.entries = nil
	return disk.AppendLines(s.Abs(LedgerFile), lines.Bytes())
}

// Ledger yields every entry on disk, oldest first. Ordinary runs only append, so its size costs them nothing.
func (s *Store) Ledger() iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		if s.detached {
			return
		}
		f, err := os.Open(s.Abs(LedgerFile))
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				yield(Entry{}, err)
			}
			return
		}
		defer f.Close()
		lines := bufio.NewScanner(f)
		lines.Buffer(nil, pki.MaxFileSize)
		lines.Split(scanEntries)
		for lines.Scan() {
			var e Entry
			// A line that a crash cut short names a certificate that never left this host.
			if json.Unmarshal(lines.Bytes(), &e) == nil && !yield(e, nil) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(Entry{}, fmt.Errorf("cannot read %s: %w; restore it from a backup", s.Abs(LedgerFile), err))
		}
	}
}

// scanEntries splits into lines, and drops the zeros that a power cut can leave in place
// of a whole batch, which may be longer than any line.
func scanEntries(data []byte, atEOF bool) (int, []byte, error) {
	advance, line, err := bufio.ScanLines(data, atEOF)
	if i := bytes.LastIndexByte(data, 0); advance == 0 && i >= 0 {
		return i + 1, nil, nil
	}
	return advance, line, err
}

// ShortSerial stands for a certificate in Host.Serials. It comes from the whole
// certificate, because other tools' serials repeat from one CA to the next.
func ShortSerial(cert *x509.Certificate) string { return pki.Fingerprint(cert)[:12] }
