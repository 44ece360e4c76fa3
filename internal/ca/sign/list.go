package sign

import (
	"crypto/x509"
	"math/big"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// UpdateCRL signs the CA's revocation list if it is out of date. There is none until
// something is revoked, unless always is set. The list also holds the serials of the
// CA's predecessor, since etcd takes one file and compares only serials.
//
// A declared CA's file is for servers built on OpenSSL. They read PEM, and refuse the clients
// of any CA that they trust and have no list of, so during a rotation it has a second list.
func UpdateCRL(s *store.Store, ca *store.CA, always bool) error {
	entries, err := s.Ledger.Revocations()
	if err != nil {
		return err
	}
	if len(entries) > cadir.MaxRevoked {
		entries = s.Ledger.Live(entries)
	}
	var revoked []x509.RevocationListEntry
	for _, e := range entries {
		if serial, ok := new(big.Int).SetString(e.Serial, 16); ok && e.CA == ca.Name && !s.Now.After(e.NotAfter) {
			revoked = append(revoked, x509.RevocationListEntry{SerialNumber: serial, RevocationTime: e.Time})
		}
	}
	rel := layout.CRLPath(ca.Row.Cert)
	if len(revoked) == 0 && !always && !s.Has(rel) {
		return nil
	}
	number, reason, declared := int64(1), change.Missing, s.Layout.IsDeclared(ca.Name)
	if old, err := pki.ParseCRL(ca.CRL); err == nil {
		listed := pki.Listed(old)
		complete := !slices.ContainsFunc(revoked, func(e x509.RevocationListEntry) bool { return !listed[e.SerialNumber.Text(16)] })
		if complete && !old.NextUpdate.Before(ca.NotAfter()) && old.CheckSignatureFrom(ca.Cert) == nil && (!declared || listsAll(ca)) {
			return nil
		}
		if reason = change.Revoked; complete {
			reason = change.Issuer
		}
		if old.Number != nil {
			number = old.Number.Int64() + 1
		}
	}
	crl, err := ca.SignCRL(revoked, number, s.Now)
	if err == nil && declared {
		var beside []byte
		beside, err = otherList(s, ca, revoked, number)
		crl = append(pki.EncodeCRL(crl), beside...)
	}
	if err != nil {
		return err
	}
	s.CAs.PutCRL(ca, crl, reason)
	return nil
}

// otherList returns, in PEM, the list of the CA that a rotation trusts beside the signer. One that cannot sign keeps its last.
func otherList(s *store.Store, ca *store.CA, revoked []x509.RevocationListEntry, number int64) ([]byte, error) {
	if len(ca.Public.Also) == 0 {
		return nil, nil
	}
	other, err := s.Rotation.Other(ca.Name)
	if err != nil {
		return nil, err
	}
	if other.CanSignCRL(s.Now) != nil {
		return lastList(ca, other.Cert), nil
	}
	der, err := other.SignCRL(revoked, number, s.Now)
	return pki.EncodeCRL(der), err
}

func lastList(ca *store.CA, signer *x509.Certificate) []byte {
	for _, list := range pki.PEMCRLs(ca.CRL) {
		if list.CheckSignatureFrom(signer) == nil {
			return pki.EncodeCRL(list.Raw)
		}
	}
	return nil
}

// listsAll reports whether a declared CA's file is in PEM, and has a second list just while a rotation needs one.
func listsAll(ca *store.CA) bool {
	if also := ca.Public.Also; len(also) > 0 {
		// A CA that has stopped signing gave its list at the switch, if it could.
		return lastList(ca, also[0]) != nil || ca.Public.Retired.HasKey(also[0]) || !pki.AllowsCRL(also[0])
	}
	return len(pki.PEMCRLs(ca.CRL)) == 1
}
