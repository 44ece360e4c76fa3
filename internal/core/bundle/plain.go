package bundle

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
)

// A Member is one file of a plain tarball: one that tar can unpack, with keys in the clear.
type Member struct {
	Name string
	Data []byte
	Mode fs.FileMode
}

const maxUnpacked = MaxSize

// A decompressor is expensive to set up too.
var decompressors = sync.Pool{New: func() any { return new(gzip.Reader) }}

// PackPlain returns a tarball whose bytes follow from the arguments alone.
//
// Ansible's unarchive, up to 2.17, takes a file with the right date for the right
// file. So the fraction of each member's date comes from its content.
func PackPlain(members []Member, date time.Time, dotted bool) ([]byte, error) {
	return pack(sortedMembers(members), func(h *tar.Header, data []byte) {
		h.Format, h.ModTime = tar.FormatPAX, time.Unix(date.Unix(), int64(crc32.ChecksumIEEE(data)%1e6)*1e3)
		if dotted {
			h.Name = "./" + h.Name
		}
	}, &plainCompressors)
}

// UnpackPlain reads a tarball into memory. It never makes a path of a member's name.
func UnpackPlain(data []byte) ([]Member, error) {
	zip, _ := decompressors.Get().(*gzip.Reader)
	defer decompressors.Put(zip)
	if err := zip.Reset(bytes.NewReader(data)); err != nil {
		return nil, err
	}
	// Read whole, because gzip's checksum comes after tar's end.
	buffer := bytes.NewBuffer(make([]byte, 0, 32<<10))
	if _, err := buffer.ReadFrom(io.LimitReader(zip, maxUnpacked)); err != nil {
		return nil, err
	}
	plain := buffer.Bytes()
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
		m := Member{Name: strings.TrimPrefix(header.Name, "./"), Mode: header.FileInfo().Mode(), Data: make([]byte, header.Size)}
		if _, err := io.ReadFull(archive, m.Data); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
}

func sortedMembers(members []Member) []Member {
	return slices.SortedFunc(slices.Values(members), func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
}

// SameMembers reports whether two tarballs hold the same files, in any order.
func SameMembers(a, b []Member) bool {
	return slices.EqualFunc(sortedMembers(a), sortedMembers(b), func(a, b Member) bool {
		return a.Name == b.Name && a.Mode == b.Mode && bytes.Equal(a.Data, b.Data)
	})
}
