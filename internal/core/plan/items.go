package plan

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/problem"
	"github.com/certwright/certwright/internal/core/secret"
)

// Found returns the item's file or, failing that, the one under its former name.
func (h *Have) Found(it *layout.Item) (string, *File) {
	if f := h.Files[it.Former]; f != nil && h.Files[it.Path] == nil {
		return it.Former, f
	}
	return it.Path, h.Files[it.Path]
}

// Format returns the format of a Shared or CAKey item.
func Format(l *layout.Layout, it *layout.Item) secret.Format {
	if it.Kind == layout.CAKey {
		return secret.PrivateKeys
	}
	return l.Secret(it.Secret).Format
}

// stale says why a file that is not right must be written. One that can be read has the given reason.
func stale(f *File, reason change.Reason) change.Reason {
	switch {
	case f == nil:
		return change.Missing
	case f.Damage != "":
		return change.Unreadable
	}
	return reason
}

func (p *planner) trust(s *Step) {
	it := s.Item
	f, ca := p.Have.Files[it.Path], p.View.CAs[it.CA]
	if path, found := p.Have.Found(it); ca != nil && found != nil && !p.Want.Host.Overwrite {
		if unknown := ca.Unknown(found.Certs); len(unknown) > 0 {
			var hint string
			if it.Declared != "" {
				hint = "; if it is only in the way of the entry " + it.Declared + ", move it away or give that another ca_file"
			}
			p.conflict(it, change.Issuer, problem.New(problem.Foreign, path, "%s holds %s, where the CA directory has %s%s", path, unknown, ca.Chain[:1], hint))
			return
		}
		// A server that has started takes this file from its datastore, so its generation says nothing.
		if it.Bootstrap && p.Have.Started && ca.Outrun(found.Certs) {
			p.conflict(it, change.Issuer, problem.New(problem.Ahead, path, "%s has dropped a CA that the CA directory still trusts, so that must be an older copy", path))
			return
		}
	}
	if it.SignerOnly && ca != nil {
		if len(f.Certs) != 1 || !f.Certs.Has(ca.Signer()) {
			p.write(s, stale(f, change.Content), func() (string, string) { return describe(f.Certs), describe(ca.Chain[:1]) })
		}
		return
	}
	if f != nil && f.Damage == "" && (ca == nil || ca.Current(f.Certs)) {
		if ca != nil && ca.File == nil && slices.ContainsFunc(ca.Chain[1:], f.Certs.Has) {
			p.warn("%s also trusts the CA above its own, so any client of that CA is let in; delete the file and run again to have only its own", it.Path)
		}
		return
	}
	p.newCA[it.CA] = !p.Have.Started && (ca == nil || f == nil || !f.Certs.HasKey(ca.Signer()))
	p.write(s, stale(f, change.Content), func() (before, after string) {
		if after = "a new CA\n"; ca != nil {
			after = describe(ca.Trusted())
		}
		if f != nil {
			before = describe(f.Certs)
		}
		return before, after
	})
}

func describe(certs Certs) string {
	var text strings.Builder
	for _, c := range certs {
		text.WriteString(pki.Describe(c))
	}
	return text.String()
}

func (p *planner) secret(s *Step) {
	it := s.Item
	f, format := p.Have.Files[it.Path], Format(p.Want.Layout, it)
	want, made := p.View.Secret(it)
	if path, found := p.Have.Found(it); found != nil && !p.Want.Host.Overwrite {
		switch {
		case found.Damage != "" && format.Irreplaceable():
			p.obstacle(it, change.Unreadable, problem.New(problem.Damaged, path, "%s cannot be used (%s), and what it held may exist nowhere else", path, found.Damage).
				Fix("repair it, or move it away to get the CA directory's copy"))
			return
		case made && format.Guarded() && !want.Knows(found.Parts):
			p.conflict(it, change.Content, problem.New(problem.Foreign, path, "%s holds a key or password that the CA directory does not have", path))
			return
		}
	}
	if f != nil && f.Damage == "" && (!made || slices.Equal(f.Parts, want.Parts)) {
		if f.Misfit != "" {
			p.warn("do not run %s until the rotate_secrets playbook has come to its end, or no Secret can be read, because of %s: %s", p.Want.Layout.Name, it.Path, f.Misfit)
		}
		return
	}
	p.write(s, stale(f, change.Content), func() (before, after string) {
		if f != nil {
			before = fmt.Sprintf("old %s, not shown\n", format)
		}
		return before, fmt.Sprintf("%s from the CA directory, not shown\n", format)
	})
}

