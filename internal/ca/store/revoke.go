package store

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

// ErrTooMany refuses a revocation past MaxRevoked.
var ErrTooMany = fmt.Errorf("nothing is revoked: the limit is %d revoked certificates that have not expired; "+
	"replace the CA with the rotate_ca playbook instead, which shuts all of its certificates out", cadir.MaxRevoked)

// Revocations returns the entries of RevokedFile, which spares ordinary runs the ledger. What it has lost comes back from there.
func (s *Store) Revocations() ([]cadir.Entry, error) {
	if s.revocations != nil {
		return s.revocations, nil
	}
	entries := []cadir.Entry{}
	if err := s.ReadJSON(cadir.RevokedFile, &entries); err != nil {
		return nil, err
	}
	if kept := len(entries); kept < s.State.Revocations {
		var recorded []cadir.Entry
		for e, err := range s.Mentioning([]string{string(cadir.Revoked)}) {
			if err != nil {
				return nil, err
			}
			if e.Event == cadir.Revoked {
				recorded = append(recorded, e)
			}
		}
		if entries = append(entries, Beyond(entries, recorded)...); len(entries) > kept {
			s.update(cadir.RevokedFile, encode(entries), 0o600, change.Change{Reason: change.Missing})
		}
	}
	s.revocations = entries
	return entries, nil
}

// Beyond returns one entry for each certificate of more that have lacks.
func Beyond(have, more []cadir.Entry) (added []cadir.Entry) {
	done := map[string]bool{}
	for _, e := range have {
		done[e.Issuer+e.Serial] = true
	}
	for _, e := range more {
		if !done[e.Issuer+e.Serial] {
			done[e.Issuer+e.Serial], added = true, append(added, e)
		}
	}
	return added
}

// Live returns the revocations of the certificates that a verifier without a list would accept.
func (s *Store) Live(entries []cadir.Entry) (live []cadir.Entry) {
	dropped := map[string]bool{}
	for _, row := range s.Layout.CAs {
		if ca, _ := s.CA(row.Name); ca != nil { // A damaged CA has dropped nothing.
			for _, old := range ca.Public.Retired {
				dropped[row.Name+pki.KeyID(old.PublicKey)] = ca.Public.Dropped(old)
			}
		}
	}
	for _, e := range entries {
		if !s.Now.After(e.NotAfter) && !dropped[e.CA+e.Issuer] {
			live = append(live, e)
		}
	}
	return live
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
func (s *Store) Revoke(certs []cadir.Entry) ([]cadir.Entry, error) {
	all, err := s.Revocations()
	if err != nil {
		return nil, err
	}
	added := Beyond(all, certs)
	if len(added) == 0 {
		return nil, nil
	}
	var lines strings.Builder
	for i := range added {
		e := &added[i]
		e.Event, e.Time = cadir.Revoked, s.Now.UTC().Truncate(time.Second)
		lines.WriteString("revoked: " + e.Serial + " " + e.Subject + "\n")
	}
	if all = slices.Concat(all, added); len(all) > cadir.MaxRevoked && len(s.Live(all)) > cadir.MaxRevoked {
		return nil, ErrTooMany
	}
	s.Record(added...)
	s.revocations, s.State.Revocations = all, len(all)
	s.update(cadir.RevokedFile, encode(all), 0o600, change.Change{Reason: change.Revoked, After: lines.String()})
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
	if len(entries) > cadir.MaxRevoked {
		entries = s.Live(entries)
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
	if old, err := x509.ParseRevocationList(ca.CRL); err == nil {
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
	s.PutCRL(ca, crl, reason)
	return nil
}

// PutCRL sets the CA's revocation list.
func (s *Store) PutCRL(ca *CA, crl []byte, reason change.Reason) {
	ca.CRL, ca.Public.CRLSum = crl, plan.Sum(crl)
	s.update(layout.CRLPath(s.Layout.CA(ca.Name).Cert), crl, 0o644, change.Change{Reason: reason})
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
	err = s.ReadJSON(cadir.ExposedFile, &all)
	return all, err
}

// NewExposures returns those of more that have lacks.
func NewExposures(have, more []Exposure) []Exposure {
	return slices.DeleteFunc(slices.Clone(more), func(e Exposure) bool {
		return slices.ContainsFunc(have, func(old Exposure) bool {
			return old.Host == e.Host && old.Name == e.Name && slices.Equal(old.Parts, e.Parts)
		})
	})
}

// Expose adds to ExposedFile.
func (s *Store) Expose(more []Exposure) error {
	all, err := s.Exposures()
	if more = NewExposures(all, more); err == nil && len(more) > 0 {
		s.update(cadir.ExposedFile, encode(append(all, more...)), 0o600, change.Change{Reason: change.Revoked})
	}
	return err
}
