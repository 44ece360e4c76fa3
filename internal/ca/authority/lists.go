package authority

import (
	"crypto/x509"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// takeLists revokes what the hosts' revocation lists have and the directory lacks, so that the list which replaces them loses no entry.
func (r *signing) takeLists() error {
	seen := map[string]bool{}
	for m, it := range r.items(func(it *layout.Item) bool { return it.Kind == layout.CRL }) {
		der := m.Report.Lists[it.ID]
		if der == nil || seen[string(der)] {
			continue
		}
		seen[string(der)] = true
		ca, err := r.store.CAs.Get(it.CA)
		if ca != nil {
			err = takeList(r.store, ca, der)
		}
		if err != nil {
			return err
		}
	}
	if len(seen) == 0 {
		return nil
	}
	_, err := updateLists(r.store, &r.CASettings) // The next run says which CAs cannot.
	return err
}

func takeList(s *store.Store, ca *store.CA, der []byte) error {
	list, err := pki.ParseCRL(der)
	if err != nil {
		return nil //nolint:nilerr // The plan replaces a damaged list.
	}
	signers := slices.Concat(ca.Public.Trusted(), ca.Public.Retired)
	i := slices.IndexFunc(signers, func(c *x509.Certificate) bool { return list.CheckSignatureFrom(c) == nil })
	// A list that needs refreshing is another tool's, and stays until the directory has one.
	if i < 0 || (ca.CRL == nil && list.NextUpdate.Before(signers[i].NotAfter) && list.NextUpdate.Before(ca.NotAfter())) {
		return nil
	}
	revocations, err := s.Ledger.Revocations()
	if err != nil {
		return err
	}
	lacking := map[string]cadir.Entry{}
	for serial := range pki.Listed(list) {
		lacking[serial] = cadir.Entry{CA: ca.Name, Issuer: pki.KeyID(signers[i].PublicKey), Serial: serial, NotAfter: ca.NotAfter().UTC()}
	}
	for _, e := range revocations {
		if e.CA == ca.Name {
			delete(lacking, e.Serial)
		}
	}
	if ca.CRL == nil || (len(lacking) > 0 && i == 0) {
		s.CAs.PutCRL(ca, der, change.Revoked) // It stays if it lacks nothing, and otherwise gives the next one its number.
	}
	if len(lacking) == 0 {
		return nil
	}
	serials := slices.Sorted(maps.Keys(lacking))
	for e, err := range s.Ledger.Mentioning(serials) {
		if err != nil {
			return err
		}
		if _, ok := lacking[e.Serial]; ok && e.CA == ca.Name {
			lacking[e.Serial] = e
		}
	}
	entries := make([]cadir.Entry, len(serials))
	for i, serial := range serials {
		entries[i] = lacking[serial]
		entries[i].Detail = "recovered from a host's revocation list"
	}
	_, err = s.Ledger.Revoke(entries)
	return err
}

// lists names the revocation lists that a host has, or is about to get, for cadir.Host.Lists.
func lists(m *member, view *plan.View) (sums []string) {
	for it := range m.want.All() {
		if ca := view.CAs[it.CA]; it.Kind == layout.CRL && ca != nil && ca.CRLSum != "" {
			sums = append(sums, cadir.ShortSum(ca.CRLSum))
		}
	}
	return sums
}
