package audit

import (
	"cmp"
	"crypto/x509"
	"path"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/problem"
)

// files judges each file by itself and against the host's other files. A plan stops at a
// file's first fault, and knows only the CA directory's CAs; this does neither.
func (a *audit) files(m *Member) {
	var bundles []judge.Bundle
	for i := range m.items {
		it := &m.items[i]
		if it.Kind == layout.Link || it.Kind == layout.Text {
			continue
		}
		file, f := m.have.Found(it)
		a.condition(m, it, file, f)
		if it.KeyPath != "" && it.KeyPath != file {
			a.condition(m, it, it.KeyPath, m.have.Files[it.KeyPath])
		}
		if f == nil {
			continue
		}
		s := judge.Sighting{Place: judge.Place{Host: m.Host.ID, Path: file}, Fix: a.fixes.replace(m, it), RenewCA: a.fixes.renewCA(), NewCA: a.fixes.rotateCA(it.CA)}
		s.Limits = a.leafLimits(m, it)
		a.dropped(m, it, file, f)
		if foreign(it) {
			s.RenewCA = s.Fix
		}
		if it.CA == "" {
			s.NewCA = a.fixes.whoIssued(m, file)
		}
		if f.Client != nil {
			a.kubeconfig(m, it, f)
			ca := s
			ca.Part, ca.NewCA = "CA", a.fixes.rotateCA(m.want.Layout.Signs.APIServer)
			bundles = append(bundles, judge.Bundle{Sighting: ca, Certs: f.Client.CA})
		}
		if it.Kind == layout.CAKey {
			a.caKey(m, it, file, f)
			a.strayKey(m, it, file, f)
		}
		// The kubelet's pair is reported under its own name.
		if plan.SelfRotated(it, f) && m.have.Files[f.Client.CertPath] != nil || f.Cert() == nil {
			continue
		}
		if it.Kind != layout.Trust {
			a.leaf(m, it, f)
			s.Fix = a.fixes.renew(m, it, f.Cert(), a.Time)
		}
		if judge.SelfSignedKubelet(file, f.Certs) {
			if m.have.Files[path.Join(path.Dir(file), "kubelet-server-current.pem")] != nil {
				continue // Left over from before the kubelet asked the cluster for one.
			}
			s.Kind, s.Fix = finding.Unverified, a.fixes.on(m.Host.ID, judge.DropKubeletPair(file))
		}
		bundles = append(bundles, judge.Bundle{Sighting: s, Certs: f.Certs})
	}
	a.SeeAll(bundles, m.issuers)
}

// condition judges whether one file can be used, and by whom.
func (a *audit) condition(m *Member, it *layout.Item, file string, f *plan.File) {
	// Nothing on the host reads a CA key that is only observed, and its owner may have locked it away.
	idle := it.Kind == layout.CAKey && it.Presence == layout.Observed
	switch {
	case f == nil:
		return
	case f.Denied != "" && !idle:
		fix := a.fixes.on(m.Host.ID, judge.Look(file))
		if f.Fault == problem.NoRights && m.have.UID != 0 {
			fix = a.fixes.operation("audit", "--become")
		}
		a.say(m, file, finding.Unknown, change.Unreadable, fix, "it cannot be read: %s", f.Denied)
	case f.Damage != "" && !idle && f.Fault != problem.Encrypted:
		a.sayReplace(m, it, file, finding.Critical, change.Unreadable, "%s", f.Damage)
	case f.Damage != "" && it.Kind != layout.CAKey:
		a.sayReplace(m, it, file, finding.Critical, change.Unreadable, "its key is encrypted, so no service can load it")
	}
	secret := file == it.KeyPath || it.Kind == layout.CAKey || it.Kind == layout.BareKey ||
		it.Kind == layout.Shared && it.Secret != layout.ServiceAccountPub && it.Secret != layout.EncryptionState ||
		it.Kind == layout.Kubeconfig && f.KeyID != "" && f.Client.CertPath == ""
	if risk := judge.Exposure(f.Mode, secret); risk != "" && f.Denied == "" {
		if !m.known || it.Presence == layout.Observed || it.Presence == layout.Seed {
			a.say(m, file, finding.Warning, change.Mode, a.fixes.on(m.Host.ID, judge.Chmod(file, secret)), "%s", risk)
		} else {
			a.sayForSite(m, file, finding.Warning, change.Mode, "%s", risk)
		}
	}
	if it.Kind == layout.BareKey && f.KeyID != "" && f.KeyType.Weak() {
		a.say(m, file, finding.Warning, change.KeyType, a.fixes.on(m.Host.ID, judge.Command("rm", file))+" && "+a.fixes.site(), "it is a weak key (%s)", f.KeyType)
	}
}

