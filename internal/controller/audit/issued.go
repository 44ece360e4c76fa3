package audit

import (
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/pki"
)

// unmissed is how long after its end a certificate that nobody has renewed is taken to be out of use.
const unmissed = 30 * pki.Day

// issued judges what the modules signed. The ledger has its dates, and nothing says where it has gone.
func (a *audit) issued() {
	if a.c.Directory == nil {
		return
	}
	for _, e := range a.c.Directory.Issued {
		life := e.NotAfter.Sub(e.Time)
		severity, reason := a.Urgency(e.NotAfter, a.Limits.Fit(a.c.Stated, judge.Lifetime{ValidFor: life}))
		// A person's short certificate is meant to end.
		if a.Time.Sub(e.NotAfter) > unmissed || (e.OfUser() && (life < unmissed || reason == change.Expired)) {
			if severity = finding.OK; reason == change.Expired {
				continue
			}
		}
		at := judge.Place{Host: a.c.CAHost, Path: e.File}
		a.Certificates = append(a.Certificates, finding.Certificate{
			Host: at.Host, Path: at.Path, Part: e.Host, Kind: finding.Issued, Status: severity, Subject: e.Subject, Issuer: e.CA, Names: e.Names, Serial: e.Serial,
			NotBefore: e.Time.UTC(), NotAfter: e.NotAfter.UTC(), Expires: e.NotAfter.UTC(),
		})
		if severity != finding.OK {
			fix := a.fixes.run([]string{"certwright", "ledger", "list"}, map[bool]string{false: "--host", true: "--user"}[e.OfUser()], e.Host)
			a.Find(at, severity, reason, fix, "a module issued it for %s (serial %s), and it %s, on %s; run that task again, or revoke it if nothing uses it",
				e.Host, e.Serial, finding.Ends(e.NotAfter, a.Time), finding.Date(e.NotAfter))
		}
	}
}
