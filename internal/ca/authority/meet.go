package authority

import (
	"crypto"
	"crypto/x509"
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
)

// A stranger is a certificate on a host that the directory does not remember being there.
type stranger struct {
	member *member
	item   *layout.Item
	cert   *x509.Certificate
}

// meet works out what is to be remembered of each selected host. Certificates that
// another issuer made under our CA go in the ledger, and what they have is kept.
func (r *signing) meet(known map[string]*cadir.Host) error {
	var strangers []stranger
	for _, m := range r.Hosts {
		old := known[m.Host.ID]
		if old == nil {
			old = &cadir.Host{}
		}
		if m.known = old; !m.Selected {
			continue
		}
		m.known = &cadir.Host{Kept: old.Kept.Pruned(m.bare, false)}
		m.known.Kept.KeepMoved(m.bare)
		for it := range m.bare.All() {
			file := m.Report.Have.Files[it.Path]
			// Only a kubelet points its kubeconfig at a pair of its own, so this host had a life before, whatever has become of the pair.
			if unmet(known[m.Host.ID]) && plan.SelfRotated(it, file) && !m.Host.Overwrite {
				m.known.Kept.KeepFiles(m.bare, m.Report.Have)
			}
			cert := file.Cert()
			if it.Cert == nil || cert == nil {
				continue
			}
			m.known.Serials = append(m.known.Serials, cadir.ShortSerial(cert))
			ca := r.view.CAs[it.CA]
			if kept := m.known.Kept[it.ID]; ca != nil && kept != nil && kept.Subject != nil && ca.Chain[:1].Issued(cert) {
				m.known.Kept.Outgrow(it, cert)
			}
			if ca != nil && !slices.Contains(old.Serials, cadir.ShortSerial(cert)) && slices.Concat(ca.Chain[:1], ca.Also, ca.Others).Issued(cert) {
				strangers = append(strangers, stranger{m, it, cert})
			}
		}
	}
	entries, err := r.lookUp(strangers)
	if err != nil {
		return err
	}
	for _, s := range strangers {
		if err := r.keep(s, entries[pki.Serial(s.cert)+pki.KeyID(s.cert.PublicKey)], unmet(known[s.member.Host.ID])); err != nil {
			return err
		}
	}
	customs := r.customs(known)
	for _, m := range r.Hosts {
		if !m.Selected {
			continue
		}
		if err := customs.Inherit(m.known.Kept, m.bare, m.Report.Have); err != nil && !r.DropAdopted {
			m.answer.Problem = problem.Of(err)
		}
		r.refuseToDropNames(m)
		m.known.Kept.KeepGiven(m.bare, m.Report.Have)
		if m.known.Kept = m.known.Kept.Pruned(m.bare, r.DropNames); r.DropAdopted {
			m.known.Kept = nil
		}
		m.answer.Warnings = append(m.answer.Warnings, m.known.Kept.Report(m.bare)...)
	}
	return nil
}

// refuseToDropNames stops a host whose certificate has names that nothing else vouches for, and no key.
func (r *signing) refuseToDropNames(m *member) {
	for _, s := range m.keyless {
		names := plan.ExtraNames(s.item.Cert, s.cert)
		if kept := m.known.Kept[s.item.ID]; kept != nil {
			names = plan.Without(names, kept.Names)
		}
		if len(names) > 0 && s.item.Declared == "" && s.item.Cert.Usage&pki.ServerAuth != 0 && !r.DropNames && !r.DropAdopted && !m.Host.Overwrite {
			m.answer.Problem = problem.New(problem.LostNames, s.item.Path, "%s has lost its key, so a new one would lack its names %s", s.item.Path, strings.Join(names, ", ")).
				Fix("add those that are needed to pki_extra_sans, and set pki_drop_names: true for one run if any are not")
			// The next run must ask again.
			m.known.Serials = plan.Without(m.known.Serials, []string{cadir.ShortSerial(s.cert)})
		}
	}
}

