package plan

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/account"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// explain gives each of the step's changes its detail and, in diff mode, its outcome.
func (p *planner) explain(s *Step) {
	for i := range s.Changes {
		c, f := &s.Changes[i], p.Have.Files[s.Changes[i].Path]
		access := s.AccessOf(c.Path)
		if c.Detail = detail(s, *c, f, access); !p.Diff {
			continue
		}
		if c.Outcome = outcome(s, *c, access); s.Issue != nil && f.Cert() != nil {
			c.OldSerial = pki.Serial(f.Cert())
		}
	}
}

func rewrites(s *Step, c change.Change) bool {
	return c.Path == s.Item.Path && c.Writes()
}

func detail(s *Step, c change.Change, f *File, access Access) string {
	var parts []string
	switch {
	case c.Action == change.Chmod:
		return fmt.Sprintf("%04o to %04o", f.Mode, access.Mode)
	case c.Action == change.Chown:
		return fmt.Sprintf("%s to %s", OwnerText(f.Owner), OwnerText(access.Owner))
	case !rewrites(s, c) || f == nil:
		return ""
	case f.Client != nil && s.Server != "" && f.Client.Server != s.Server:
		parts = append(parts, "new server "+s.Server)
	}
	old := f.Cert()
	if s.Issue == nil || old == nil {
		return strings.Join(parts, ", ")
	}
	switch c.Reason {
	case change.Expiring, change.Expired:
		parts = append(parts, "end date "+old.NotAfter.UTC().Format(time.DateOnly))
	case change.KeyType:
		parts = append(parts, fmt.Sprintf("%s to %s", pki.TypeOf(old.PublicKey), s.NewKey))
	case change.Subject:
		parts = append(parts, fmt.Sprintf("%s to %s", old.Subject, subjectText(s.Issue.Profile)))
	}
	for _, name := range Without(s.Issue.Profile.Names, pki.NamesOf(old)) {
		parts = append(parts, "+"+name)
	}
	for _, name := range Without(pki.NamesOf(old), s.Issue.Profile.Names) {
		parts = append(parts, "-"+name)
	}
	return strings.Join(parts, ", ")
}

func subjectText(p pki.Profile) string {
	return strings.Join(append([]string{"CN=" + p.CommonName}, p.Groups...), ",O=")
}

// OwnerText is "uid:gid", or the uid alone if any group will do.
func OwnerText(o account.Owner) string {
	return strings.TrimSuffix(fmt.Sprintf("%d:%d", o.UID, o.GID), ":-1")
}

func outcome(s *Step, c change.Change, access Access) (o change.Outcome) {
	if s.Item.Kind != layout.Link {
		o.Mode, o.Owner = fmt.Sprintf("%04o", access.Mode), OwnerText(access.Owner)
	}
	if !rewrites(s, c) {
		return o
	}
	o.CA, o.Server, o.Key = s.Item.CA, s.Server, string(s.NewKey)
	// A copy may be of a key, and a change is logged.
	if s.Item.Kind != layout.Copy {
		o.Content = s.Item.Content
	}
	if s.Issue != nil {
		profile := s.Issue.Profile
		o.Subject, o.Names, o.Usage = subjectText(profile), strings.Join(profile.Names, ", "), profile.Usage.String()
		o.Key, o.ValidFor = cmp.Or(o.Key, "unchanged"), pki.FormatDuration(profile.ValidFor)
	}
	return o
}

// Made reports whether a change that was planned in diff mode has been made, as far as the file shows.
func (h *Have) Made(c change.Change) bool {
	f, o := h.Files[c.Path], c.Outcome
	switch {
	case f == nil || c.Action == change.Remove:
		return f == nil && c.Action == change.Remove
	case o.Mode == "":
		return f.Link != ""
	case o.Mode != fmt.Sprintf("%04o", f.Mode), !strings.HasPrefix(OwnerText(f.Owner)+":", o.Owner+":"):
		return false
	case o.Server != "" && (f.Client == nil || f.Client.Server != o.Server), o.Content != "" && f.Sum != pki.Sum([]byte(o.Content)):
		return false
	case o.Subject == "":
		return true
	}
	cert := f.Cert()
	return cert != nil && pki.Serial(cert) != c.OldSerial && strings.Join(sorted(pki.NamesOf(cert)), ", ") == o.Names
}
