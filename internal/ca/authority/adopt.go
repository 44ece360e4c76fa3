package authority

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/words"
)

// A holding is one host's file, as far as it has been handed over.
type holding struct {
	member *member
	item   *layout.Item
	path   string
	file   *plan.File
}

func (c holding) String() string { return c.member.Host.ID + ":" + c.path }

func (r *signing) copies(match func(*layout.Item) bool) (all []holding) {
	for m, it := range r.items(match) {
		if path, f := m.Report.Have.Found(it); f != nil && !m.Host.Overwrite {
			all = append(all, holding{m, it, path, f})
		}
	}
	return all
}

func (r *signing) open(c holding) ([]byte, error) {
	data, err := r.RunKey.Open(c.member.Host.ID, c.item.ID, c.member.Report.Exports[c.item.ID])
	if err != nil {
		return nil, fmt.Errorf("cannot adopt %s: %s; run again", c, cmp.Or(c.file.Denied, c.file.Damage, err.Error()))
	}
	return data, nil
}

// adopt takes into the directory the CAs and secrets on which all hosts agree. Whatever
// they take the place of is retired, not lost.
func (r *signing) adopt() error {
	s, first := r.store, len(r.view.CAs) == 0
	ahead, err := r.followRotations()
	if err != nil {
		return err
	}
	for i := range s.Layout.CAs {
		if err := r.adoptCA(&s.Layout.CAs[i]); err != nil {
			return err
		}
	}
	for i := range s.Layout.Secrets {
		if err := r.adoptSecret(&s.Layout.Secrets[i]); err != nil {
			return err
		}
	}
	if ahead != nil {
		if err := ahead.finish(); err != nil {
			return err
		}
	}
	if err := r.refresh(); err != nil {
		return err
	}
	if !first {
		return nil
	}
	if !r.Complete {
		return errNeedAll
	}
	if len(r.view.CAs) == 0 {
		m := r.Hosts[0]
		return fmt.Errorf("pki_adopt is set, but no host has a CA of the layout %s (%s has none in %s); correct pki_layout or pki_root, or leave pki_adopt out to make new CAs",
			s.Layout.Name, m.Host.ID, m.bare.Host.Root)
	}
	if marker := ephemeral(s.Path, &r.CA); marker != "" {
		s.Warn("%s is lost when this job ends (%s is set), and with it the ledger and all that adoption keeps; make pki_ca_host a host that lasts", s.Path, marker)
	}
	return r.leaveOut()
}

// leaveOut records the CAs and secrets that the adopted cluster does without, such as
// etcd's CA where etcd is someone else's. Making them would put new files on its hosts.
func (r *signing) leaveOut() error {
	s := r.store
	var names []string
	for _, m := range r.Hosts {
		cas, secrets := r.view.Lacks(m.bare)
		for _, name := range slices.DeleteFunc(plan.Without(cas, names), s.Layout.IsDeclared) {
			if found := r.copies(func(it *layout.Item) bool {
				return it.CA == name && (it.Kind == layout.Trust || it.Kind == layout.CAKey)
			}); len(found) > 0 {
				return fmt.Errorf("cannot adopt %s: %s; repair the CA's certificate on one host, or copy it there", found[0],
					cmp.Or(found[0].file.Denied, found[0].file.Damage, "its certificate is missing"))
			}
			names = append(names, name)
		}
		for _, name := range plan.Without(secrets, names) {
			// A secret that a running control plane cannot do without is lost, not left out.
			if row := s.Layout.Secret(name); row.Path != "" && !row.OnRequest && (r.view.CAs[s.Layout.Signs.APIServer] == nil || m.Report.Have.Started) {
				names = append(names, name)
			}
		}
	}
	if len(names) == 0 || r.DropAdopted {
		return nil
	}
	s.State.LeftOut = names
	return r.refresh()
}