// lookUp returns the strangers' ledger entries, by serial and key: that of the issuing, or else the first.
func (r *signing) lookUp(strangers []stranger) (map[string]*cadir.Entry, error) {
	entries := map[string]*cadir.Entry{}
	var serials []string
	for _, s := range strangers {
		entries[pki.Serial(s.cert)+pki.KeyID(s.cert.PublicKey)] = nil
		serials = append(serials, pki.Serial(s.cert))
	}
	if len(serials) == 0 {
		return nil, nil
	}
	for e, err := range r.store.Ledger.Mentioning(serials) {
		if err != nil {
			return nil, err
		}
		if first, wanted := entries[e.Serial+e.Key]; wanted && (first == nil || e.Event == cadir.Issued) {
			entries[e.Serial+e.Key] = &e
		}
	}
	return entries, nil
}

func (r *signing) keep(s stranger, entry *cadir.Entry, firstContact bool) error {
	m := s.member
	own := entry != nil && (entry.Host == m.Host.ID || entry.Host == m.Host.Name)
	// What the roles issued is the inventory's to change, and another host's certificate is only misplaced.
	foreign := entry == nil || (entry.Event == cadir.Seen && (own || r.Adopt)) || (own && filepath.IsAbs(entry.File))
	if !foreign {
		return nil
	}
	// Certificates are public. Without its key, showing one must not earn a host that identity.
	if !m.hasKeyOf(s.item, s.cert) {
		m.keyless = append(m.keyless, s)
		return nil
	}
	if !own {
		r.store.Ledger.Record(r.cas[s.item.CA].Found(s.cert, m.Host.ID, s.item.ID))
	}
	if m.Host.Overwrite || s.item.Declared != "" {
		return nil
	}
	m.known.Kept.KeepNames(m.bare, s.item, s.cert)
	if firstContact || r.Adopt {
		m.known.Kept.KeepIdentity(s.item, s.cert)
	}
	if firstContact {
		m.known.Kept.KeepFiles(m.bare, m.Report.Have)
	}
	return nil
}

// customs returns what is kept of all hosts, those of this batch as they have just been met.
func (r *signing) customs(known map[string]*cadir.Host) plan.Customs {
	all := map[string]plan.Kept{}
	for name, h := range known {
		all[name] = h.Kept
	}
	for _, m := range r.Hosts {
		all[m.Host.ID] = m.known.Kept
	}
	for _, name := range r.Retired {
		delete(all, name)
	}
	return plan.CustomsOf(all)
}

// unmet reports whether the directory has never seen a certificate on the host. An installer may have set it up since the last run.
func unmet(h *cadir.Host) bool { return h == nil || len(h.Serials) == 0 }

// hasKeyOf reports whether the host has proved that it has the key of the certificate in this file.
func (m *member) hasKeyOf(it *layout.Item, cert *x509.Certificate) bool {
	key, err := requestedKey(m.Report.Proofs[it.ID], m, it)
	return err == nil && pki.SameKey(key, cert.PublicKey)
}

// requestedKey returns the key of a CSR that this host made for this file.
func requestedKey(text string, m *member, it *layout.Item) (crypto.PublicKey, error) {
	csr, err := pki.ParseCSR([]byte(text))
	if err != nil {
		return nil, err
	}
	if csr.Subject.CommonName != pki.CommonName(m.Host.ID) || !slices.Equal(csr.Subject.OrganizationalUnit, []string{it.ID}) {
		return nil, errors.New("it was made for another host or file")
	}
	return csr.PublicKey, nil
}

// remember stores what meet and serve found, if that is news.
func (r *signing) remember(known map[string]*cadir.Host) {
	news := false
	for _, m := range r.Hosts {
		if !m.Selected {
			continue
		}
		var before []string
		if old := known[m.Host.ID]; old != nil {
			before = old.Shared
		}
		m.known.Shared, m.known.Lists, m.known.Addresses = held(m, before), lists(m, r.view), m.Host.Addresses
		if len(m.known.Kept) == 0 {
			m.known.Kept = nil
		}
		news = news || !reflect.DeepEqual(known[m.Host.ID], m.known)
		known[m.Host.ID] = m.known
	}
	if news {
		r.store.PutHosts(known)
	}
}
