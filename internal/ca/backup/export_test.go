package backup

import (
	"io"
	"maps"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/sys/disk"
)

// The tests are a package of their own, because the clusters that they run have this one in their CA host.

var Read, Unpack = read, unpack

func Small() *Snapshot {
	return &Snapshot{Manifest: Manifest{Version: Version, Files: 1}, folders: []string{"a"}, files: files{"a/b": {}}}
}

func (s *Snapshot) Contents() map[string]disk.File { return s.files }
func (s *Snapshot) CloneContents()                 { s.files = maps.Clone(s.files) }
func (s *Snapshot) Folders() []string              { return s.folders }
func (s *Snapshot) Pack(out io.Writer) error       { return s.pack(out) }

func (s *Snapshot) Verify() error {
	_, err := s.files.verify("test")
	return err
}

// Detach gives the snapshot a ledger of its own.
func (s *Snapshot) Detach() (err error) {
	live := s.ledger
	defer live.Close()
	s.ledger, err = ledger.Spool(live.From(0))
	return err
}
