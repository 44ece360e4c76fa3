package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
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

// UnpackPlain reads a tarball in bounded memory. No member's name leads out of a folder.
func UnpackPlain(data []byte) (members []Member, err error) {
	zip, _ := decompressors.Get().(*gzip.Reader)
	defer decompressors.Put(zip)
	if err := zip.Reset(bytes.NewReader(data)); err != nil {
		return nil, fmt.Errorf("it is not a gzip file: %w", err)
	}
	// A sparse member is larger than what it takes of the stream.
	limited, room := &io.LimitedReader{R: zip, N: MaxSize}, int64(MaxSize)
	for archive := tar.NewReader(limited); err == nil; {
		var h *tar.Header
		if h, err = archive.Next(); err != nil || h.Name == "./" {
			continue
		}
		name := strings.TrimPrefix(h.Name, "./")
		switch {
		case !fs.ValidPath(name) || name == ".":
			return nil, fmt.Errorf("its member %.200q is outside the root", h.Name)
		case h.Typeflag != tar.TypeReg || slices.ContainsFunc(members, func(m Member) bool { return m.Name == name }):
			return nil, fmt.Errorf("its member %.200q is repeated, or is not a regular file", h.Name)
		case len(members) >= MaxMembers:
			return nil, fmt.Errorf("it has more than %d members", MaxMembers)
		case h.Size >= room:
			return nil, fmt.Errorf("it unpacks to more than %d bytes", MaxSize)
		}
		m := Member{name, make([]byte, h.Size), h.FileInfo().Mode()}
		_, err = io.ReadFull(archive, m.Data)
		members, room = append(members, m), room-h.Size
	}
	if errors.Is(err, io.EOF) {
		// gzip's checksum comes after tar's end.
		_, err = io.Copy(io.Discard, limited)
	}
	if limited.N == 0 {
		err = errors.New("it is too large")
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return members, nil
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