func (p *planner) judge(it *layout.Item, cert, key *File) Verdict {
	want := *p.grouped(it.Cert)
	if p.Ageless {
		want.RenewBefore = time.Nanosecond
	}
	v := Leaf{Want: &want, Cert: cert, Key: key, CA: p.View.CAs[it.CA], CAName: it.CA, Revoked: p.View.Revoked, Now: p.Now, Force: p.Force}.Check()
	if v.Warning != "" {
		p.leafWarnings.Add(v.Warning, it.Path)
	}
	return v
}

func (p *planner) issue(s *Step, v Verdict) {
	s.Issue, s.NewKey = &v, v.NewKey
	p.write(s, v.Reason, func() (string, string) { return pki.Describe(p.Have.Files[s.Item.Path].Cert()), DescribeProfile(v) })
}

func (p *planner) leaf(s *Step) {
	it := s.Item
	f, ca := p.Have.Files[it.Path], p.View.CAs[it.CA]
	if v := p.judge(it, f, cmp.Or(p.Have.Requested[it.ID], p.Have.Files[it.KeyPath])); v.Reason != "" {
		if it.KeyPath == "" {
			v.NewKey = ""
		}
		if p.issue(s, v); v.NewKey != "" {
			s.Changes = append(s.Changes, p.change(it.KeyPath, v.Reason))
		}
		return
	}
	outdated := func(c *x509.Certificate) bool {
		return (ca.Retired.Has(c) && ca.Chain.HasKey(c) && !ca.Chain.Has(c) && !ca.Others.Has(c)) || ca.spentCross(c)
	}
	if ca != nil && slices.ContainsFunc(f.Certs[1:], outdated) {
		p.write(s, change.Content, func() (string, string) { return describe(f.Certs), describe(append(f.Certs[:1:1], ca.Chain...)) })
	}
}

// SelfRotated reports whether the item is a kubeconfig whose program keeps its own certificate.
func SelfRotated(it *layout.Item, f *File) bool {
	return it.Client != nil && it.Client.SelfRotating && f != nil && f.Client != nil && f.Client.CertPath != ""
}

func (p *planner) kubeconfig(s *Step) {
	it, want := s.Item, s.Item.Client
	f := p.Have.Files[it.Path]
	s.Server = want.Server
	if f != nil && f.Client != nil && (SameServer(want, f.Client.Server) || (SelfRotated(it, f) && f.Client.Server != "" && !follows(want.Given, f.Client.Server))) {
		s.Server = f.Client.Server
	}
	if it.Cert != nil && !p.mute(it) && (!SelfRotated(it, f) || p.beyondSelfRepair(it, f.Cert())) {
		if v := p.judge(it, f, f); v.Reason != "" {
			p.issue(s, v)
			return
		}
	}
	if f != nil && f.Client != nil && f.Client.Server == s.Server && p.sameClient(it, f.Client) {
		return
	}
	p.write(s, stale(f, change.Content), func() (before, after string) {
		if after = "server: " + s.Server + "\n"; want.CAPath == "" && p.View.CAs[want.Trusts] != nil {
			after += describe(p.View.CAs[want.Trusts].Trusted())
		}
		if f != nil && f.Client != nil {
			before = "server: " + f.Client.Server + "\n" + describe(f.Client.CA)
		}
		return before, after
	})
}

// Overdue reports whether a kubelet has failed to renew its certificate, as where no controller
// manager signs. It tries from between seven and nine tenths of the lifetime.
func Overdue(cert *x509.Certificate, now time.Time) bool {
	return cert.NotAfter.Sub(now) < cert.NotAfter.Sub(cert.NotBefore)/12
}

// beyondSelfRepair reports whether a kubelet cannot get its next certificate from the API server.
func (p *planner) beyondSelfRepair(it *layout.Item, cert *x509.Certificate) bool {
	ca := p.View.CAs[it.CA]
	return cert != nil && ca != nil &&
		(Overdue(cert, p.Now) || p.dueAlone(it, cert) || (!pki.IssuedBy(cert, ca.Signer()) && slices.Concat(ca.Also, ca.Retired).Issued(cert)))
}

