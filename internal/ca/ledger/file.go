package ledger

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

// maxLine is far more than an entry with the most names and the longest reason takes.
const maxLine = pki.MaxFileSize

// A File is the start of an open ledger. Those bytes never change, so it can be read after
// the directory's lock is gone. The zero File is empty.
type File struct {
	file *os.File
	Size int64
	// Debris counts the bytes after Size that an interrupted append left.
	Debris int64
}

// OpenFile opens a ledger, which may be absent. e is what its directory last noted of it, if anything.
func OpenFile(path string, e Extent) (File, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, nil
	} else if err != nil {
		return File{}, err
	}
	f := File{file: file}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s: %w", path, disk.ErrNotRegular)
	}
	if err == nil {
		f.Size = info.Size()
		f.Size, err = f.end(e)
		f.Debris = info.Size() - f.Size
	}
	if err != nil {
		f.Close()
	}
	return f, err
}

// end finds where the debris of an interrupted append starts. No certificate in it has left the
// CA host. What format 1 left of its own crashes stays, since that ledger is kept whole.
func (f File) end(e Extent) (int64, error) {
	if e.Head != "" && f.Size > e.Size {
		// A power cut can leave zeros in place of any part of an append.
		at := e.Size
		for lines := f.Lines(at); lines.Scan(); at = lines.End {
			if bytes.IndexByte(lines.Bytes(), 0) >= 0 {
				return at, nil
			}
		}
	}
	last, start, err := f.lastLine()
	if err != nil || !torn(last) {
		return f.Size, err
	}
	before, _, err := f.upTo(start).lastLine()
	if _, hash := split(bytes.TrimSpace(before)); hash != nil || start == 0 || (e.Head != "" && start >= e.Size) {
		return start, err
	}
	return f.Size, err
}

// torn reports whether a last line is only the start of one.
func torn(line []byte) bool {
	if len(line) == 0 || line[len(line)-1] == '\n' {
		return false
	}
	err := json.NewDecoder(bytes.NewReader(bytes.TrimRight(line, "\x00"))).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}

// lastLine returns that line, with its line break if it has one, and where it starts. One that is too long is empty.
func (f File) lastLine() ([]byte, int64, error) {
	for n := int64(4 << 10); f.Size > 0 && n <= maxLine; n *= 4 {
		block := make([]byte, min(n, f.Size))
		if _, err := f.file.ReadAt(block, f.Size-int64(len(block))); err != nil {
			return nil, 0, err
		}
		if i := bytes.LastIndexByte(block[:len(block)-1], '\n'); i >= 0 || n >= f.Size {
			return block[i+1:], f.Size - int64(len(block)-i-1), nil
		}
	}
	return nil, f.Size, nil
}

// Spool copies a ledger to a file without a name.
func Spool(from io.Reader) (f File, err error) {
	if f.file, err = os.CreateTemp("", "certwright-ledger"); err != nil {
		return f, err
	}
	removeErr := os.Remove(f.file.Name())
	f.Size, err = io.Copy(f.file, from)
	return f, cmp.Or(removeErr, err)
}

// Close ends the file's use.
func (f File) Close() {
	if f.file != nil {
		_ = f.file.Close() // It was only read.
	}
}

func (f File) upTo(size int64) File { return File{file: f.file, Size: min(size, f.Size)} }

// From reads the file from an offset.
func (f File) From(offset int64) io.Reader {
	return io.NewSectionReader(f.file, offset, max(0, f.Size-offset))
}

// Sum names the first bytes of the file, which appending leaves as they are. It is empty if it does not have them.
func (f File) Sum(size int64) string {
	hash := sha256.New()
	if _, err := io.CopyN(hash, f.From(0), size); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// Lines reads the file's lines from an offset.
func (f File) Lines(offset int64) *Lines {
	lines := NewLines(f.From(offset))
	lines.End = offset
	return lines
}

// Lines scans a ledger. A line past maxLine, as the zeros of a power cut are, comes in pieces.
type Lines struct {
	*bufio.Scanner
	// End is the offset after the line that was last read.
	End int64
}

// NewLines scans any stream of a ledger's lines.
func NewLines(r io.Reader) *Lines {
	lines := &Lines{Scanner: bufio.NewScanner(r)}
	lines.Buffer(make([]byte, 64<<10), maxLine)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		advance, line, err := bufio.ScanLines(data, atEOF || len(data) == maxLine)
		if lines.End == 0 {
			line = bytes.TrimPrefix(line, []byte("\ufeff")) // An editor may put that before a copy.
		}
		lines.End += int64(advance)
		return advance, line, err
	})
	return lines
}
