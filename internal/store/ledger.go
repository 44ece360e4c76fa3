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
	"path/filepath"
	"slices"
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
	// User is set if Host names a user.
	User bool `json:"user,omitempty"`
	// Formerly is the name that Host had when it got the certificate.
	Formerly string `json:"formerly,omitempty"`
}

// OfRoles reports whether the certificate is an item of an inventory host. A module records the path that it wrote.
func (e Entry) OfRoles() bool {
	return !e.User && e.Host != "" && e.File != "" && !filepath.IsAbs(e.File)
}

// OfUser reports whether the certificate is in a user's kubeconfig. Where the entry does not say, its file does.
func (e Entry) OfUser() bool {
	return e.User || (e.Host != "" && !e.OfRoles() && filepath.Ext(e.File) != ".crt")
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
	s.Files.Add(disk.File{Path: s.Abs(ExtentFile), Data: extent.Bytes(), Mode: 0o600})
	if lines.Len() == 0 {
		return nil
	}
	return disk.AppendLines(s.Abs(LedgerFile), lines.Bytes())
}

// Ledger yields every entry on disk, oldest first. Ordinary runs only append, so its size costs them nothing.
func (s *Store) Ledger() iter.Seq2[Entry, error] { return s.scan(func([]byte) bool { return true }) }

// Mentioning is Ledger without most entries that have none of the words as a value, which it does not parse.
// Those that wait for Commit come last, whatever they hold.
func (s *Store) Mentioning(words []string) iter.Seq2[Entry, error] {
	wanted := map[string]bool{}
	for _, word := range words {
		wanted[word] = true
	}
	onDisk, waiting := s.scan(mentions(wanted)), slices.Clip(s.entries)
	return func(yield func(Entry, error) bool) {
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

func (s *Store) scan(match func(line []byte) bool) iter.Seq2[Entry, error] {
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
		lines := Lines(f)
		for lines.Scan() {
			if !match(lines.Bytes()) {
				continue
			}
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

// ShortSerial stands for a certificate in Host.Serials. It comes from the whole
// certificate, because other tools' serials repeat from one CA to the next.
func ShortSerial(cert *x509.Certificate) string { return pki.Fingerprint(cert)[:12] }

// ShortSum stands for a revocation list in Host.Lists.
func ShortSum(sum string) string { return sum[:min(len(sum), 12)] }