func (p *planner) sameClient(it *layout.Item, have *Client) bool {
	want := it.Client
	if it.Cert == nil {
		return have.CAPath == want.CAPath && have.CertPath == want.CertPath && have.KeyPath == want.KeyPath
	}
	if have.CAPath != "" {
		return slices.ContainsFunc(p.Want.Items, func(o layout.Item) bool {
			return o.Kind == layout.Trust && o.CA == want.Trusts && o.Path == have.CAPath
		})
	}
	ca := p.View.CAs[want.Trusts]
	return len(have.CA) > 0 && (ca == nil || ca.Current(have.CA))
}

// SameServer reports whether a kubeconfig may keep this server.
func SameServer(want *layout.Client, server string) bool {
	server = strings.ToLower(strings.TrimSuffix(server, "/"))
	return strings.EqualFold(server, strings.TrimSuffix(want.Server, "/")) || slices.Contains(want.OtherServers, server)
}

func (p *planner) bareKey(s *Step) {
	f := p.Have.Files[s.Item.Path]
	if f != nil && f.Damage == "" && !p.newCA[s.Item.CA] {
		return
	}
	s.NewKey = cmp.Or(p.Want.Host.KeyType, p.Want.Layout.KeyType)
	p.write(s, stale(f, change.Issuer), func() (string, string) { return "", fmt.Sprintf("a new %s key\n", s.NewKey) })
}

// plain has a sound file written again if etcd and Kubernetes cannot read its form.
func (p *planner) plain(s *Step) {
	it := s.Item
	odd := func(path string) bool { return p.Have.Files[path] != nil && p.Have.Files[path].Odd }
	s.PlainKey = odd(it.KeyPath) && s.NewKey == ""
	if !s.Write && (odd(it.Path) || s.PlainKey) {
		p.write(s, change.Content, func() (string, string) { return "", "the same, as plain PEM\n" })
		if it.Kind == layout.BareKey {
			s.NewKey = cmp.Or(p.Want.Host.KeyType, p.Want.Layout.KeyType)
		}
	}
	if s.PlainKey {
		s.Changes = append(s.Changes, p.change(it.KeyPath, change.Content))
	}
}

func (p *planner) link(s *Step) {
	f := p.Have.Files[s.Item.Path]
	if f == nil || (f.Link == "" && slices.ContainsFunc(p.Steps, func(o *Step) bool { return o.Item.ID == s.Item.With && o.Issue != nil })) {
		p.write(s, stale(f, change.Content), func() (string, string) { return "", "a link to " + s.Item.Content + "\n" })
	}
}

func (p *planner) text(s *Step) {
	if f := p.Have.Files[s.Item.Path]; f == nil || f.Sum != pki.Sum([]byte(s.Item.Content)) {
		p.write(s, stale(f, change.Content), func() (string, string) { return "", s.Item.Content })
	}
}

func (p *planner) copy(s *Step) {
	f, content := p.Have.Files[s.Item.Path], []byte(s.Item.Content)
	if f != nil && f.Sum == pki.Sum(content) {
		return
	}
	p.write(s, stale(f, change.Content), func() (before, after string) {
		if f != nil {
			before = describe(f.Certs)
		}
		certs, _ := pki.ParseCerts(content) // Nothing else is shown.
		return before, describe(certs)
	})
}

func (p *planner) crl(s *Step) {
	if f := p.Have.Files[s.Item.Path]; f == nil || f.Sum != p.View.CAs[s.Item.CA].CRLSum {
		p.write(s, stale(f, change.Revoked), func() (string, string) { return "", "the CA directory's revocation list\n" })
	}
}

// Owner says whose entries in a Kubeconfig item are the layout's.
func Owner(it *layout.Item) kubeconfig.Owner {
	if it.Client == nil {
		return kubeconfig.Owner{Program: true}
	}
	o := kubeconfig.Owner{Cluster: it.Client.Cluster, User: it.Client.User, CertPath: it.Client.CertPath, Program: len(it.Restart) > 0}
	if it.Cert != nil {
		o.CommonName = it.Cert.CommonName
	}
	return o
}
