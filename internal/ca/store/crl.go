package store

import (
	"crypto/x509"
	"errors"
	"math/big"
	"slices"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// UpdateCRL signs the CA's revocation list if it is out of date. There is none until
// something is revoked, unless always is set. The list also holds the serials of the
// CA's predecessor, since etcd takes one file and compares only serials.
func (s *Store) UpdateCRL(ca *CA, always bool) error {
	entries, err := s.Revocations.All()
	if err != nil {
		return err
	}
	if len(entries) > cadir.MaxRevoked {
		entries = s.Revocations.Live(entries)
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
	s.Update(layout.CRLPath(s.Layout.CA(ca.Name).Cert), crl, 0o644, change.Change{Reason: reason})
}

// Dropped names, by CA and key ID, the former CAs that no host trusts.
func (s *Store) Dropped() map[string]bool {
	dropped := map[string]bool{}
	for _, row := range s.Layout.CAs {
		if ca, _ := s.CA(row.Name); ca != nil { // A damaged CA has dropped nothing.
			for _, old := range ca.Public.Retired {
				dropped[row.Name+pki.KeyID(old.PublicKey)] = ca.Public.Dropped(old)
			}
		}
	}
	return dropped
}