func (r *signing) adoptCA(row *layout.CA) error {
	current := r.view.CAs[row.Name]
	trusts := slices.DeleteFunc(r.copies(func(it *layout.Item) bool { return it.Kind == layout.Trust && it.CA == row.Name }),
		func(c holding) bool { return c.file.Cert() == nil })
	keys := r.copies(func(it *layout.Item) bool { return it.Kind == layout.CAKey && it.CA == row.Name })
	newTrust := func(c holding) bool { return current == nil || len(current.Unknown(c.file.Certs)) > 0 }
	if !slices.ContainsFunc(trusts, newTrust) {
		return r.regainKey(row, keys)
	}
	if !r.Complete {
		return errNeedAll
	}
	ca, err := r.findSigner(row, trusts, keys)
	if err != nil {
		return err
	}
	// Of the files that hold the signer, the longest has all that any host trusts.
	var best *holding
	for i, c := range trusts {
		if c.file.Certs.Has(ca.Cert) && newTrust(c) && (best == nil || len(c.file.Certs) > len(best.file.Certs)) {
			best = &trusts[i]
		}
	}
	if best == nil || slices.ContainsFunc(trusts, func(c holding) bool {
		return !c.file.Certs.HasKey(ca.Cert) || len(plan.Without(c.file.Certs.KeyIDs(), best.file.Certs.KeyIDs())) > 0
	}) {
		return disagree(row.Cert, trusts)
	}
	certFile, err := r.open(*best)
	if err != nil {
		return err
	}
	if ca, err = pki.LoadCA(best.file.Certs, ca.Key); err != nil {
		return fmt.Errorf("cannot adopt %s: %w", best, err)
	}
	if certs, err := pki.ParseCerts(certFile); err != nil || !slices.EqualFunc(certs, best.file.Certs, (*x509.Certificate).Equal) {
		return fmt.Errorf("cannot adopt %s: it is not the file that the host reported; run again", best)
	}
	return r.store.CAs.Put(row.Name, ca, certFile, change.Missing)
}

// regainKey takes back a key that was declared lost, if a host turns out to have it.
func (r *signing) regainKey(row *layout.CA, keys []holding) error {
	stored, err := r.store.CAs.Get(row.Name)
	if stored == nil || stored.Key != nil {
		return err
	}
	certFile, err := r.store.Read(row.Cert)
	if err != nil {
		return err
	}
	for _, c := range keys {
		keyFile, _ := r.open(c) // Any other key is for the plan to judge.
		if ca, err := parseCA(row.Cert, certFile, c.String(), keyFile, r.Passphrase); err == nil && ca.Cert.Equal(stored.Cert) {
			return r.store.CAs.Put(row.Name, ca, certFile, change.Missing)
		}
	}
	return nil
}

// findSigner returns the CA that the hosts trust and whose key is at hand.
func (r *signing) findSigner(row *layout.CA, trusts, keys []holding) (*pki.CA, error) {
	var all plan.Certs
	for _, c := range trusts {
		for _, cert := range c.file.Certs {
			if !all.Has(cert) {
				all = append(all, cert)
			}
		}
	}
	var failure error
	for _, c := range keys {
		if c.member.Report.Exports[c.item.ID] == nil && c.file.Denied == "" && c.file.Damage == "" {
			continue // The directory has this one.
		}
		keyFile, err := r.open(c)
		if err == nil {
			var ca *pki.CA
			if ca, err = parseCA(row.Cert, pki.EncodeCerts(all...), c.String(), keyFile, r.Passphrase); err == nil {
				return ca, nil
			}
		}
		failure = cmp.Or(failure, err)
	}
	if stored, _ := r.store.CAs.Get(row.Name); stored != nil && stored.Key != nil && all.HasKey(stored.Cert) {
		return pki.LoadCA(all, stored.Key)
	}
	// No host has a key that is in Vault or an agent, and the directory may be older than the CA, or empty.
	if !r.KeyLost {
		if ca, err := findCA(r.store, address(r.store, &r.CA, row.Name), all); ca != nil || err != nil {
			return ca, err
		}
	}
	first, err := pki.LoadCA(trusts[0].file.Certs, nil)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot adopt %s: %w", trusts[0], err)
	case slices.ContainsFunc(trusts, func(c holding) bool { return !c.file.Certs.HasKey(first.Cert) }):
		return nil, disagree(row.Cert, trusts)
	case r.KeyLost:
		r.store.Warn("%s is adopted without its key and can sign nothing; replace it with the rotate_ca playbook", row.Cert)
		return first, nil
	case failure != nil:
		return nil, fmt.Errorf("%w; repair the key, or give its passphrase as pki_ca_passphrase", failure)
	}
	var external string
	if l := r.store.Layout; row.Name == l.Signs.EtcdServer && l.StaticPods {
		external = "If etcd runs on other hosts, list them in the group etcd, or set pki_external_etcd: true to leave it alone. "
	}
	return nil, fmt.Errorf("cannot adopt %s: no host has its key %s. Bring the CA in from where the key is (cluster_ca with import_from, certwright restore, or pki_ca_signer). "+
		"%sIf the key is lost, set pki_ca_key_lost: true and then run the rotate_ca playbook", trusts[0], row.Key, external)
}