// trusted returns the host's own file for a CA, and what that holds.
func (m *Member) trusted(ca string) (string, plan.Certs) {
	for i := range m.items {
		if it := &m.items[i]; it.Kind == layout.Trust && it.CA == ca && ca != "" {
			if file, f := m.have.Found(it); f.Cert() != nil {
				return file, f.Certs
			}
		}
	}
	return "", nil
}

// verifies reports whether a chain, the leaf first, leads to one of the trusted CAs. It looks at no date.
func (m *Member) verifies(chain, trusted plan.Certs) bool {
	if issuer := m.issuers.Of(chain[0]); issuer != nil && trusted.HasKey(issuer) {
		return true
	}
	for range chain {
		if trusted.Issued(chain[0]) {
			return true
		}
		next := slices.IndexFunc(chain[1:], func(c *x509.Certificate) bool { return pki.IssuedBy(chain[0], c) })
		if next < 0 {
			break
		}
		chain = slices.Concat(chain[next+1:], chain[1:next+1])
	}
	return false
}

func (a *audit) leaf(m *Member, it *layout.Item, f *plan.File) {
	cert, key := f.Cert(), m.have.Files[cmp.Or(it.KeyPath, it.Path)]
	switch {
	case key == nil:
		a.sayReplace(m, it, it.KeyPath, finding.Critical, change.Missing, "it does not exist, so %s cannot be used", path.Base(it.Path))
	case key.KeyID != "" && key.KeyID != pki.KeyID(cert.PublicKey):
		a.sayReplace(m, it, it.Path, finding.Critical, change.KeyMismatch, "the key in %s belongs to another certificate", path.Base(cmp.Or(it.KeyPath, it.Path)))
	}
	if file, trusted := m.trusted(it.CA); trusted != nil && !m.verifies(f.Certs, trusted) {
		a.sayReplace(m, it, it.Path, finding.Critical, change.Issuer, "no CA in %s signed it; its issuer calls itself %q", file, cert.Issuer.String())
	}
	if a.view.Revoked.Has(it.CA, cert) {
		a.sayReplace(m, it, it.Path, finding.Critical, change.Revoked, "it is revoked (serial %s), and still installed", pki.Serial(cert))
	}
}

func (a *audit) caKey(m *Member, it *layout.Item, file string, f *plan.File) {
	if name, trusted := m.trusted(it.CA); trusted != nil && len(f.Parts) > 0 && !slices.Contains(trusted.KeyIDs(), f.Parts[0]) {
		const format = "it is not the key of any CA in %s"
		if a.fixes.adopt {
			a.say(m, file, finding.Critical, change.KeyMismatch, a.fixes.overwrite(m), format, name)
		} else {
			a.sayForSite(m, file, finding.Critical, change.KeyMismatch, format, name)
		}
	}
}

func (a *audit) kubeconfig(m *Member, it *layout.Item, f *plan.File) {
	if plan.SelfRotated(it, f) && m.have.Files[f.Client.CertPath] == nil && f.Cert() == nil {
		a.say(m, it.Path, finding.Critical, change.Missing, a.fixes.rejoin(m), "it names %s, which does not exist or holds no certificate", f.Client.CertPath)
	}
	if len(f.Client.CA) == 0 && f.Client.CAPath == "" {
		a.sayReplace(m, it, it.Path, finding.Warning, change.Content, "it has no usable CA with which to verify the API server")
	}
	if it.Client == nil || len(f.Client.CA) == 0 {
		return
	}
	if file, trusted := m.trusted(it.Client.Trusts); trusted != nil && !slices.ContainsFunc(f.Client.CA, func(ca *x509.Certificate) bool {
		return trusted.HasKey(ca) || slices.ContainsFunc(trusted, func(own *x509.Certificate) bool { return pki.IssuedBy(own, ca) })
	}) {
		a.sayForSite(m, it.Path, finding.Critical, change.Issuer, "it trusts %s, and not the CA in %s, so it cannot verify the API server", f.Client.CA, file)
	}
}
