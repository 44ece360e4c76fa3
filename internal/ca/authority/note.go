package authority

import (
	"fmt"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/wire"
)

// Note adds entries to the ledger of a directory that exists.
func Note(m *wire.Note, check bool, now time.Time) error {
	m.Public = true
	s, err := Open(&m.CASettings, check, now)
	if err != nil {
		return err
	}
	defer s.Close()
	if !s.Has(cadir.StateFile) {
		return fmt.Errorf("there is no CA directory at %s, so nothing is recorded; correct pki_ca_host or pki_ca_dir", s.Path)
	}
	s.Ledger.Record(m.Entries...)
	return s.Commit()
}
