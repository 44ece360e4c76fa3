package plan

import (
	"crypto/x509"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// A View is the public side of a CA directory. The zero View is an empty directory.
type View struct {
	ID         string `json:"id,omitempty"`
	Generation int    `json:"generation,omitempty"`
	// Marks has a random word for each generation, the newest last. A copy of the directory that goes its own way gets others.
	Marks []string `json:"marks,omitempty"`
	// Newest is the last of Marks, in a Brief view, which lacks the rest.
	Newest string `json:"newest,omitempty"`
	// CAs and Secrets lack whatever has not been made yet.
	CAs     map[string]*Authority `json:"cas,omitempty"`
	Secrets map[string]Secret     `json:"secrets,omitempty"`
	Revoked Revoked               `json:"revoked,omitempty"`
	// Encrypt is set when the secrets that are made on request are wanted.
	Encrypt bool `json:"encrypt,omitempty"`
	// AgentToken is set when agents have a password of their own.
	AgentToken bool `json:"agent_token,omitempty"`
	// LeftOut names the CAs and secrets that an adopted cluster does without. Their files are only observed.
	LeftOut []string `json:"left_out,omitempty"`
	// OffNodes names the CAs whose key goes to no host that lacks it.
	OffNodes []string `json:"off_nodes,omitempty"`
}

// An Authority is one CA.
type Authority struct {
	// Chain is the signer and then its issuers. Others are the rest of its file.
	Chain  Certs `json:"chain"`
	Others Certs `json:"others,omitempty"`
	// Also is trusted beside the signer during a rotation: first the next CA, then the previous.
	Also Certs `json:"also,omitempty"`
	// Cross is the signer as the previous CA signed it. Leaves carry it until that CA is dropped.
	Cross Certs `json:"cross,omitempty"`
	// Retired certificates were this CA's once, and may be taken off hosts.
	Retired Certs `json:"retired,omitempty"`
	// File is the exact content of a trust file, for layouts that hash or compare it.
	File []byte `json:"file,omitempty"`
	// Outgoing is the ID of the key that a rotation is replacing.
	Outgoing string `json:"outgoing,omitempty"`
	// CRLSum is the pki.Sum of the revocation list, if there is one.
	CRLSum string `json:"crl_sum,omitempty"`
	// Keyless is set if the signer's key was declared lost.
	Keyless bool `json:"keyless,omitempty"`
	// KeyAt is the address of the signer's key, if that is in no file.
	KeyAt string `json:"key_at,omitempty"`
}

// A Secret is a shared file, as secret.Parts names it.
type Secret struct {
	Parts []string `json:"parts"`
	// Retired parts were in it once, and may be taken off hosts.
	Retired []string `json:"retired,omitempty"`
}

// Revoked is the set of revoked serials and of their keys' IDs.
type Revoked map[string]bool

// Has reports whether cert, or another certificate for its key, was revoked.
func (r Revoked) Has(ca string, cert *x509.Certificate) bool {
	return len(r) > 0 && (r[ca+"/"+pki.Serial(cert)] || r[pki.KeyID(cert.PublicKey)])
}

// On returns the part of the set that concerns a host's certificates.
func (r Revoked) On(w *layout.Want, have *Have) Revoked {
	part := Revoked{}
	for it := range w.All() {
		if cert := have.Files[it.Path].Cert(); cert != nil && r.Has(it.CA, cert) {
			part.Add(it.CA, pki.Serial(cert), "")
		}
	}
	return part
}

// Add revokes a serial of the named CA, and the key that it certified.
func (r Revoked) Add(ca, serial, keyID string) {
	if r[ca+"/"+serial] = true; keyID != "" {
		r[keyID] = true
	}
}

// Signer returns the certificate that signs new leaves.
func (a *Authority) Signer() *x509.Certificate { return a.Chain[0] }

// CA returns the signer with its chain, and no key.
func (a *Authority) CA() *pki.CA {
	return &pki.CA{Cert: a.Chain[0], Chain: a.Chain[1:], Others: a.Others}
}

// Trusted is what a new trust file lists. It leaves out the signer's issuers, since
// trusting a company's root would let all of that root's clients in.
func (a *Authority) Trusted() Certs { return slices.Concat(a.Chain[:1], a.Also, a.Others) }

// TrustFile returns the content of a new trust file.
func (a *Authority) TrustFile() []byte {
	if a.File != nil {
		return a.File
	}
	return pki.EncodeCerts(a.Trusted()...)
}

// LeafFile returns the content of a certificate's file.
func (a *Authority) LeafFile(leaf *x509.Certificate) []byte {
	if a.File != nil {
		return append(pki.EncodeCerts(leaf), a.File...)
	}
	return pki.EncodeCerts(append(Certs{leaf}, a.CA().Intermediates()...)...)
}

// ServedFile is LeafFile with a rotation's cross-certificate, by which peers that trust
// only the previous CA accept the leaf.
func (a *Authority) ServedFile(leaf *x509.Certificate) []byte {
	return append(a.LeafFile(leaf), pki.EncodeCerts(a.Cross...)...)
}

// spentCross reports whether cert vouches for the signer on behalf of a CA that has been dropped.
func (a *Authority) spentCross(cert *x509.Certificate) bool {
	return len(a.Also) == 0 && a.Chain[:1].HasKey(cert) && !a.Chain.Has(cert) && !pki.SelfSigned(cert) && !a.Chain.Issued(cert) && a.Retired.Issued(cert)
}

// keepsKey reports whether the CA exists, and has no key to give to a host.
func (a *Authority) keepsKey() bool { return a != nil && (a.Keyless || a.KeyAt != "") }

// Keys returns the signer's key as a shared secret.
func (a *Authority) Keys() Secret {
	return Secret{Parts: a.Chain[:1].KeyIDs(), Retired: slices.Concat(a.Also, a.Retired).KeyIDs()}
}

// Unknown returns those of a host's trusted certificates that the CA directory has never had.
func (a *Authority) Unknown(have Certs) (unknown Certs) {
	known := slices.Concat(a.Chain, a.Others, a.Also, a.Retired)
	for _, c := range have {
		renewedElsewhere := a.Chain[:1].HasKey(c) && c.NotAfter.After(a.Signer().NotAfter)
		if !known.Has(c) && (renewedElsewhere || !known.HasKey(c) && !pki.IssuedBy(a.Chain[len(a.Chain)-1], c)) {
			unknown = append(unknown, c)
		}
	}
	return unknown
}

// Current reports whether a trust file's certificates need no change.
func (a *Authority) Current(have Certs) bool {
	if !have.Has(a.Signer()) || (len(a.Also) > 0 && (!have[0].Equal(a.Signer()) || !have.Has(a.Also[0]))) {
		return false
	}
	return !slices.ContainsFunc(have, a.Dropped)
}

// Dropped reports whether cert is of a CA that was trusted once, and is not today.
func (a *Authority) Dropped(cert *x509.Certificate) bool {
	return a.Retired.HasKey(cert) && !slices.Concat(a.Chain, a.Others, a.Also).HasKey(cert)
}

// Outrun reports whether a trust file has done with the outgoing CA of a rotation that the directory has under way.
func (a *Authority) Outrun(have Certs) bool {
	return a.Outgoing != "" && !slices.Contains(have.KeyIDs(), a.Outgoing) && (have.HasKey(a.Signer()) || slices.ContainsFunc(a.Also, have.HasKey))
}

// Behind reports whether the host got files from a state of the directory that this copy has never had.
func (v *View) Behind(have *Have) bool {
	return have.StoreID == v.ID && (have.Generation > v.Generation || (have.Mark != "" && len(v.Marks) > 0 && !slices.Contains(v.Marks, have.Mark)))
}

// Mark returns the newest of Marks, or "".
func (v *View) Mark() string {
	if len(v.Marks) == 0 {
		return v.Newest
	}
	return v.Marks[len(v.Marks)-1]
}

// Knows reports whether every part is, or once was, in the secret.
func (s Secret) Knows(parts []string) bool {
	return !slices.ContainsFunc(parts, func(p string) bool { return !slices.Contains(s.Parts, p) && !slices.Contains(s.Retired, p) })
}

// Want returns what the host should have, given this directory and what was kept at its adoption.
func (v *View) Want(h layout.Host, kept Kept) *layout.Want {
	h.Cluster.AgentToken, h.Cluster.Encrypt = v.AgentToken, v.Encrypt
	w := layout.For(h)
	kept.apply(w)
	for it := range w.All() {
		if ca := v.CAs[it.CA]; v.leavesOut(it) || (it.Kind == layout.CAKey && ca.keepsKey()) {
			it.Presence = layout.Observed
		}
		if it.Kind == layout.CAKey && (it.Presence == layout.Required || it.Presence == layout.Optional) && slices.Contains(v.OffNodes, it.CA) {
			it.Presence = layout.IfPresent
		}
	}
	return w
}

func (v *View) leavesOut(it *layout.Item) bool {
	return slices.ContainsFunc(v.LeftOut, func(name string) bool { return name == it.Secret || slices.Contains(it.CAs(), name) })
}

// SameWants reports whether Want gives the same under both views.
func (v *View) SameWants(other *View) bool {
	for name, a := range v.CAs {
		if b := other.CAs[name]; a.keepsKey() != b.keepsKey() {
			return false
		}
	}
	return v.AgentToken == other.AgentToken && v.Encrypt == other.Encrypt && slices.Equal(v.LeftOut, other.LeftOut) && slices.Equal(v.OffNodes, other.OffNodes)
}

// Brief returns the view without the revocations and the marks, of which there may be thousands.
func (v *View) Brief() *View {
	part := *v
	part.Revoked, part.Marks, part.Newest = nil, nil, v.Mark()
	return &part
}

// For returns the part of the Brief view that a host needs.
func (v *View) For(w *layout.Want) *View {
	part := *v.Brief()
	part.CAs, part.Secrets = map[string]*Authority{}, map[string]Secret{}
	for it := range w.All() {
		for _, name := range it.CAs() {
			if a := v.CAs[name]; a != nil {
				part.CAs[name] = a
			}
		}
		if s, ok := v.Secrets[it.Secret]; ok {
			part.Secrets[it.Secret] = s
		}
	}
	return &part
}

// Secret returns what a Shared or CAKey item should hold, if that has been made.
func (v *View) Secret(it *layout.Item) (Secret, bool) {
	if a := v.CAs[it.CA]; a != nil && it.Kind == layout.CAKey {
		return a.Keys(), true
	}
	s, ok := v.Secrets[it.Secret]
	return s, ok
}

// TokenKeys returns the keys that verify service-account tokens.
func (v *View) TokenKeys() Secret {
	if public, ok := v.Secrets[layout.ServiceAccountPub]; ok {
		return public
	}
	return v.Secrets[layout.ServiceAccountKey]
}

// Lacks names the CAs and secrets that the host needs and the directory does not have.
func (v *View) Lacks(w *layout.Want) (cas, secrets []string) {
	for it := range w.All() {
		if it.Presence == layout.Observed || it.Presence == layout.IfPresent {
			continue
		}
		for _, name := range it.CAs() {
			if v.CAs[name] == nil {
				cas = Union(cas, name)
			}
		}
		if _, ok := v.Secrets[it.Secret]; it.Kind == layout.Shared && !ok && (v.Encrypt || !w.Layout.Secret(it.Secret).OnRequest) {
			secrets = append(secrets, it.Secret)
		}
	}
	return cas, secrets
}

// Valid reports whether a view that came from elsewhere can be planned against.
func (v *View) Valid() bool {
	if v == nil {
		return false
	}
	for _, a := range v.CAs {
		if a == nil || len(a.Chain) == 0 {
			return false
		}
	}
	return true
}
