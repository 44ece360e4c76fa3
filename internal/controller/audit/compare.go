package audit

import (
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/words"
)

// A holding is one host's copy of something that all should share.
type holding struct {
	*Member
	item *layout.Item
	path string
	file *plan.File
	// parts names the CAs' keys, or a secret's keys and passwords.
	parts []string
}

func (h holding) version() string { return strings.Join(h.parts, " ") }

func (h holding) overlaps(other holding) bool {
	return len(plan.Without(h.parts, other.parts)) < len(h.parts)
}

// shared returns the copies of each CA and secret. What the CA directory has, the plan has compared with that.
func (a *audit) shared() (all [][]holding) {
	for _, ca := range a.c.Layout.CAs {
		if a.view.CAs[ca.Name] == nil {
			all = append(all, a.holdings(func(it *layout.Item) bool { return it.Kind == layout.Trust && it.CA == ca.Name }))
		}
	}
	for _, s := range a.c.Layout.Secrets {
		if _, made := a.view.Secrets[s.Name]; !made && s.Path != "" {
			all = append(all, a.holdings(func(it *layout.Item) bool { return it.Secret == s.Name }))
		}
	}
	return all
}

// outvoted returns the hosts whose CAs or secrets differ from those of most hosts. If any
// dispute has no clear winner it returns none, since pki_overwrite would settle that one too.
func (a *audit) outvoted() (hosts []string) {
	for _, copies := range a.shared() {
		holders, usual := tally(copies)
		voters := 0
		for _, names := range holders {
			voters += len(names)
		}
		for _, h := range copies {
			if len(h.parts) == 0 || h.version() == usual.version() || othersKeep(h.item) {
				continue
			}
			// Copies that overlap are from a rotation, in which the few may be the ones ahead.
			if 2*len(holders[usual.version()]) <= voters || h.overlaps(usual) || h.loneKey && h.item.Secret == layout.EncryptionConfig {
				return nil
			}
			hosts = append(hosts, h.Host.ID)
		}
	}
	for _, ca := range a.c.Layout.CAs {
		right, wrong := false, []string(nil)
		for _, h := range a.holdings(func(it *layout.Item) bool { return it.Kind == layout.CAKey && it.CA == ca.Name }) {
			if _, trusted := h.trusted(ca.Name); trusted == nil || len(h.parts) == 0 {
				continue
			} else if !slices.Contains(trusted.KeyIDs(), h.parts[0]) {
				wrong = append(wrong, h.Host.ID)
			} else if !slices.Contains(hosts, h.Host.ID) {
				right = true
			}
		}
		if len(wrong) > 0 && !right {
			return nil
		}
		hosts = append(hosts, wrong...)
	}
	return slices.Compact(slices.Sorted(slices.Values(hosts)))
}

// agreement finds hosts that disagree.
func (a *audit) agreement() {
	for _, copies := range a.shared() {
		a.agree(copies)
	}
}

// tokenKeys finds a host that cannot verify the tokens that it signs.
func (a *audit) tokenKeys() {
	for _, public := range a.holdings(func(it *layout.Item) bool { return it.Secret == layout.ServiceAccountPub }) {
		if key := public.unverified(); key != "" {
			a.sayForSite(public.Member, public.path, finding.Critical, change.KeyMismatch, "it cannot verify the tokens that %s signs", key)
		}
	}
}

// unverified returns the path of the host's service-account key, if these public keys lack it.
func (h holding) unverified() string {
	i := slices.IndexFunc(h.items, func(it layout.Item) bool { return it.Secret == layout.ServiceAccountKey })
	key := h.have.Files[h.items[i].Path]
	if key != nil && secret.LacksSigner(h.parts, key.Parts) {
		return h.items[i].Path
	}
	return ""
}

func (a *audit) holdings(match func(*layout.Item) bool) (all []holding) {
	for _, m := range a.members {
		for i := range m.items {
			if it := &m.items[i]; match(it) {
				h := holding{Member: m, item: it}
				if h.path, h.file = m.have.Found(it); h.file != nil {
					h.parts = slices.Concat(h.file.Parts, slices.Compact(slices.Sorted(slices.Values(h.file.Certs.KeyIDs()))))
				}
				all = append(all, h)
			}
		}
	}
	return all
}

// tally returns the hosts that have each version, and the commonest. In a tie, the host that comes first wins.
func tally(copies []holding) (holders map[string][]string, usual holding) {
	holders = map[string][]string{}
	for _, h := range copies {
		if len(h.parts) > 0 && !slices.Contains(holders[h.version()], h.Host.ID) {
			holders[h.version()] = append(holders[h.version()], h.Host.ID)
		}
	}
	if len(holders) > 0 {
		usual = slices.MaxFunc(copies, func(x, y holding) int { return len(holders[x.version()]) - len(holders[y.version()]) })
	}
	return holders, usual
}

// agree reports the copies that differ from the commonest.
func (a *audit) agree(copies []holding) {
	holders, usual := tally(copies)
	if len(holders) == 0 {
		return
	}
	others := words.List(holders[usual.version()])
	for _, h := range copies {
		fix := a.fixes.overwrite(h.Member)
		if othersKeep(h.item) {
			fix = a.fixes.replace(h.Member, h.item)
		}
		switch {
		case h.file == nil && h.item.Kind == layout.Shared:
			a.sayForSite(h.Member, h.path, finding.Critical, change.Missing, "it does not exist here, but does on %s", others)
		case len(h.parts) == 0 || h.version() == usual.version():
		case h.item.Kind == layout.Shared:
			a.say(h.Member, h.path, finding.Critical, change.Content, fix, "the hosts disagree: it differs from the copy on %s", others)
		case h.overlaps(usual):
			a.say(h.Member, h.path, finding.Warning, finding.Rotation, fix, "the hosts disagree, as in a rotation that was not finished: it holds %s, but on %s it holds %s",
				h.file.Certs, others, usual.file.Certs)
		default:
			a.say(h.Member, h.path, finding.Critical, change.Issuer, fix, "the hosts disagree: it holds %s, but on %s it holds %s", h.file.Certs, others, usual.file.Certs)
		}
	}
}
