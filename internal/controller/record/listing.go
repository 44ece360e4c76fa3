package record

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/shown"
)

// A Listing prints entries of the ledger as they come, so that any number of them takes the same memory.
type Listing interface {
	// Add takes an entry and its line, and keeps neither.
	Add(e *cadir.Entry, line []byte) error
	Close() error
}

// NewListing returns a listing as a table, json or csv, or nil for another format. Nothing is written before the first Add or Close.
func NewListing(to io.Writer, format string) Listing {
	out := bufio.NewWriterSize(to, 64<<10)
	switch format {
	case "table":
		return &table{out: out, rows: []row{{"TIME", "EVENT", "FOR", "WHAT", "SERIAL", "UNTIL", "ACTOR", "REASON"}}}
	case "json":
		return &jsonList{out: out}
	case "csv":
		sheet := csvList{csv.NewWriter(out)}
		_ = sheet.Write(csvColumns) // It stays in the buffer, whose Flush reports a failure.
		return sheet
	}
	return nil
}

// jsonList passes the ledger's own lines on, so that their hashes and any later release's fields are there too.
type jsonList struct {
	out     *bufio.Writer
	started bool
}

func (j *jsonList) Add(e *cadir.Entry, line []byte) error {
	separator := "[\n"
	if j.started {
		separator = ",\n"
	}
	j.started = true
	object := append(append(j.out.AvailableBuffer(), separator...), bytes.TrimSuffix(bytes.TrimSpace(line), []byte("}"))...)
	if e.Actor == "" {
		object = append(object, `,"actor":""`...)
	}
	if e.Reason == "" {
		object = append(object, `,"reason":""`...)
	}
	_, err := j.out.Write(append(object, '}'))
	return err
}

func (j *jsonList) Close() error {
	end := "[]\n"
	if j.started {
		end = "\n]\n"
	}
	_, err := j.out.WriteString(end)
	return cmp.Or(err, j.out.Flush())
}

func stamp(t time.Time, form string) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(form)
}

var csvColumns = []string{
	"time", "event", "actor", "reason", "run", "host", "user", "file", "ca", "serial", "subject", "names", "not_after",
	"issuer", "key", "formerly", "rotation", "phase", "detail", "recovered",
}

type csvList struct{ *csv.Writer }

func (c csvList) Add(e *cadir.Entry, _ []byte) error {
	host, user := e.Host, ""
	if e.OfUser() {
		host, user = "", e.Host
	}
	cells := []string{
		stamp(e.Time, time.RFC3339), string(e.Event), e.Actor, e.Reason, e.Run, host, user, e.File, e.CA, e.Serial, e.Subject, strings.Join(e.Names, " "), stamp(e.NotAfter, time.RFC3339),
		e.Issuer, e.Key, e.Formerly, string(e.Rotation), string(e.Phase), e.Detail, stamp(e.Recovered, time.RFC3339),
	}
	for i, cell := range cells {
		// A spreadsheet runs a cell that starts like a formula, and takes one that starts with an apostrophe as text.
		if start := strings.TrimLeft(cell, " \n"); start != "" && strings.IndexByte("=+-@\t\r", start[0]) >= 0 {
			cells[i] = "'" + cell
		}
	}
	return c.Write(cells)
}

func (c csvList) Close() error {
	c.Flush()
	return c.Error()
}

type row [8]string

// A table aligns a thousand rows at a time, and its columns only ever widen. text/tabwriter would hold all rows.
type table struct {
	out    *bufio.Writer
	rows   []row
	widths [len(row{})]int
}

// maxPadding keeps one long subject from widening every row.
const maxPadding = 60

var spaces = strings.Repeat(" ", maxPadding+2)

func (t *table) Add(e *cadir.Entry, _ []byte) error {
	event, holder := string(e.Event), strings.TrimSpace(e.Host+" "+e.File)
	switch {
	case e.OfUser():
		holder = "user " + e.Host
	case holder == "":
		holder = e.CA + string(e.Rotation)
	}
	if !e.Recovered.IsZero() {
		event += " (recovered)"
	}
	what := strings.TrimSpace(e.Subject + string(e.Phase) + " " + e.Detail)
	r := row{stamp(e.Time, time.RFC3339), event, holder, what, e.Serial, stamp(e.NotAfter, time.DateOnly), e.Actor, e.Reason}
	for i, cell := range r {
		r[i] = cmp.Or(shown.Line(cell), "-")
	}
	if t.rows = append(t.rows, r); len(t.rows) < 1000 {
		return nil
	}
	return t.Close()
}

func (t *table) Close() error {
	for _, r := range t.rows {
		for i, cell := range r {
			t.widths[i] = max(t.widths[i], min(utf8.RuneCountInString(cell), maxPadding))
		}
	}
	for _, r := range t.rows {
		line := t.out.AvailableBuffer()
		for i, cell := range r[:len(r)-1] {
			line = append(append(line, cell...), spaces[:2+max(0, t.widths[i]-utf8.RuneCountInString(cell))]...)
		}
		_, _ = t.out.Write(append(append(line, r[len(r)-1]...), '\n')) // Flush reports it.
	}
	t.rows = t.rows[:0]
	return t.out.Flush()
}
