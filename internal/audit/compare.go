package audit

import (
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/authority"
	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/report"
)

// A holding is one host's copy of something that all should share.
type holding struct {
	*member
	item *layout.Item
	path string
	file *plan.File
	// parts names the CAs' keys, or a secret's keys and passwords.
	parts []string
}

func (h holding) version() string { return strings.Join(h.parts, " ") }

// compare finds hosts that disagree. What the CA directory has, the plan has compared with that.
func (a *audit) compare() {
	for _, ca := range a.c.Layout.CAs {
		if a.view.CAs[ca.Name] == nil {
			a.agree(a.holdings(func(it *layout.Item) bool { return it.Kind == layout.Trust && it.CA == ca.Name }))
		}
	}
	for _, s := range a.c.Layout.Secrets {
		if _, made := a.view.Secrets[s.Name]; !made && s.Path != "" {
			a.agree(a.holdings(func(it *layout.Item) bool { return it.Secret == s.Name }))
		}
	}
	for _, public := range a.holdings(func(it *layout.Item) bool { return it.Secret == layout.ServiceAccountPub }) {
		i := slices.IndexFunc(public.items, func(it layout.Item) bool { return it.Secret == layout.ServiceAccountKey })
		key := public.have.Files[public.items[i].Path]
		if key != nil && len(key.Parts) > 0 && len(public.parts) > 0 && !slices.Contains(public.parts, key.Parts[0]) {
			a.say(public.member, public.path, report.Critical, change.KeyMismatch, a.fixes.site(),
				"it cannot verify the tokens that %s signs", public.items[i].Path)
		}
	}
}

func (a *audit) holdings(match func(*layout.Item) bool) (all []holding) {
	for _, m := range a.members {
		for i := range m.items {
			if it := &m.items[i]; match(it) {
				h := holding{member: m, item: it}
				if h.path, h.file = m.have.Found(it); h.file != nil {
					h.parts = slices.Concat(h.file.Parts, slices.Compact(slices.Sorted(slices.Values(h.file.Certs.KeyIDs()))))
				}
				all = append(all, h)
			}
		}
	}
	return all
}

// agree reports the copies that differ from the commonest. In a tie, the host that comes first wins.
func (a *audit) agree(copies []holding) {
	holders := map[string][]string{}
	for _, h := range copies {
		if len(h.parts) > 0 && !slices.Contains(holders[h.version()], h.Host.ID) {
			holders[h.version()] = append(holders[h.version()], h.Host.ID)
		}
	}
	if len(holders) == 0 {
		return
	}
	usual := slices.MaxFunc(copies, func(x, y holding) int { return len(holders[x.version()]) - len(holders[y.version()]) })
	others := authority.List(holders[usual.version()])
	for _, h := range copies {
		fix := a.fixes.overwrite(h.member)
		switch overlap := len(plan.Without(h.parts, usual.parts)) < len(h.parts); {
		case h.file == nil && h.item.Kind == layout.Shared:
			a.say(h.member, h.path, report.Critical, change.Missing, a.fixes.site(), "it does not exist here, but does on %s", others)
		case len(h.parts) == 0 || h.version() == usual.version():
		case h.item.Kind == layout.Shared:
			a.say(h.member, h.path, report.Critical, change.Content, fix, "the hosts disagree: it differs from the copy on %s", others)
		case overlap:
			a.say(h.member, h.path, report.Warning, report.Rotation, fix, "the hosts disagree, as in a rotation that was not finished: it holds %s, but on %s it holds %s",
				h.file.Certs, others, usual.file.Certs)
		default:
			a.say(h.member, h.path, report.Critical, change.Issuer, fix, "the hosts disagree: it holds %s, but on %s it holds %s", h.file.Certs, others, usual.file.Certs)
		}
	}
}
