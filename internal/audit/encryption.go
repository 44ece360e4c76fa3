package audit

import (
	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/report"
)

// encryption judges whether the host's encryption configuration will last.
func (a *audit) encryption(m *member) {
	for i := range m.want.Items {
		it := &m.want.Items[i]
		f := m.have.Files[it.Path]
		if it.Secret != layout.EncryptionConfig || f == nil || f.Misfit == "" {
			continue
		}
		a.say(m, it.Path, report.Critical, change.Content, a.fixes.playbook("rotate_secrets", "-e", "pki_rotate_secrets=encryption", "-e", "pki_rotate_older_than="),
			"%s, so %s's next run would fail or leave Secrets unreadable", f.Misfit, m.want.Layout.Name)
	}
}
