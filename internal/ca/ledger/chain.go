package ledger

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/certwright/certwright/internal/core/cadir"
)

// A chained line is a JSON object whose last member is its hash.
const (
	hashStart = `,"hash":"`
	hashEnd   = `"}`
	hashSize  = 2 * sha256.Size
)

// split returns a line without its hash and its closing brace, and the hash. A line that has none is returned whole.
func split(line []byte) (open, hash []byte) {
	n := len(line) - len(hashStart) - hashSize - len(hashEnd)
	if n < 0 || !bytes.HasPrefix(line[n:], []byte(hashStart)) || !bytes.HasSuffix(line, []byte(hashEnd)) {
		return line, nil
	}
	return line[:n], line[n+len(hashStart) : len(line)-len(hashEnd)]
}

// A chain follows a ledger's lines. A line's hash is the SHA-256, in hex, of the hash of the line
// before it and of the line without its own hash. A line of format 1 has a hash too, but does not state it.
type chain struct {
	head, buffer []byte
}

func (c *chain) advance(text []byte, end string) {
	c.buffer = append(append(append(c.buffer[:0], c.head...), text...), end...)
	sum := sha256.Sum256(c.buffer)
	c.head = hex.AppendEncode(c.head[:0], sum[:])
}

// follow takes the next line. After one whose hash does not fit it goes on from that hash, so that one edit is one problem.
func (c *chain) follow(line []byte) (states, fits bool) {
	open, hash := split(line)
	if hash == nil {
		c.advance(line, "")
		return false, false
	}
	c.advance(open, "}")
	fits = bytes.Equal(c.head, hash)
	copy(c.head, hash)
	return true, fits
}

// link appends to out the next line, made of a JSON object without its closing brace.
func (c *chain) link(out, open []byte) []byte {
	c.advance(open, "}")
	return append(append(append(append(out, open...), hashStart...), c.head...), hashEnd+"\n"...)
}

// lines returns the next lines for these entries.
func (c *chain) lines(entries ...cadir.Entry) (out []byte, err error) {
	for _, e := range entries {
		object, err := json.Marshal(e)
		if err != nil {
			return nil, err
		}
		out = c.link(out, object[:len(object)-1])
	}
	return out, nil
}

// chain returns the chain at the file's end. Only a ledger of format 1 is read whole for that.
func (f File) chain() (*chain, error) {
	last, _, err := f.lastLine()
	if _, hash := split(bytes.TrimSpace(last)); hash != nil || err != nil {
		return &chain{head: hash}, err
	}
	c, lines := &chain{}, f.Lines(0)
	for lines.Scan() {
		c.follow(lines.Bytes())
	}
	return c, lines.Err()
}

// unended is 1 if the file's last line lacks the line break that must come before another.
func (f File) unended() int64 {
	last := []byte{'\n'}
	if f.Size > 0 {
		_, _ = f.file.ReadAt(last, f.Size-1) // Opening the file has read this byte.
	}
	if last[0] != '\n' {
		return 1
	}
	return 0
}

// maxFindings bounds a verdict's problems, and its notes.
const maxFindings = 20

func tell(list *[]string, format string, args ...any) {
	if len(*list) < maxFindings {
		*list = append(*list, fmt.Sprintf(format, args...))
	} else if len(*list) == maxFindings {
		*list = append(*list, "there are more")
	}
}

// Verify follows the chain through the whole file. kept is a head from an earlier day, or empty.
func (c *Copy) Verify(kept string) (*cadir.Verdict, error) {
	v := &cadir.Verdict{Problems: []string{}, Notes: []string{}}
	var links chain
	owed := len(c.note.stillOwed(c.File))
	chained, hasKept, hasNoted := false, kept == "", c.note.Head == ""
	lines := c.Lines(0)
	for lines.Scan() {
		line := lines.Bytes()
		v.Entries++
		switch states, fits := links.follow(line); {
		case states && !fits && !chained && v.Unchained > 0:
			tell(&v.Problems, "line %d does not fit its hash: it was edited, or one of the lines before it, which have no hash of their own, was edited, removed or moved", v.Entries)
			chained = true
		case states && !fits:
			tell(&v.Problems, "line %d does not fit its hash: it was edited or moved, or a line before it was removed", v.Entries)
			fallthrough
		case states:
			chained = true
		case chained || (bytes.Contains(line, []byte(`"actor":`)) && json.Valid(line)):
			tell(&v.Problems, "line %d has no hash: it was edited, or certwright did not write it", v.Entries)
		default:
			v.Unchained++
		}
		hasKept, hasNoted = hasKept || string(links.head) == kept, hasNoted || string(links.head) == c.note.Head
		if e := new(cadir.Entry); is(line, cadir.Gap) && Parse(line, e) {
			tell(&v.Notes, "line %d says that on %s %s", v.Entries, e.Time.Format("2006-01-02"), e.Detail)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, err
	}
	switch {
	case c.note.At(c.Size).Lost > 0:
		v.Problems = append(v.Problems, "the ledger is shorter than "+cadir.ExtentFile+" says, so it has lost lines")
	case !hasNoted:
		v.Problems = append(v.Problems, "no line has the head that "+cadir.ExtentFile+" names, so the ledger was rewritten")
	case v.Entries == 0 && owed == 0:
		v.Problems = append(v.Problems, "the ledger is empty")
	case v.Entries > 0 && v.Unchained == v.Entries && !c.readable():
		v.Problems = append(v.Problems, "no line is an entry of a ledger")
	}
	if !hasKept {
		v.Problems = append(v.Problems, "no line has the head that was given: the ledger's end was cut off, its chain was rewritten, or the head is another ledger's")
	}
	if v.Unchained == v.Entries && v.Entries > 0 && kept == "" {
		v.Notes = append(v.Notes, "no line has a hash yet, so only a head that was kept shows an edit; the next entry starts the chain")
	}
	if owed > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("an interrupted run has yet to append %d entries; the next write does that", owed))
	}
	if c.Debris > 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("the last %d bytes are what an interrupted write left, and are no entry; the next write removes them", c.Debris))
	}
	if v.OK = len(v.Problems) == 0; v.OK {
		v.Head = string(links.head)
	}
	return v, nil
}

// readable reports whether any line is an entry.
func (f File) readable() bool {
	for range f.Lines(0).Entries(nil) {
		return true
	}
	return false
}
