package store

import (
	"crypto/x509"
	"errors"
	"io/fs"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/plan"
)

// Revocations returns the entries of RevokedFile, which spares ordinary runs the ledger.
func (s *Store) Revocations() (entries []Entry, err error) {
	err = s.ReadJSON(RevokedFile, &entries)
	return entries, err
}

// Revoked returns the revocations as plans need them. Those of certificates that have
// expired no longer matter to a plan, which replaces such a certificate with its key.
func (s *Store) Revoked() (plan.Revoked, error) {
	entries, err := s.Revocations()
	set := plan.Revoked{}
	for _, e := range entries {
		if !s.Now.After(e.NotAfter) {
			set.Add(e.CA, e.Serial, e.Key)
		}
	}
	return set, err
}

// Revoke records the revocation of those of the certificates that are not revoked yet, and returns them.
func (s *Store) Revoke(certs []Entry) ([]Entry, error) {
	all, err := s.Revocations()
	if err != nil {
		return nil, err
	}
	done := map[string]bool{}
	for _, e := range all {
		done[e.Issuer+e.Serial] = true
	}
	var added []Entry
	var lines strings.Builder
	for _, e := range certs {
		if !done[e.Issuer+e.Serial] {
			done[e.Issuer+e.Serial] = true
			e.Event, e.Time = Revoked, s.Now.UTC().Truncate(time.Second)
			added = append(added, e)
			lines.WriteString("revoked: " + e.Serial + " " + e.Subject + "\n")
		}
	}
	if len(added) > 0 {
		s.Record(added...)
		s.update(RevokedFile, encode(append(all, added...)), 0o600, change.Change{Reason: change.Revoked, After: lines.String()})
	}
	return added, nil
}

// update sets a file whose old content is of no further use.
func (s *Store) update(rel string, data []byte, mode fs.FileMode, c change.Change) {
	if c.Path, c.Action = s.Abs(rel), change.Create; disk.Exists(c.Path) {
		c.Action = change.Replace
	}
	s.pending[rel] = disk.File{Path: c.Path, Data: data, Mode: mode}
	if !slices.ContainsFunc(s.Changes, func(old change.Change) bool { return old.Path == c.Path }) {
		s.Changes = append(s.Changes, c)
	}
}

// UpdateCRL signs the CA's revocation list if it is out of date. There is none until
// something is revoked, unless always is set. The list also holds the serials of the
// CA's predecessor, since etcd takes one file and compares only serials.
func (s *Store) UpdateCRL(ca *CA, always bool) error {
	entries, err := s.Revocations()
	if err != nil {
		return err
	}
	var revoked []x509.RevocationListEntry
	for _, e := range entries {
		if serial, ok := new(big.Int).SetString(e.Serial, 16); ok && e.CA == ca.Name && !s.Now.After(e.NotAfter) {
			revoked = append(revoked, x509.RevocationListEntry{SerialNumber: serial, RevocationTime: e.Time})
		}
	}
	rel := layout.CRLPath(s.Layout.CA(ca.Name).Cert)
	if len(revoked) == 0 && !always && !s.Has(rel) {
		return nil
	}
	number, reason := int64(1), change.Missing
	if old, err := x509.ParseRevocationList(ca.Public.CRL); err == nil {
		listed := map[string]bool{}
		for _, e := range old.RevokedCertificateEntries {
			listed[e.SerialNumber.String()] = true
		}
		complete := !slices.ContainsFunc(revoked, func(e x509.RevocationListEntry) bool { return !listed[e.SerialNumber.String()] })
		if complete && !old.NextUpdate.Before(ca.NotAfter()) && old.CheckSignatureFrom(ca.Cert) == nil {
			return nil
		}
		if reason = change.Revoked; complete {
			reason = change.Issuer
		}
		if old.Number != nil {
			number = old.Number.Int64() + 1
		}
	}
	if ca.Key == nil {
		return errors.New("its key is not at hand")
	}
	crl, err := ca.SignCRL(revoked, number, s.Now)
	if err != nil {
		return err
	}
	ca.Public.CRL = crl
	s.update(rel, crl, 0o644, change.Change{Reason: reason})
	return nil
}

// An Exposure is a shared key that a host had when its certificates were revoked.
type Exposure struct {
	Host string `json:"host"`
	Name string `json:"name"`
	// Parts is from secret.Parts under the directory's ID, and so never leaves the CA host.
	Parts []string `json:"parts"`
}

// Exposures returns the content of ExposedFile.
func (s *Store) Exposures() (all []Exposure, err error) {
	err = s.ReadJSON(ExposedFile, &all)
	return all, err
}

// Expose adds to it.
func (s *Store) Expose(more []Exposure) error {
	all, err := s.Exposures()
	before := len(all)
	for _, e := range more {
		if !slices.ContainsFunc(all, func(old Exposure) bool {
			return old.Host == e.Host && old.Name == e.Name && slices.Equal(old.Parts, e.Parts)
		}) {
			all = append(all, e)
		}
	}
	if err == nil && len(all) > before {
		s.update(ExposedFile, encode(all), 0o600, change.Change{Reason: change.Revoked})
	}
	return err
}
