package audit

import (
	"path"

	"github.com/certwright/certwright/internal/change"
	"github.com/certwright/certwright/internal/report"
	"github.com/certwright/certwright/internal/store"
)

// concerns reports what the CA host says is wrong with its directory.
func (a *audit) concerns() {
	dir := a.c.Directory
	at := func(rel string) place { return place{a.c.CAHost, path.Join(dir.Path, rel)} }
	for _, e := range dir.Exposed {
		a.find(at(""), report.Warning, change.Revoked, a.fixes.exposed(e, a.c.Layout, a.members), "%s", e.Problem())
	}
	if dir.Loss != "" {
		a.find(at(store.LedgerFile), report.Critical, change.Content, a.fixes.site("-e", "pki_adopt=true"), "%s; the command does the second", dir.Loss)
	}
	if dir.Abandoned != "" {
		a.find(at(""), report.Warning, change.Content, a.fixes.on(a.c.CAHost, list(dir.Path)), "%s", dir.Abandoned)
	}
	for _, row := range a.c.Layout.CAs {
		if former := dir.Lingering[row.Name]; len(former) > 0 {
			a.find(at(row.Cert), report.Warning, report.Rotation, a.fixes.rotateCA(row.Name),
				"hosts still trust %s, which it has replaced, and so accept all that the old key signs; the next rotation drops that too", former)
		}
	}
}
