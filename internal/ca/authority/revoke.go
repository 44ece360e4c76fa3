package authority

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/ledger"
	"github.com/certwright/certwright/internal/ca/opensslca"
	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A Revocation is what came of revoking.
type Revocation struct {
	wire.Revoked
	// Unknown lists the holders and serials that the ledger does not have.
	Unknown []string
	// Mistaken says which of those are users and not hosts, or the reverse.
	Mistaken []string
}

// RevokeIn does a whole revocation in the CA directory. After an error, and in check mode, nothing has been written.
func RevokeIn(c wire.Call, m *wire.Revoke) (*wire.Revoked, error) {
	s, err := Open(&m.CASettings, c.Check, c.Now)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	if extent, err := s.Ledger.Extent(); err != nil {
		return nil, err
	} else if extent.Lost > 0 && len(m.Hosts)+len(m.Users) > 0 {
		return nil, fmt.Errorf("nothing is revoked: %s. --cert needs no ledger", s.Ledger.Loss())
	}
	r, err := Revoke(s, m.Selection)
	if err != nil {
		return nil, err
	}
	if len(r.Unknown) > 0 {
		return nil, fmt.Errorf("nothing is revoked: %s has no certificate for %s; %s, or give the certificate itself with --cert",
			s.Abs(cadir.LedgerFile), strings.Join(r.Unknown, ", "), cmp.Or(strings.Join(r.Mistaken, "; "), "check the spelling"))
	}
	out := &r.Revoked
	exposed, err := Exposed(s)
	if err != nil {
		return nil, err
	}
	for _, e := range exposed {
		out.Limits = append(out.Limits, e.String())
	}
	if m.HoldLists {
		err = foreseeLists(s, out)
	} else {
		out.Unable, err = UpdateCRLs(s, new(false))
	}
	if err != nil {
		return nil, err
	}
	out.Changes = s.Changes
	return out, s.Commit()
}

// foreseeLists finds whose certificates the next revocation lists add, and the CAs that have just revoked and can sign none.
func foreseeLists(s *store.Store, out *wire.Revoked) error {
	all, err := s.Ledger.Revocations()
	if err != nil {
		return err
	}
	live := s.Ledger.Live(all)
	cas, err := s.CAs.All()
	for _, ca := range cas {
		if why := ca.CanSignCRL(s.Now); why != nil {
			if slices.ContainsFunc(out.Entries, func(e cadir.Entry) bool { return e.CA == ca.Name }) {
				out.Unable = append(out.Unable, noList(s, ca.Row, why))
			}
			continue
		}
		var listed map[string]bool
		if list, err := pki.ParseCRL(ca.CRL); err == nil {
			listed = pki.Listed(list)
		}
		for _, e := range live {
			if e.CA == ca.Name && e.OfRoles() && !listed[e.Serial] {
				out.Holders = append(out.Holders, e.Host)
			}
		}
	}
	out.Holders = slices.Compact(slices.Sorted(slices.Values(out.Holders)))
	return err
}

func noList(s *store.Store, row *layout.CA, why error) string {
	return fmt.Sprintf("%s gets no revocation list, because %v. What it has revoked is reissued where it is wanted, but nothing refuses the old certificates; "+
		"replace the CA with one that can: %s", s.Abs(row.Cert), why, wire.RotateCA(row.Name))
}

// updateLists is UpdateCRLs for a run, which may hold the lists back.
func updateLists(s *store.Store, o *wire.CASettings) (unable []string, err error) {
	if o.HoldLists {
		return nil, nil
	}
	return UpdateCRLs(s, o.CRL)
}

func plainSerial(text string) string {
	text = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "serial="), "0x")
	return cmp.Or(strings.TrimLeft(strings.NewReplacer(":", "", " ", "").Replace(text), "0"), "0")
}

// Revoke revokes the selected certificates that have not expired, and with them every
// other certificate for the same key. It notes which shared keys the hosts among the
// holders had. UpdateCRLs signs the lists.
func Revoke(s *store.Store, sel wire.Selection) (*Revocation, error) {
	r := &Revocation{}
	chosen, err := r.find(s, sel)
	if err != nil {
		return nil, err
	}
	if r.Entries, err = s.Ledger.Revoke(chosen); err != nil {
		return nil, err
	}
	for _, e := range r.Entries {
		r.Limits = plan.Union(r.Limits, limit(s.Layout, e.CA))
	}
	if err := expose(s, sel.Hosts); err != nil {
		return nil, err
	}
	return r, markInBooks(s, r.Entries)
}

