package audit

import (
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
)

// encryption judges whether the host's shared secrets are the ones in use, and will last.
func (a *audit) encryption(m *Member) {
	for _, problem := range m.plan.Unkept {
		fix := a.fixes.site("-e", "pki_adopt=true")
		if api := m.Host.Found.API; api != nil {
			if _, unused := api.Unused[problem.Item.Secret]; unused {
				fix = a.fixes.on(m.Host.ID, judge.Command("grep", "-e", "-file=", "-e", "-config=", m.want.Manifest(layout.ServiceAPIServer)))
			}
		}
		if a.managed() {
			a.say(m, problem.Item.Path, finding.Warning, problem.Reason, fix, "%s", problem.Message)
		}
	}
	for it := range m.want.All() {
		f := m.have.Files[it.Path]
		if it.Secret != layout.EncryptionConfig || f == nil || f.Misfit == "" {
			continue
		}
		a.say(m, it.Path, finding.Critical, change.Content, a.fixes.playbook("rotate_secrets", "-e", "pki_rotate_secrets=encryption", "-e", "pki_rotate_older_than="),
			"%s, so %s's next run would fail or leave Secrets unreadable", f.Misfit, m.want.Layout.Name)
	}
}
