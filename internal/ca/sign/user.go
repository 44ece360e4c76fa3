package sign

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// User judges a Kubernetes user's certificate and, given a request, signs a new one.
// That is in the ledger before it returns.
func (is *Issuer) User(m *wire.UserCert) (*wire.UserAnswer, error) {
	want, err := is.userCert(m)
	if err != nil {
		return nil, err
	}
	capped, err := is.CapUser(want, m.CA.UserMaxValidFor)
	if err != nil {
		return nil, err
	}
	signs := is.Layout.Signs
	ca, err := is.Authority(signs.APIClient)
	if err != nil {
		return nil, err
	}
	servers, err := is.Authority(signs.APIServer)
	if err = cmp.Or(err, is.ForKubernetes(signs.APIClient)); err != nil {
		return nil, err
	}
	leaf, old := plan.Leaf{Want: want, Cert: m.Cert, Key: m.Key, CAName: signs.APIClient, Revoked: plan.Revoked{}, Now: is.Now, Force: m.Forced()}, m.Cert.Cert()
	if ca != nil {
		leaf.CA = ca.Public
	}
	if old != nil && is.isRevoked(signs.APIClient, old) {
		leaf.Revoked.Add(signs.APIClient, pki.Serial(old), "")
	}
	v := leaf.Check()
	a := &wire.UserAnswer{Reason: v.Reason, NewKey: v.NewKey, Profile: plan.DescribeProfile(v), Cluster: is.State.Cluster, Warnings: slices.Concat(is.Warnings, capped)}
	if v.Warning != "" {
		a.Warnings = append(a.Warnings, fmt.Sprintf("the certificate of %q %s", m.User, v.Warning))
	}
	if slices.Contains(want.Groups, layout.Masters) {
		a.Warnings = append(a.Warnings, fmt.Sprintf("%q is in system:masters, which passes every authorization check and cannot be revoked except by "+
			"replacing the CA; bind a group of your own to the role cluster-admin instead", m.User))
	}
	if ca == nil || servers == nil {
		a.Reason = cmp.Or(a.Reason, change.Issuer)
		return a, nil
	}
	a.Trust = string(servers.Public.TrustFile())
	if a.Known = old != nil && old.Subject.CommonName == m.User; a.Known && !is.Issued(old) {
		holder, err := is.Holder(old)
		if a.Known = holder != ""; err != nil {
			return nil, err
		}
	}
	cert := old
	if v.Reason != "" {
		if cert, err = is.signUser(ca, v.Profile, m); cert == nil || err != nil {
			return a, err
		}
	}
	a.Cert = string(ca.Public.LeafFile(cert))
	return a, nil
}

func (is *Issuer) userCert(m *wire.UserCert) (*layout.Cert, error) {
	want, err := m.Terms.Cert(is.Layout)
	if m.Usual != 0 && !want.ValidForStated {
		want.ValidFor = m.Usual
	}
	want.Usage = pki.ClientAuth
	return &want, cmp.Or(err, want.SetSubject(m.User, m.Groups))
}

// signUser returns nil without a request, and in check mode.
func (is *Issuer) signUser(ca *store.CA, p pki.Profile, m *wire.UserCert) (*x509.Certificate, error) {
	if err := ca.Allows(p); err != nil || m.CSR == "" {
		return nil, err
	}
	csr, err := pki.ParseCSR([]byte(m.CSR))
	if err != nil {
		return nil, fmt.Errorf("cannot use csr: %w", err)
	}
	if err := is.AdmitsRequest(csr.PublicKey); err != nil || is.Check {
		return nil, err
	}
	cert, err := is.sign(ca, p, csr.PublicKey, cadir.Entry{Host: m.User, File: m.Dest, User: true})
	if err != nil {
		return nil, err
	}
	return cert, is.Commit()
}

// ForKubernetes refuses a CA that is for something else, such as etcd, all of which its every client can read and write.
// Of a folder that another tool made, only the CA's name tells what it is for.
func (is *Issuer) ForKubernetes(signer string) error {
	ca, err := is.Authority(signer)
	if ca == nil || err != nil || is.Layout.Kubernetes {
		return err
	}
	name := strings.ToLower(ca.Cert.Subject.CommonName)
	if name == "kubernetes" || !strings.Contains(name, "etcd") && is.State.Layout == "" {
		return nil
	}
	var layouts []string
	for _, l := range layout.All() {
		if l.Kubernetes {
			layouts = append(layouts, l.Name)
		}
	}
	holds := fmt.Sprintf("the CA %q, which is not for Kubernetes", ca.Cert.Subject.CommonName)
	if is.Layout.Signs.EtcdServer != "" || strings.Contains(name, "etcd") {
		holds = fmt.Sprintf("etcd's CA, %q, whose certificates can read and write all of etcd", ca.Cert.Subject.CommonName)
	}
	return fmt.Errorf("%s holds %s; give a CA directory that has a CA for Kubernetes, "+
		"as cluster_ca makes or imports one with any of the layouts %s", is.Path, holds, strings.Join(layouts, ", "))
}
