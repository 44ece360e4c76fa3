package store

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// NoteMade tells the ledger that these CAs are new. Any other that the directory gains was adopted.
func (s *Store) NoteMade(cas []*pki.CA) {
	for _, ca := range cas {
		s.fresh = append(s.fresh, ca.Cert)
	}
}

// recordEvents enters in the ledger what Commit is about to do to rotations, CAs and secrets.
// It compares the directory before and after, so that no way of changing them can go unrecorded.
func (s *Store) recordEvents() {
	before := &Dir{Path: s.Path}
	s.recordPhases()
	for i := range s.Layout.CAs {
		s.recordCA(before, &s.Layout.CAs[i])
	}
	for _, row := range s.Layout.Secrets {
		f, changes := s.pending[row.Path]
		if !changes || f.Remove {
			continue
		}
		if old, err := before.Read(row.Path); err != nil {
			s.Ledger.Record(cadir.Entry{Event: cadir.SecretSet, File: row.Path, Detail: "made or adopted"})
		} else if !bytes.Equal(old, f.Data) {
			s.Ledger.Record(cadir.Entry{Event: cadir.SecretSet, File: row.Path, Detail: "changed"})
		}
	}
}

func (s *Store) recordPhases() {
	var before cadir.State
	_ = json.Unmarshal(s.saved, &before) // A new directory has no state, and so no rotation.
	all := map[cadir.Subject]*cadir.Rotation{}
	maps.Copy(all, before.Rotations)
	maps.Copy(all, s.State.Rotations)
	for _, subject := range slices.Sorted(maps.Keys(all)) {
		e := cadir.Entry{Event: cadir.PhaseBegun, Rotation: subject}
		switch was, is := before.Rotations[subject], s.State.Rotations[subject]; {
		case is == nil && was == nil:
			continue
		case is == nil && was.Abandoned:
			e.Phase = cadir.GivenUp
		case is == nil:
			e.Phase = cadir.Finished
		case was != nil && was.Phase == is.Phase && was.Abandoned == is.Abandoned:
			continue
		case is.Abandoned:
			e.Phase, e.Detail = is.Phase, "on the way back to the old key"
		default:
			e.Phase = is.Phase
		}
		s.Ledger.Record(e)
	}
}

// authorities returns a CA's signer and the one that a rotation keeps beside it, and the further CAs that their files trust.
func (d *Dir) authorities(row *layout.CA) (own, others plan.Certs) {
	for _, rel := range []string{row.Cert, Beside(row.Cert)} {
		data, _ := d.Read(rel) // A file that is absent or damaged holds no CA.
		certs, _ := pki.ParseCerts(data)
		if len(certs) == 0 {
			continue
		}
		if ca, err := pki.LoadCA(certs, nil); err == nil {
			own, others = append(own, ca.Cert), append(others, ca.Others...)
		}
	}
	return own, others
}

func (s *Store) recordCA(before *Dir, row *layout.CA) {
	if s.saved != nil && len(s.pending) == 0 {
		return
	}
	record := func(event cadir.Event, cert *x509.Certificate) {
		s.Ledger.Record(cadir.Entry{
			Event: event, CA: row.Name, Serial: pki.Serial(cert), Key: pki.KeyID(cert.PublicKey), Subject: cert.Subject.String(), NotAfter: cert.NotAfter.UTC(),
		})
	}
	var was, wasTrusted plan.Certs
	// The CAs in another tool's folder are adopted by the first write to it.
	if s.saved != nil {
		was, wasTrusted = before.authorities(row)
	}
	is, trusted := s.authorities(row)
	for _, cert := range is {
		i := slices.IndexFunc(was, func(old *x509.Certificate) bool { return pki.SameKey(old.PublicKey, cert.PublicKey) })
		switch {
		case i < 0 && s.fresh.HasKey(cert):
			record(cadir.CAMade, cert)
		case i < 0:
			record(cadir.CAAdopted, cert)
		case !was.Has(cert):
			record(cadir.CARenewed, cert)
		}
	}
	stays := slices.Concat(is, trusted)
	for _, cert := range slices.Concat(was, wasTrusted) {
		if !stays.HasKey(cert) {
			record(cadir.CADropped, cert)
			stays = append(stays, cert)
		}
	}
}
