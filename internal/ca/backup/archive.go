// Package backup turns a CA directory into one age-encrypted tar file, and back. It
// saves only a directory that works, and it never restores over another CA or removes a file.
package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"filippo.io/age/armor"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/sys/disk"
)

// Version is the newest format of a backup that this release reads, and the one that it writes.
const Version = 1

// ManifestFile is the archive's first member.
const ManifestFile = "certwright-backup.json"

// Limits on a backup, of which all but the ledger is held in memory. A million ledger lines take half of MaxSize.
const (
	MaxSize  = 1 << 30
	MaxFiles = 500_000
	maxPath  = 1024
)

// A Manifest says what a backup is of.
type Manifest struct {
	Version    int       `json:"version"`
	Time       time.Time `json:"time"`
	Cluster    string    `json:"cluster,omitempty"`
	Layout     string    `json:"layout"`
	Generation int       `json:"generation"`
	Files      int       `json:"files"`
	// KeysElsewhere has the address of each CA key that the backup does not hold, by the file that records it.
	KeysElsewhere map[string]string `json:"keys_elsewhere,omitempty"`
}

func (m Manifest) String() string {
	text := fmt.Sprintf("%d files of the layout %s, generation %d", m.Files, m.Layout, m.Generation)
	if m.Cluster != "" {
		text += fmt.Sprintf(", cluster %q", m.Cluster)
	}
	return text
}

// A Snapshot is a copy of a CA directory.
type Snapshot struct {
	Manifest
	// files has the ledger's mode, but not its content.
	files   files
	ledger  ledger.File
	folders []string
}

// Close ends the snapshot's use.
func (s *Snapshot) Close() { s.ledger.Close() }

// files are by path, relative to the directory.
type files map[string]disk.File

// Encrypted reports whether a file starts as age's files do.
func Encrypted(start []byte) bool {
	return bytes.HasPrefix(start, []byte("age-encryption.org/")) || bytes.HasPrefix(bytes.TrimSpace(start), []byte(armor.Header))
}

// Seal writes the backup.
func (s *Snapshot) Seal(out io.Writer, to ...age.Recipient) error {
	encrypted, err := age.Encrypt(out, s.tagged(to)...)
	if err != nil {
		return err
	}
	debug.FreeOSMemory() // What scrypt took would otherwise be the collector's measure.
	return errors.Join(s.pack(encrypted), encrypted.Close())
}

// The archive is not compressed, because tar cannot detect that on a pipe.
func (s *Snapshot) pack(out io.Writer) error {
	var err error
	archive := tar.NewWriter(out)
	add := func(name string, kind byte, f disk.File) {
		content, size := io.Reader(bytes.NewReader(f.Data)), int64(len(f.Data))
		if name == cadir.LedgerFile {
			content, size = s.ledger.From(0), s.ledger.Size
		}
		if err == nil {
			err = archive.WriteHeader(&tar.Header{Name: name, Typeflag: kind, Mode: int64(f.Mode), Size: size, ModTime: s.Time})
		}
		if err == nil {
			_, err = io.Copy(archive, content)
		}
	}
	add(ManifestFile, tar.TypeReg, disk.File{Data: cadir.Encode(s.Manifest), Mode: 0o600})
	for _, name := range s.folders {
		add(name+"/", tar.TypeDir, disk.File{Mode: 0o700})
	}
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		add(name, tar.TypeReg, s.files[name])
	}
	return errors.Join(err, archive.Close())
}

// Open reads a backup to its end, and verifies it.
func Open(in io.Reader, with ...age.Identity) (*Snapshot, error) {
	buffered := bufio.NewReader(in)
	start, _ := buffered.Peek(100) // A shorter file is judged by what it has.
	if in = buffered; !Encrypted(start) {
		return nil, errors.New("it is not an age-encrypted file; give the file that certwright backup wrote")
	} else if start[0] != 'a' {
		in = armor.NewReader(in)
	}
	plain, err := age.Decrypt(in, with...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, errors.New("the passphrase or identity does not open it")
	}
	if err != nil {
		return nil, fmt.Errorf("it is damaged, or too costly to open: %w", err)
	}
	debug.FreeOSMemory() // As in Seal.
	s, err := unpack(plain)
	if err != nil {
		return nil, err
	}
	if _, err := s.files.verify("(backup)"); err != nil {
		return nil, fmt.Errorf("it does not hold a working CA directory: %w", err)
	}
	return s, nil
}

func unpack(in io.Reader) (*Snapshot, error) {
	s := &Snapshot{files: files{}}
	// Headers and padding count too, so that no stream is endless.
	limited := &io.LimitedReader{R: in, N: MaxSize + MaxFiles*4096}
	archive := tar.NewReader(limited)
	var size int64
	for {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			if size += min(h.Size, MaxSize+1); size > MaxSize || len(s.files)+len(s.folders) > MaxFiles {
				return nil, fmt.Errorf("it holds more than the limit of %d bytes or %d files", MaxSize, MaxFiles)
			}
			err = s.add(h, archive)
		}
		if s.Version > Version {
			return nil, fmt.Errorf("it has format version %d, and this certwright reads up to %d; upgrade certwright", s.Version, Version)
		}
		if err != nil {
			return nil, fmt.Errorf("it is damaged: %w", err)
		}
	}
	// Only the last chunk shows that nothing was cut off.
	if _, err := io.Copy(io.Discard, limited); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	if s.Version < 1 {
		return nil, fmt.Errorf("it has no %s, so certwright backup did not write it; unpack it with age and tar", ManifestFile)
	}
	if s.Files != len(s.files) {
		return nil, fmt.Errorf("it is damaged: it holds %d files of %d", len(s.files), s.Files)
	}
	return s, nil
}

func (s *Snapshot) add(h *tar.Header, content io.Reader) error {
	name := strings.TrimSuffix(strings.TrimPrefix(h.Name, "./"), "/")
	_, twice := s.files[name]
	switch {
	case name == "" && h.Typeflag == tar.TypeDir:
		return nil
	case !fs.ValidPath(name) || name == "." || len(name) > maxPath || disk.Own(path.Base(name)):
		return fmt.Errorf("its member %.200q is outside the directory, or has a reserved name", h.Name)
	case h.Typeflag == tar.TypeDir:
		s.folders = append(s.folders, name)
		return nil
	case h.Typeflag != tar.TypeReg || twice:
		return fmt.Errorf("its member %.200q is repeated, or is not a regular file", h.Name)
	}
	var data []byte
	var err error
	if name == cadir.LedgerFile {
		s.ledger, err = ledger.Spool(content)
	} else {
		data, err = io.ReadAll(content)
	}
	if err != nil {
		return err
	}
	if name == ManifestFile {
		return json.Unmarshal(data, &s.Manifest)
	}
	s.files[name] = disk.File{Data: data, Mode: fs.FileMode(h.Mode&0o755) | 0o400}
	return nil
}
