package backup

import (
	"bufio"
	"cmp"
	"hash/maphash"
	"io"
	"os"
	"slices"

	"github.com/certwright/certwright/internal/ca/ledger"
)

// A ledgerFile is the start of an open file, which may be far larger than memory should be. The zero value is empty.
type ledgerFile struct {
	file *os.File
	size int64
}

// spool copies a ledger to a file without a name.
func spool(from io.Reader) (l ledgerFile, err error) {
	if l.file, err = os.CreateTemp("", "certwright-ledger"); err != nil {
		return l, err
	}
	removeErr := os.Remove(l.file.Name())
	l.size, err = io.Copy(l.file, from)
	return l, cmp.Or(removeErr, err)
}

func (l ledgerFile) reader() io.Reader { return io.NewSectionReader(l.file, 0, l.size) }

func (l ledgerFile) close() {
	if l.file != nil {
		_ = l.file.Close() // It was only read.
	}
}

var seed = maphash.MakeSeed()

// hashes names the ledger's lines, in eight bytes each and sorted.
func (l ledgerFile) hashes() (all []uint64, err error) {
	lines := ledger.Lines(l.reader())
	for lines.Scan() {
		all = append(all, maphash.Bytes(seed, lines.Bytes()))
	}
	slices.Sort(all)
	return all, lines.Err()
}

// beyond writes the lines that are not among the hashes, and returns their size.
func (l ledgerFile) beyond(hashes []uint64, out io.Writer) (size int64, err error) {
	lines, buffered := ledger.Lines(l.reader()), bufio.NewWriter(out)
	for lines.Scan() {
		if _, found := slices.BinarySearch(hashes, maphash.Bytes(seed, lines.Bytes())); !found && len(lines.Bytes()) > 0 {
			_, _ = buffered.Write(lines.Bytes()) // Flush reports it.
			_ = buffered.WriteByte('\n')
			size += int64(len(lines.Bytes())) + 1
		}
	}
	return size, cmp.Or(lines.Err(), buffered.Flush())
}

// merge returns a function that writes l and then the rest of current, with the size of that. It is nil if current has every line of l.
func (l ledgerFile) merge(current ledgerFile) (write func(io.Writer) error, size int64, err error) {
	hashes, err := current.hashes()
	if err != nil {
		return nil, 0, err
	}
	if lacking, err := l.beyond(hashes, io.Discard); err != nil || lacking == 0 {
		return nil, current.size, err
	}
	var end []byte
	if hashes = nil; current.size > 0 {
		if hashes, err = l.hashes(); err != nil {
			return nil, 0, err
		}
	}
	if last := make([]byte, 1); current.size > 0 {
		if _, err := l.file.ReadAt(last, l.size-1); err != nil || last[0] != '\n' {
			end = []byte{'\n'}
		}
	}
	rest, err := current.beyond(hashes, io.Discard)
	return func(out io.Writer) error {
		_, copyErr := io.Copy(out, l.reader())
		_, endErr := out.Write(end)
		_, err := current.beyond(hashes, out)
		return cmp.Or(copyErr, endErr, err)
	}, l.size + int64(len(end)) + rest, err
}
