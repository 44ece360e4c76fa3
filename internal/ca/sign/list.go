package sign

import (
	"crypto/x509"
	"errors"
	"math/big"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
)

// UpdateCRL signs the CA's revocation list if it is out of date. There is none until
// something is revoked, unless always is set. The list also holds the serials of the
// CA's predecessor, since etcd takes one file and compares only serials.
func UpdateCRL(s *store.Store, ca *store.CA, always bool) error {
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
		return errors.New("its key is lost")
	}
	crl, err := ca.SignCRL(revoked, number, s.Now)
	if err != nil {
		return err
	}
	s.CAs.PutCRL(ca, crl, reason)
	return nil
}
