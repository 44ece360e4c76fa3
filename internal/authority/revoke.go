package authority

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/disk"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/opensslca"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/store"
)

// A Selection says which certificates to revoke.
type Selection struct {
	// Holders are inventory names, names given to etcd_cert, or kubeconfig users.
	Holders []string
	// Serials are in hex, with or without colons.
	Serials []string
	Certs   []*x509.Certificate
}

// A Revocation is what came of revoking.
type Revocation struct {
	Revoked []store.Entry
	// Unknown lists the holders and serials that the ledger does not have.
	Unknown []string
	// Limits says where the revocation does not keep its holder out.
	Limits []string
}

func plainSerial(text string) string {
	text = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "serial="), "0x")
	return cmp.Or(strings.TrimLeft(strings.NewReplacer(":", "", " ", "").Replace(text), "0"), "0")
}

// Revoke revokes the selected certificates that have not expired, and with them every
// other certificate for the same key. It notes which shared keys the hosts among the
// holders had. UpdateCRLs signs the lists.
func Revoke(s *store.Store, sel Selection) (*Revocation, error) {
	r := &Revocation{}
	chosen, err := sel.find(s, r)
	if err != nil {
		return nil, err
	}
	if r.Revoked, err = s.Revoke(chosen); err != nil {
		return nil, err
	}
	for _, e := range r.Revoked {
		for _, limit := range limits(s, e.CA) {
			if !slices.Contains(r.Limits, limit) {
				r.Limits = append(r.Limits, limit)
			}
		}
	}
	if err := expose(s, sel.Holders); err != nil {
		return nil, err
	}
	return r, markInBooks(s, r.Revoked)
}

func (sel Selection) find(s *store.Store, r *Revocation) ([]store.Entry, error) {
	serials := map[string]string{}
	for _, text := range sel.Serials {
		serials[plainSerial(text)] = text
	}
	var live []store.Entry
	keys, found := map[string]bool{}, map[string]bool{}
	for _, cert := range sel.Certs {
		e, err := describe(s, cert)
		if err != nil {
			return nil, err
		}
		if keys[e.Key] = true; !s.Now.After(e.NotAfter) {
			live = append(live, e)
		}
	}
	byFile := len(live)
	for e, err := range s.Ledger() {
		if err != nil {
			return nil, err
		}
		given, bySerial := serials[e.Serial]
		byHolder := slices.Contains(sel.Holders, e.Host)
		found[given], found[e.Host] = found[given] || bySerial, found[e.Host] || byHolder
		if e.Event != store.Revoked && !s.Now.After(e.NotAfter) {
			live, keys[e.Key] = append(live, e), keys[e.Key] || bySerial || byHolder
		}
	}
	r.Unknown = slices.DeleteFunc(slices.Concat(sel.Holders, sel.Serials), func(name string) bool { return found[name] })
	// The ledger's own entry for a certificate goes first, since it says whose that is.
	return slices.DeleteFunc(slices.Concat(live[byFile:], live[:byFile]), func(e store.Entry) bool { return !keys[e.Key] }), nil
}

// describe returns the ledger entry for a certificate of one of the directory's CAs, which the ledger need not know.
func describe(s *store.Store, cert *x509.Certificate) (store.Entry, error) {
	if cert.IsCA {
		return store.Entry{}, fmt.Errorf("%q is a CA, which is replaced and not revoked; use the rotate_ca playbook", cert.Subject)
	}
	for _, row := range s.Layout.CAs {
		ca, err := s.CA(row.Name)
		if err != nil {
			return store.Entry{}, err
		}
		if ca != nil && ca.Public.Trusted().Issued(cert) {
			return ca.Found(cert, "", ""), nil
		}
	}
	return store.Entry{}, fmt.Errorf("%q was not issued by a CA in %s; give the CA directory of its own cluster", cert.Subject, s.Path)
}

// limits says where a revocation by the named CA has no effect.
func limits(s *store.Store, name string) []string {
	var limits []string
	if l := s.Layout; name == l.Signs.EtcdServer || name == l.Signs.EtcdPeer {
		limits = append(limits, fmt.Sprintf("etcd refuses a revoked certificate only if it runs with --client-crl-file and --peer-crl-file, and only on new connections, "+
			"once site has put %s beside its CA file", filepath.Base(layout.CRLPath(l.CA(name).Cert))))
	} else {
		limits = append(limits, fmt.Sprintf("Kubernetes ignores revocation lists, so the revoked certificates of the CA %s work until they expire. Remove their users' role bindings "+
			"and delete a retired host's Node; for system:masters, only replacing the CA helps: %s", name, rotateCA(name)))
	}
	return limits
}

// UpdateCRLs signs the revocation lists that are out of date, and returns a message
// for each CA that has revoked certificates and cannot.
func UpdateCRLs(s *store.Store, always bool) (unable []string, err error) {
	for _, row := range s.Layout.CAs {
		ca, err := s.CA(row.Name)
		if err != nil {
			return nil, err
		}
		if ca == nil {
			continue
		}
		forEtcd := row.Name == s.Layout.Signs.EtcdServer || row.Name == s.Layout.Signs.EtcdPeer
		switch err := s.UpdateCRL(ca, always && forEtcd); {
		case err == nil:
		case errors.Is(err, pki.ErrNoCRLSign) || errors.Is(err, pki.ErrExpired) || ca.Key == nil:
			unable = append(unable, fmt.Sprintf("%s gets no revocation list, because %v. What it has revoked is reissued where it is wanted, but nothing refuses the old certificates; "+
				"replace the CA with one that can: %s", s.Abs(row.Cert), err, rotateCA(row.Name)))
		default:
			return nil, fmt.Errorf("cannot sign the revocation list of %s: %w", s.Abs(row.Cert), err)
		}
	}
	return unable, nil
}

// markInBooks keeps the index of an "openssl ca" directory true.
func markInBooks(s *store.Store, revoked []store.Entry) error {
	paths := opensslca.PathsIn(s.Path)
	if len(revoked) == 0 || len(s.Layout.CAs) > 1 || !paths.InUse() {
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
	index := books.Revoke(serials, s.Now)
	s.Files.Add(disk.File{Path: index.Path, Data: index.Data, Mode: 0o644, Owner: disk.Keep(index.Path)})
	return nil
}

// retire revokes the certificates of hosts that have left, and forgets the hosts. It needs no contact with them.
func retire(s *store.Store, names []string) error {
	if len(names) == 0 {
		return nil
	}
	known, err := s.Hosts()
	if err != nil {
		return err
	}
	r, err := Revoke(s, Selection{Holders: names})
	if err != nil {
		return err
	}
	if len(r.Unknown) > 0 {
		s.Warn("pki_retired_hosts: the ledger has no certificate of %s, so none is revoked; check the spelling. For a host that certwright never served, use certwright revoke --cert",
			List(r.Unknown))
	}
	for _, limit := range r.Limits {
		s.Warn("%s", limit)
	}
	before := len(known)
	for _, name := range names {
		delete(known, name)
	}
	if len(known) < before {
		s.PutHosts(known)
	}
	return nil
}
