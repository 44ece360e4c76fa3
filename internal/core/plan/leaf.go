package plan

import (
	"cmp"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/shown"
)

// A Leaf is one certificate to be judged.
type Leaf struct {
	Want      *layout.Cert
	Cert, Key *File
	// CA is nil if it has not been made yet. CAName is its name in the layout.
	CA      *Authority
	CAName  string
	Revoked Revoked
	Now     time.Time
	Force   bool
}

// A Verdict says whether and how a certificate is reissued.
type Verdict struct {
	// Reason is empty if the certificate stays.
	Reason change.Reason
	// NewKey is the type of the key to make, or empty if the old key is certified again.
	NewKey  pki.KeyType
	Profile pki.Profile
	// Warning follows the file's name in a message.
	Warning string

	leaf Leaf
}

// Check judges the certificate.
func (l Leaf) Check() Verdict {
	if g := l.Want.Grouping; g != nil {
		want := *l.Want
		want.Groups, want.OtherGroups, l.Want = g.Groups, g.Others, &want
	}
	v := Verdict{Reason: l.keyReason(), Profile: l.Want.Profile, leaf: l}
	newKey := v.Reason != ""
	if !newKey {
		v.Reason = l.identityReason()
		// A key that was certified for someone else, as on a cloned host, is theirs too.
		newKey = !l.subjectMatches(l.Cert.Cert())
	}
	if newKey {
		v.NewKey = l.Want.KeyType
		if v.NewKey == "" && l.Key != nil && l.Key.KeyType.Supported() {
			v.NewKey = l.Key.KeyType
		}
		if old := l.Cert.Cert(); v.NewKey == "" && old != nil && pki.TypeOf(old.PublicKey).Supported() {
			v.NewKey = pki.TypeOf(old.PublicKey)
		}
		v.NewKey = cmp.Or(v.NewKey, l.Want.DefaultKeyType)
	}
	v.Profile.Names = sorted(l.Want.Names, l.Want.OptionalNames)
	if old := l.Cert.Cert(); old != nil && l.otherGroups(old) {
		v.Profile.Groups = old.Subject.Organization
	}
	v.Warning = l.warning(v.Reason != "")
	return v
}

// keyReason finds what is wrong enough to call for a new key as well.
func (l Leaf) keyReason() change.Reason {
	cert := l.Cert.Cert()
	switch {
	case l.Cert == nil || l.Key == nil:
		return change.Missing
	case cert == nil || l.Cert.Damage != "" || l.Key.KeyID == "":
		return change.Unreadable
	case l.CA != nil && !pki.IssuedBy(cert, l.CA.Signer()):
		return change.Issuer
	case l.Key.KeyID != pki.KeyID(cert.PublicKey):
		return change.KeyMismatch
	case l.Revoked.Has(l.CAName, cert):
		return change.Revoked
	case l.Now.After(cert.NotAfter):
		return change.Expired
	case l.Now.Before(cert.NotBefore):
		return change.NotYetValid
	case l.Key.KeyType.Weak() || (l.Want.KeyType != "" && l.Key.KeyType != l.Want.KeyType && !l.asIs(cert)):
		return change.KeyType
	case l.due(cert) && !l.endsWithCA(cert):
		return change.Expiring
	case l.Force:
		return change.Forced
	case l.Want.ValidForStated && cert.NotAfter.Sub(l.Now)/2 > l.Want.ValidFor:
		return change.Content
	}
	return ""
}

func (l Leaf) identityReason() change.Reason {
	cert := l.Cert.Cert()
	names := pki.NamesOf(cert)
	if l.Want.Adopted == pki.Serial(cert) {
		names = slices.Concat(names, l.Want.Excused)
	}
	switch {
	case len(Without(l.Want.Demanded, names)) > 0, !l.asIs(cert) && (len(Without(l.Want.Names, names)) > 0 || len(ExtraNames(l.Want, cert)) > 0):
		return change.Names
	case !l.subjectMatches(cert):
		return change.Subject
	case l.Want.Adopted != pki.Serial(cert) && (cert.IsCA || pki.UsageOf(cert) != l.Want.Usage):
		return change.Usage
	}
	return ""
}

func (l Leaf) asIs(cert *x509.Certificate) bool {
	return l.Want.AsIs && l.Want.Adopted == pki.Serial(cert)
}

