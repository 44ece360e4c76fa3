// Package bundle is the tarball that the CA host makes for one host, and the sealing
// of the secrets in it. A tarball is safe to log: it holds certificates and ciphertext.
// Its members are never unpacked by name; the installer looks up the ones that it needs.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// Version is the format of the tarball.
const Version = 1

// Limits on a tarball. The largest layout has about 50 members and 100 kB.
const (
	MaxSize    = 32 << 20
	MaxMembers = 1000
)

const (
	manifestName = "manifest.json"
	filesPrefix  = "files/"
)

// A Manifest says whom a tarball is for and what it was planned against.
type Manifest struct {
	Version int    `json:"version"`
	Host    string `json:"host"`
	Root    string `json:"root"`
	// Digest is Have.Digest at the survey.
	Digest string     `json:"digest"`
	Time   time.Time  `json:"time"`
	View   *plan.View `json:"view"`
	Kept   plan.Kept  `json:"kept,omitempty"`
	Force  bool       `json:"force,omitempty"`
}

// A Bundle is a tarball's content.
type Bundle struct {
	Manifest
	// Files holds, by item ID, a new certificate, a revocation list or a sealed secret.
	Files map[string][]byte
}

// Pack returns the tarball.
func (b *Bundle) Pack() ([]byte, error) {
	b.Version = Version
	manifest, err := json.Marshal(b.Manifest)
	if err != nil {
		return nil, err
	}
	members := []Member{{manifestName, manifest, 0o600}}
	for _, id := range slices.Sorted(maps.Keys(b.Files)) {
		members = append(members, Member{filesPrefix + id, b.Files[id], 0o600})
	}
	return pack(members, func(h *tar.Header, _ []byte) { h.ModTime = b.Time.Truncate(time.Second) }, &compressors)
}

// A compressor is expensive to set up, and a batch needs thousands. The levels are valid.
var (
	compressors      = sync.Pool{New: func() any { w, _ := gzip.NewWriterLevel(nil, gzip.HuffmanOnly); return w }}
	plainCompressors = sync.Pool{New: func() any { w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed); return w }}
)

func pack(members []Member, finish func(*tar.Header, []byte), pool *sync.Pool) ([]byte, error) {
	var out bytes.Buffer
	zip, _ := pool.Get().(*gzip.Writer)
	defer pool.Put(zip)
	zip.Reset(&out)
	archive := tar.NewWriter(zip)
	for _, m := range members {
		header := &tar.Header{Name: m.Name, Mode: int64(m.Mode), Size: int64(len(m.Data))}
		finish(header, m.Data)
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

// Unpack reads a tarball in bounded memory.
func Unpack(data []byte) (*Bundle, error) {
	members, err := UnpackPlain(data)
	if err != nil {
		return nil, err
	}
	b := &Bundle{Files: map[string][]byte{}}
	for _, m := range members {
		switch id, isFile := strings.CutPrefix(m.Name, filesPrefix); {
		case m.Name == manifestName:
			err = json.Unmarshal(m.Data, &b.Manifest)
		case !isFile:
			return nil, fmt.Errorf("its member %.200q is outside the root", m.Name)
		case len(m.Data) > 2*pki.MaxFileSize && id != layout.CRLPath(id):
			return nil, fmt.Errorf("its member %.200q is too large", m.Name)
		default:
			b.Files[id] = m.Data
		}
	}
	if b.Version > Version {
		return nil, fmt.Errorf("it has format version %d, and this certwright reads up to %d", b.Version, Version)
	}
	if err != nil || b.Version < 1 || !b.View.Valid() || slices.Contains(slices.Collect(maps.Values(b.Kept)), nil) {
		return nil, errors.New("its manifest is missing or damaged")
	}
	return b, nil
}