// disagree says who has which copy of a file: a CA's by its certificates, and a secret's by a number.
func disagree(file string, copies []holding) error {
	var who words.Tally
	var versions []string
	for _, c := range copies {
		what := c.file.Certs.String()
		if c.item.Kind == layout.Shared {
			version := strings.Join(c.file.Parts, " ")
			versions = plan.Union(versions, version)
			what = fmt.Sprintf("version %d", slices.Index(versions, version)+1)
		}
		who.Add(what, c.member.Host.ID)
	}
	return fmt.Errorf("the hosts disagree about %s, so nothing is adopted:\n%s\nTake the hosts of another cluster out of the inventory, "+
		"or set pki_overwrite: true for those that are wrong; their old files are kept", file, who)
}

// foremost returns the index of the copy that the others of a known secret can take without losing a key, or -1.
// That is one from a later generation or, among equals, an encryption configuration that only adds keys, which may have written Secrets.
func (r *signing) foremost(row *layout.Secret, copies []holding, stored plan.Secret) int {
	return slices.IndexFunc(copies, func(best holding) bool {
		return len(stored.Parts) > 0 && !stored.Knows(best.file.Parts) && !slices.ContainsFunc(copies, func(c holding) bool {
			lost, a, b := plan.Without(c.file.Parts, best.file.Parts), c.member.Report.Have, best.member.Report.Have
			if a.StoreID == r.view.ID && b.StoreID == r.view.ID && a.Generation != b.Generation && (r.view.Behind(a) || r.view.Behind(b)) {
				return a.Generation > b.Generation && !slices.Equal(c.file.Parts, best.file.Parts) || !stored.Knows(lost)
			}
			fewer := row.Format == secret.Encryption && len(lost) == 0 && len(c.file.Parts) < len(best.file.Parts)
			return !fewer && !slices.Equal(c.file.Parts, best.file.Parts)
		})
	})
}

func (r *signing) adoptSecret(row *layout.Secret) error {
	if row.Path == "" {
		return nil
	}
	copies := r.copies(func(it *layout.Item) bool { return it.Kind == layout.Shared && it.Secret == row.Name })
	stored, made := r.view.Secrets[row.Name]
	if !slices.ContainsFunc(copies, func(c holding) bool { return !made || !stored.Knows(c.file.Parts) }) {
		return nil
	}
	if !r.Complete {
		return errNeedAll
	}
	for _, c := range copies {
		if problem := cmp.Or(c.file.Denied, c.file.Damage); problem != "" {
			return fmt.Errorf("cannot adopt %s: %s; repair it, or move it away if another host has a good copy", c, problem)
		}
	}
	if slices.ContainsFunc(copies, func(c holding) bool { return !slices.Equal(c.file.Parts, copies[0].file.Parts) }) {
		i := r.foremost(row, copies, stored)
		if i < 0 {
			return disagree(row.Path, copies)
		}
		copies = copies[i:]
	}
	data, err := r.open(copies[0])
	if err != nil {
		return err
	}
	if parts, err := secret.Parts(row.Format, data, r.RunKey.Salt()); err != nil || !slices.Equal(parts, copies[0].file.Parts) {
		return fmt.Errorf("cannot adopt %s: it is not the file that the host reported; run again", copies[0])
	}
	if earlier, _ := r.store.Secrets.Get(row.Name); row.Format == secret.Encryption && r.store.Layout.Encryption != nil {
		// The installer has written the file since, and older values need the name that it dropped.
		if data, err = secret.WithFormerName(data, earlier); err != nil {
			return err
		}
	}
	return r.store.Secrets.Put(row.Name, data, change.Missing)
}