func (l Leaf) subjectMatches(cert *x509.Certificate) bool {
	name := cert.Subject.CommonName
	return (name == l.Want.CommonName || (!l.Want.ExactName && name == pki.CommonName(l.Want.CommonName))) &&
		(sameSet(cert.Subject.Organization, l.Want.Groups) || l.otherGroups(cert))
}

// otherGroups reports whether the certificate has one of the accepted sets of groups.
// Only the CA's signature makes that worth keeping: a host could claim any.
func (l Leaf) otherGroups(cert *x509.Certificate) bool {
	return slices.ContainsFunc(l.Want.OtherGroups, func(g []string) bool { return sameSet(cert.Subject.Organization, g) }) &&
		cert.Subject.CommonName == l.Want.CommonName &&
		(l.CA == nil || slices.Concat(l.CA.Chain[:1], l.CA.Also, l.CA.Retired).Issued(cert))
}

// due reports whether the certificate is in its renewal window: a third of the wanted
// lifetime. Where the default is decades, a shorter certificate from another issuer is
// judged by its own lifetime instead, or it would be due on the day that it was made.
func (l Leaf) due(cert *x509.Certificate) bool {
	window := min(l.Want.ValidFor, max(cert.NotAfter.Sub(cert.NotBefore), pki.Year)) / 3
	return cert.NotAfter.Sub(l.Now) <= cmp.Or(l.Want.RenewBefore, window)
}

// endsWithCA reports whether a new certificate could not last longer than this one.
func (l Leaf) endsWithCA(cert *x509.Certificate) bool {
	return l.CA != nil && !cert.NotAfter.Before(l.CA.CA().NotAfter())
}

func (l Leaf) warning(issuing bool) string {
	if l.Want.RenewBefore >= l.Want.ValidFor {
		return fmt.Sprintf("is renewed %s before its end but lasts only %s, so every run reissues it; lower pki_renew_before",
			pki.FormatDuration(l.Want.RenewBefore), pki.FormatDuration(l.Want.ValidFor))
	}
	if l.CA == nil {
		return ""
	}
	end := l.CA.CA().NotAfter()
	// Some layouts give CAs and leaves one lifetime, so a cut of a few days is no news.
	cutShort := issuing && end.Sub(l.Now) < l.Want.ValidFor/100*99
	if cutShort || (!issuing && l.due(l.Cert.Cert())) {
		return fmt.Sprintf("cannot outlive its CA, which expires on %s; renew the CA with pki_renew_ca, or replace it with the rotate_ca playbook",
			end.UTC().Format(time.DateOnly))
	}
	return ""
}

// ExtraNames returns the certificate's names that are not wanted.
func ExtraNames(want *layout.Cert, cert *x509.Certificate) []string {
	return Without(pki.NamesOf(cert), slices.Concat(want.Names, want.OptionalNames))
}

// DescribeProfile is pki.Describe, field for field, for a certificate that is not signed yet.
func DescribeProfile(v Verdict) string {
	l, keyType, issuer := v.leaf, v.NewKey, "a new CA"
	if keyType == "" && l.Key != nil {
		keyType = l.Key.KeyType
	}
	end := l.Now.Add(v.Profile.ValidFor)
	if l.CA != nil {
		issuer, end = l.CA.Signer().Subject.String(), slices.MinFunc([]time.Time{end, l.CA.CA().NotAfter()}, time.Time.Compare)
	}
	subject := pkix.Name{CommonName: v.Profile.CommonName, Organization: v.Profile.Groups}
	return fmt.Sprintf("subject: %s\nissuer: %s\nnames: %s\nusage: %s\nkey type: %s\nnot before: %s\nnot after: %s\n",
		shown.Line(subject.String()), shown.Line(issuer), strings.Join(v.Profile.Names, ", "), v.Profile.Usage, keyType,
		l.Now.Add(-pki.Backdate).UTC().Format(time.RFC3339), end.UTC().Format(time.RFC3339))
}

// Without returns the members of all that are not in some.
func Without(all, some []string) []string {
	drop := make(map[string]bool, len(some))
	for _, s := range some {
		drop[s] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(s string) bool { return drop[s] })
}

// Union returns the list, followed by those of more that it lacks.
func Union(list []string, more ...string) []string {
	for _, s := range more {
		if !slices.Contains(list, s) {
			list = append(list, s)
		}
	}
	return list
}

func sorted(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

func sameSet(a, b []string) bool { return slices.Equal(sorted(a), sorted(b)) }
