package hostkit

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/core/pki"
)

// A Member is one file of a kit.
type Member struct {
	Name string
	Data []byte
	Mode fs.FileMode
}

const maxUnpacked = 4 * pki.MaxFileSize

// Setting up a compressor costs more than signing a certificate.
var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return w
}}

// Pack returns a tarball whose bytes follow from the arguments alone.
//
// Ansible's unarchive, up to 2.17, takes a file with the right date for the right
// file. So the fraction of each member's date comes from its content.
func Pack(members []Member, date time.Time, dotted bool) ([]byte, error) {
	var out bytes.Buffer
	zip, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(zip)
	zip.Reset(&out)
	archive := tar.NewWriter(zip)
	for _, m := range sortedMembers(members) {
		header := &tar.Header{
			Name: m.Name, Mode: int64(m.Mode), Size: int64(len(m.Data)), Format: tar.FormatPAX,
			ModTime: time.Unix(date.Unix(), int64(crc32.ChecksumIEEE(m.Data)%1e6)*1e3),
		}
		if dotted {
			header.Name = "./" + m.Name
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(m.Data); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), zip.Close())
	return out.Bytes(), err
}

// Unpack reads a tarball into memory. It never makes a path of a member's name.
func Unpack(data []byte) ([]Member, error) {
	zip, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	// Read whole, because gzip's checksum comes after tar's end.
	plain, err := io.ReadAll(io.LimitReader(zip, maxUnpacked))
	if err != nil {
		return nil, err
	}
	var members []Member
	for archive, room := tar.NewReader(bytes.NewReader(plain)), int64(len(plain)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) && len(plain) < maxUnpacked {
			return members, nil
		}
		if err != nil {
			return nil, errors.New("it is damaged or too large")
		}
		if header.Name == "./" {
			continue
		}
		if room -= header.Size; header.Typeflag != tar.TypeReg || room < 0 {
			return nil, errors.New("it holds something other than plain files")
		}
		m := Member{Name: strings.TrimPrefix(header.Name, "./"), Mode: header.FileInfo().Mode()}
		if m.Data, err = io.ReadAll(archive); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
}

func sortedMembers(members []Member) []Member {
	return slices.SortedFunc(slices.Values(members), func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
}

func sameMembers(a, b []Member) bool {
	return slices.EqualFunc(sortedMembers(a), sortedMembers(b), func(a, b Member) bool {
		return a.Name == b.Name && a.Mode == b.Mode && bytes.Equal(a.Data, b.Data)
	})
}
