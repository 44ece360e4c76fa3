// Package audit turns what was found on hosts, or in local files, into a report.
//
// Drift is whatever plan.Make would change. On top of that it judges what a plan leaves
// alone: dates against the user's thresholds, files that other programs keep, what hosts
// say about each other, and what listeners serve. It never writes, and needs no CA key.
// checks.go lists what it looks for.
package audit

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"io/fs"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/pki"
)

// Limits are the times left at which a certificate is a warning and is critical.
type Limits struct{ Warning, Critical time.Duration }

var defaults = Limits{30 * pki.Day, 7 * pki.Day}

// ParseLimits reads two durations, each nil or empty for its default. A default gives way
// to the other limit, so that either can be set alone.
func ParseLimits(warning, critical any) (Limits, error) {
	var l Limits
	var err error
	if l.Warning, err = pki.ParseDuration(warning); err != nil {
		return l, fmt.Errorf("the warning threshold: %w", err)
	}
	if l.Critical, err = pki.ParseDuration(critical); err != nil {
		return l, fmt.Errorf("the critical threshold: %w", err)
	}
	if l.Warning == 0 {
		l.Warning = max(defaults.Warning, l.Critical)
	}
	if l.Critical == 0 {
		l.Critical = min(defaults.Critical, l.Warning)
	}
	if l.Critical > l.Warning {
		return l, fmt.Errorf("the critical threshold (%s) is longer than the warning threshold (%s); both are time left, so swap them",
			pki.FormatDuration(l.Critical), pki.FormatDuration(l.Warning))
	}
	return l, nil
}

// A Lifetime is what the inventory asks of a certificate. RenewBefore may be zero.
type Lifetime struct{ ValidFor, RenewBefore time.Duration }

// fit shortens the limits that are not stated, so that a short-lived certificate is a finding only once its renewal is late.
func (l Limits) fit(stated Limits, life Lifetime) Limits {
	if life.ValidFor == 0 || life.ValidFor/4 >= defaults.Warning {
		return l
	}
	window := min(life.ValidFor/3, cmp.Or(life.RenewBefore, life.ValidFor))
	return Limits{cmp.Or(stated.Warning, min(l.Warning, window*3/4)), cmp.Or(stated.Critical, min(l.Critical, window*3/10))}
}

// A judge fills in one report.
type judge struct {
	*report.Report
	// caLimits are zero unless the inventory asks for short-lived CAs.
	limits, caLimits Limits
	// faults holds the worst finding about each file, other than its dates.
	faults map[place]report.Severity
}

type place struct{ host, path string }

func newJudge(limits Limits, now time.Time) *judge {
	return &judge{limits: limits, faults: map[place]report.Severity{}, Report: &report.Report{
		Time: now.UTC().Truncate(time.Second), WarningSeconds: int64(limits.Warning.Seconds()), CriticalSeconds: int64(limits.Critical.Seconds()),
	}}
}

// find records a finding, or a note if the severity is OK.
func (j *judge) find(at place, severity report.Severity, reason change.Reason, fix, format string, args ...any) {
	f := report.Finding{Host: at.host, Path: at.path, Severity: severity, Reason: reason, Message: fmt.Sprintf(format, args...), Fix: fix}
	if severity == report.OK {
		j.Notes = append(j.Notes, f)
		return
	}
	j.Findings = append(j.Findings, f)
	if reason != change.Expired && reason != change.Expiring {
		j.faults[at] = report.Worst(j.faults[at], severity)
	}
}

func (j *judge) finish() *report.Report {
	for i := range j.Certificates {
		c := &j.Certificates[i]
		c.Status = report.Worst(c.Status, j.faults[place{c.Host, c.Path}])
	}
	j.Finish()
	return j.Report
}

// urgency judges the time at which something stops working.
func (j *judge) urgency(end time.Time, limits Limits) (report.Severity, change.Reason) {
	switch left := end.Sub(j.Time); {
	case left < 0:
		return report.Critical, change.Expired
	case left <= limits.Critical:
		return report.Critical, change.Expiring
	case left <= limits.Warning:
		return report.Warning, change.Expiring
	}
	return report.OK, ""
}

// A sighting is a certificate in a place.
type sighting struct {
	place
	part string
	kind report.Kind
	cert *x509.Certificate
	// limits are zero unless the inventory asks for the leaf.
	limits Limits
	// fix replaces this certificate. For a CA, renewCA gives it more time and newCA a new key.
	fix, renewCA, newCA string
}

// limitsFor returns those by which the end of one link of a sighting's chain is judged.
func (j *judge) limitsFor(s sighting, link *x509.Certificate) Limits {
	if signs(link) {
		return cmp.Or(j.caLimits, j.limits)
	}
	return cmp.Or(s.limits, j.limits)
}

