package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/certwright/certwright/internal/core/pki"
)

// Terms are the options that every issuing module has.
type Terms struct {
	KeyType     string `json:"key_type" choices:"ecdsa-p256,ecdsa-p384,rsa-2048,rsa-3072,rsa-4096,ed25519" doc:"The type of the keys. Unset, a new key follows the CA directory's layout and an existing one is kept."`
	ValidFor    string `json:"valid_for" doc:"How long a new certificate lasts, such as C(1y), C(90d) or C(12h). A bare number is days. Unset, the layout's, which is mostly a year. It never outlasts its CA. When this is set, a certificate with more than twice as long left is reissued."`
	RenewBefore string `json:"renew_before" doc:"Reissue a certificate that has this long left. Unset, a third of the lifetime."`
	Force       *bool  `json:"force" doc:"Reissue with a new key even if nothing is wrong."`
}

// Or fills in what t leaves unset.
func (t Terms) Or(d Terms) Terms {
	return Terms{cmp.Or(t.KeyType, d.KeyType), cmp.Or(t.ValidFor, d.ValidFor), cmp.Or(t.RenewBefore, d.RenewBefore), cmp.Or(t.Force, d.Force)}
}

// Forced reports whether the option force is set.
func (t Terms) Forced() bool { return t.Force != nil && *t.Force }

// Cert returns a certificate on these terms, for the caller to add a subject and names.
func (t Terms) Cert(l *Layout) (Cert, error) {
	c := Cert{DefaultKeyType: l.KeyType}
	var err error
	if c.KeyType, err = pki.ParseKeyType(t.KeyType); err == nil {
		err = l.CheckKeyType(c.KeyType)
	}
	if err != nil {
		return c, fmt.Errorf("key_type: %w", err)
	}
	if c.ValidFor, err = pki.ParseDuration(t.ValidFor); err != nil {
		return c, fmt.Errorf("valid_for: %w", err)
	}
	if c.RenewBefore, err = pki.ParseDuration(t.RenewBefore); err != nil {
		return c, fmt.Errorf("renew_before: %w", err)
	}
	c.ValidFor, c.ValidForStated = cmp.Or(c.ValidFor, l.ValidFor), c.ValidFor != 0
	return c, nil
}

// SetSubject gives the certificate a name that others rely on, and groups. Empty groups are left out.
func (c *Cert) SetSubject(name string, groups []string) error {
	groups = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(groups))), func(group string) bool { return group == "" })
	for _, name := range append([]string{name}, groups...) {
		if strings.TrimSpace(name) == "" || len(name) > 1024 || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, "{{") {
			return fmt.Errorf("%.100q cannot name a user or a group; give one line of text, with templates filled in", name)
		}
	}
	if len(groups) > pki.MaxNames {
		return fmt.Errorf("%d groups are more than the limit of %d", len(groups), pki.MaxNames)
	}
	c.CommonName, c.ExactName, c.Groups = name, true, groups
	return nil
}
