package files

import (
	"crypto/x509"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

// barred says what an item's old file would bring back that was revoked or dropped, or is "".
// It also keeps a host from going back to before a CA that is in use.
func barred(view *plan.View, it *layout.Item, was *plan.File, revoked bool, f *found) string {
	now := f.Files[it.Path]
	if now == nil {
		now = &plan.File{}
	}
	const droppedCA = "trusts a CA that has been dropped"
	switch cert, ca := was.Cert(), view.CAs[it.CA]; {
	case it.Kind == layout.Shared && dropsKey(it, view, was.Parts, now.Parts, f), it.Kind == layout.CAKey && ca != nil && ca.DroppedKeys(was.Parts):
		return "holds a key that has been dropped"
	case it.Kind == layout.Trust && dropsCA(ca, was.Certs, now.Certs):
		return droppedCA
	case it.Kind == layout.Trust && !it.SignerOnly && !it.Bootstrap && ca != nil && slices.ContainsFunc(ca.Also, was.Certs.HasKey) && !was.Certs.HasKey(ca.Signer()):
		return "lacks the CA that other hosts' certificates are from by now"
	case was.Client != nil && now.Client != nil && dropsCA(view.CAs[it.Client.Trusts], was.Client.CA, now.Client.CA):
		return droppedCA
	case it.Kind == layout.Trust || cert == nil:
	case revoked || view.Revoked.Has(it.CA, cert) || f.listed(it.CA, cert):
		return "is revoked"
	case ca != nil && slices.ContainsFunc(ca.Retired, func(old *x509.Certificate) bool { return ca.Dropped(old) && plan.Certs{old}.Issued(cert) }):
		return "is from a CA that has been dropped"
	}
	return ""
}

func dropsCA(ca *plan.Authority, was, now plan.Certs) bool {
	if ca != nil {
		return slices.ContainsFunc(was, ca.Dropped)
	}
	return shrank(was.KeyIDs(), now.KeyIDs())
}

func dropsKey(it *layout.Item, view *plan.View, was, now []string, f *found) bool {
	if !plan.Format(f.Want.Layout, it).Guarded() {
		return false
	}
	if s, ok := view.Secrets[it.Secret]; ok {
		extra := plan.Without(was, s.Parts)
		return len(plan.Without(extra, s.Retired)) < len(extra)
	}
	return shrank(was, now)
}

// shrank reports whether a list has lost some keys and kept others, as in the last phase of a rotation.
func shrank(was, now []string) bool {
	lost := len(plan.Without(was, now))
	return lost > 0 && lost < len(was)
}

// listed reports whether the host's own revocation list has the certificate.
func (f *found) listed(ca string, cert *x509.Certificate) bool {
	return slices.ContainsFunc(f.Want.Items, func(it layout.Item) bool {
		if it.Kind != layout.CRL || it.CA != ca {
			return false
		}
		list, err := pki.ParseCRL(f.Data[it.Path])
		return err == nil && pki.Listed(list)[pki.Serial(cert)]
	})
}