func (s sighting) name() string {
	if s.part == "" {
		return "it"
	}
	return fmt.Sprintf("%q (%s)", shortName(s.cert), s.part)
}

func shortName(cert *x509.Certificate) string {
	if cert.Subject.CommonName != "" {
		return cert.Subject.CommonName
	}
	return cert.Subject.String()
}

// list adds a certificate to the report, and returns it with the link of its chain that ends first.
func (j *judge) list(s sighting, known *issuers) (*report.Certificate, *x509.Certificate) {
	cert := s.cert
	issuer, first := known.above(cert)
	c := report.Certificate{
		Host: s.host, Path: s.path, Part: s.part, Kind: s.kind, Subject: cert.Subject.String(), Issuer: cert.Issuer.String(),
		Names: pki.NamesOf(cert), KeyType: string(pki.TypeOf(cert.PublicKey)), Serial: pki.Serial(cert), Fingerprint: pki.Fingerprint(cert),
		NotBefore: cert.NotBefore.UTC(), NotAfter: cert.NotAfter.UTC(), Expires: first.NotAfter.UTC(),
	}
	if s.kind != report.CA {
		c.Usage = pki.UsageOf(cert).String()
	}
	if issuer != nil {
		c.IssuerFingerprint = pki.Fingerprint(issuer)
	}
	if c.Status, _ = j.urgency(c.Expires, j.limitsFor(s, first)); s.kind == report.Unverified && c.Status == report.Critical {
		c.Status = report.Warning
	}
	j.Certificates = append(j.Certificates, c)
	return &j.Certificates[len(j.Certificates)-1], first
}

// Issuers that give a CA and its leaves one lifetime leave every leaf a little longer than
// its CA. That is no fault while the gap is small, or the end is kubespray's century away.
const (
	harmlessGap = pki.Day
	farAway     = 20 * pki.Year
)

// see lists a certificate and judges all that needs no inventory. It returns the urgency of its end.
func (j *judge) see(s sighting, known *issuers) report.Severity {
	c, first := j.list(s, known)
	_, reason := j.urgency(c.Expires, j.limitsFor(s, first))
	ends := fmt.Sprintf("%s, on %s", report.Ends(c.Expires, j.Time), report.Date(c.Expires))
	own, _ := j.urgency(c.NotAfter, j.limitsFor(s, first))
	switch {
	case reason != "" && s.kind == report.Unverified:
		j.find(s.place, c.Status, reason, s.fix, "it %s; it is self-signed, so only a client that pins it will notice", ends)
	case reason != "" && first == s.cert:
		j.find(s.place, c.Status, reason, s.fix, "%s %s", s.name(), ends)
	case reason != "" && own == c.Status:
		j.find(s.place, c.Status, reason, s.renewCA, "%s ends with its CA %q, which %s", s.name(), shortName(first), ends)
	case reason != "":
		j.find(s.place, c.Status, reason, s.renewCA, "%s lasts until %s, but its CA %q %s", s.name(), report.Date(c.NotAfter), shortName(first), ends)
	case c.NotAfter.Sub(c.Expires) > harmlessGap && c.Expires.Sub(j.Time) < farAway:
		j.find(s.place, report.Warning, change.Issuer, s.renewCA, "%s lasts until %s, but its chain ends first: %q %s", s.name(), report.Date(c.NotAfter), shortName(first), ends)
	}
	if s.cert.NotBefore.After(j.Time.Add(time.Second)) {
		j.find(s.place, report.Critical, change.NotYetValid, s.fix, "%s is not valid for another %s", s.name(), report.Span(s.cert.NotBefore, j.Time))
	}
	if t := pki.TypeOf(s.cert.PublicKey); t.Weak() {
		if s.kind == report.CA {
			s.fix = s.newCA
		}
		j.find(s.place, report.Warning, change.KeyType, s.fix, "%s has a weak key (%s)", s.name(), t)
	}
	switch s.cert.SignatureAlgorithm {
	case x509.MD2WithRSA, x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1:
		// Nobody checks a root's signature on itself.
		if string(s.cert.RawIssuer) != string(s.cert.RawSubject) {
			j.find(s.place, report.Warning, change.KeyType, s.fix, "%s is signed with %s, which today's etcd and Kubernetes refuse", s.name(), s.cert.SignatureAlgorithm)
		}
	}
	return c.Status
}

// exposure says what a mode lets every user of the machine do that they should not, if anything.
func exposure(mode fs.FileMode, secret bool) string {
	switch {
	case mode&0o002 != 0:
		return fmt.Sprintf("its mode is %04o, so any user can replace it", mode.Perm())
	case secret && mode&0o004 != 0:
		return fmt.Sprintf("it holds a secret, and its mode %04o lets any user read it", mode.Perm())
	}
	return ""
}

// Command joins words into a line for a POSIX shell.
func Command(words ...string) string { return shellescape.QuoteCommand(words) }