// find reads the ledger twice, for the keys and then for their certificates, and keeps only what is chosen.
func (r *Revocation) find(s *store.Store, sel wire.Selection) ([]cadir.Entry, error) {
	keys, err := r.keys(s, sel)
	if err != nil {
		return nil, err
	}
	var byFile, chosen []cadir.Entry
	for _, cert := range sel.Certs {
		e, err := describe(s, cert)
		if err != nil {
			return nil, err
		}
		if keys[e.Key] = true; !s.Now.After(e.NotAfter) {
			byFile = append(byFile, e)
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	for e, err := range s.Ledger.Mentioning(slices.Collect(maps.Keys(keys))) {
		if err != nil {
			return nil, err
		}
		if keys[e.Key] && e.Event != cadir.Revoked && !s.Now.After(e.NotAfter) {
			// A certificate has a further entry if its host was renamed, which then says whose it is.
			if e.Formerly != "" {
				chosen = slices.Insert(chosen, 0, e)
			} else {
				chosen = append(chosen, e)
			}
			if len(chosen) > 2*cadir.MaxRevoked {
				return nil, ledger.ErrTooMany
			}
		}
	}
	// The ledger's own entry for a certificate goes first, since it says whose that is.
	return append(chosen, byFile...), nil
}

// keys returns those of the holders' and the serials' certificates that are still to be revoked. It fills in Unknown and Mistaken.
func (r *Revocation) keys(s *store.Store, sel wire.Selection) (map[string]bool, error) {
	done, err := s.Ledger.Revoked()
	if err != nil {
		return nil, err
	}
	type wish struct{ kind, name string }
	// unmet holds each wish as it was given, until the ledger has an entry for it.
	wanted, unmet, words := map[wish]bool{}, map[wish]string{}, []string(nil)
	for kind, names := range map[string][]string{"host": sel.Hosts, "user": sel.Users, "serial": sel.Serials} {
		for _, given := range names {
			w := wish{kind, given}
			if kind == "serial" {
				w.name = plainSerial(given)
			}
			wanted[w], unmet[w], words = true, given, append(words, w.name)
		}
	}
	keys, kinds := map[string]bool{}, map[string]string{}
	for e, err := range s.Ledger.Mentioning(words) {
		if err != nil {
			return nil, err
		}
		holder, serial := wish{"host", e.Host}, wish{"serial", e.Serial}
		if e.OfUser() {
			holder.kind = "user"
		}
		if wanted[wish{"host", e.Host}] || wanted[wish{"user", e.Host}] {
			kinds[e.Host] = holder.kind
		}
		delete(unmet, holder)
		delete(unmet, serial)
		if (wanted[holder] || wanted[serial]) && e.Event != cadir.Revoked && !s.Now.After(e.NotAfter) && (!done[e.CA+"/"+e.Serial] || !done[e.Key]) {
			if keys[e.Key] = true; len(keys) > cadir.MaxRevoked {
				return nil, ledger.ErrTooMany
			}
		}
	}
	r.Unknown = slices.Sorted(maps.Values(unmet))
	for _, name := range r.Unknown {
		if kind := kinds[name]; kind != "" {
			r.Mistaken = append(r.Mistaken, fmt.Sprintf("%s is a %s, so use --%[2]s", name, kind))
		}
	}
	return keys, nil
}

// describe returns the ledger entry for a certificate of one of the directory's CAs, which the ledger need not know.
func describe(s *store.Store, cert *x509.Certificate) (cadir.Entry, error) {
	if cert.IsCA || pki.CanSign(cert) { // A root of version 1 cannot say that it is a CA.
		return cadir.Entry{}, fmt.Errorf("%q is a CA, which is replaced and not revoked; use the rotate_ca playbook", cert.Subject)
	}
	cas, err := s.CAs.All()
	for _, ca := range cas {
		if ca.Public.Trusted().Issued(cert) {
			return ca.Found(cert, "", ""), nil
		}
	}
	return cadir.Entry{}, cmp.Or(err, fmt.Errorf("%q was not issued by a CA in %s; give the CA directory of its own cluster", cert.Subject, s.Path))
}

// limit says where a revocation by the named CA has no effect.
func limit(l *layout.Layout, name string) string {
	if name == l.Signs.EtcdServer || name == l.Signs.EtcdPeer {
		return fmt.Sprintf("etcd refuses a revoked certificate only if it runs with --client-crl-file and --peer-crl-file, and only on new connections, "+
			"once %s is beside its CA file", filepath.Base(layout.CRLPath(l.CA(name).Cert)))
	}
	if l.IsDeclared(name) {
		return fmt.Sprintf("a server refuses a revoked certificate of the CA %s only if it reads the list that site puts beside its ca_file; "+
			"otherwise only replacing the CA helps: %s", name, wire.RotateCA(name))
	}
	return fmt.Sprintf("Kubernetes ignores revocation lists, so the revoked certificates of the CA %s work until they expire. Remove their users' role bindings "+
		"and delete a retired host's Node; for system:masters, only replacing the CA helps: %s", name, wire.RotateCA(name))
}

// UpdateCRLs signs the revocation lists that are out of date, and returns a message
// for each CA that has revoked certificates and cannot. always is CASettings.CRL.
func UpdateCRLs(s *store.Store, always *bool) (unable []string, err error) {
	cas, fault := s.CAs.All()
	for _, ca := range cas {
		forEtcd := ca.Name == s.Layout.Signs.EtcdServer || ca.Name == s.Layout.Signs.EtcdPeer
		// In the other layouts an installer starts etcd, and names no list.
		wanted := s.Layout.ListsFromStart && slices.Contains(s.State.Generated, ca.Name) && !s.Has(cadir.HostsFile)
		if always != nil {
			wanted = *always
		}
		able := ca.CanSignCRL(s.Now) == nil
		if err := sign.UpdateCRL(s, ca, (wanted && forEtcd) || (ca.Row.Declared && able)); err != nil && !able {
			unable = append(unable, noList(s, ca.Row, err))
		} else if err != nil {
			return nil, fmt.Errorf("cannot sign the revocation list of %s: %w", s.Abs(ca.Row.Cert), err)
		}
	}
	return unable, fault
}

// markInBooks keeps the index of an "openssl ca" directory true.
func markInBooks(s *store.Store, revoked []cadir.Entry) error {
	paths := opensslca.PathsIn(s.Path)
	if len(revoked) == 0 || len(s.Layout.OwnCAs()) > 1 || !paths.InUse() {
		return nil
	}
	books, err := opensslca.Open(paths)
	if err != nil {
		return err
	}
	var serials []string
	for _, e := range revoked {
		serials = append(serials, e.Serial)
	}
	s.Files.Add(books.Revoke(serials, s.Now))
	return nil
}
