// Package judge looks at certificates as they are, with no inventory: their dates against the
// user's thresholds, their chains and their keys. The audit and sys/inspect both build their reports on it.
package judge

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"io/fs"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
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

// Fit shortens the limits that are not stated, so that a short-lived certificate is a finding only once its renewal is late.
func (l Limits) Fit(stated Limits, life Lifetime) Limits {
	if life.ValidFor == 0 || life.ValidFor/4 >= defaults.Warning {
		return l
	}
	window := min(life.ValidFor/3, cmp.Or(life.RenewBefore, life.ValidFor))
	return Limits{cmp.Or(stated.Warning, min(l.Warning, window*3/4)), cmp.Or(stated.Critical, min(l.Critical, window*3/10))}
}

// A Judge fills in one report.
type Judge struct {
	*finding.Report
	// CALimits are zero unless the inventory asks for short-lived CAs.
	Limits, CALimits Limits
	// Faults holds the worst finding about each file, other than its dates.
	Faults map[Place]finding.Severity
}

// A Place is a file on a host. Host is empty for this machine, and Path for the host as a whole.
type Place struct{ Host, Path string }

// New returns a judge with an empty report.
func New(limits Limits, now time.Time) *Judge {
	return &Judge{Limits: limits, Faults: map[Place]finding.Severity{}, Report: &finding.Report{
		Time: now.UTC().Truncate(time.Second), WarningSeconds: int64(limits.Warning.Seconds()), CriticalSeconds: int64(limits.Critical.Seconds()),
	}}
}

// Find records a finding, or a note if the severity is OK.
func (j *Judge) Find(at Place, severity finding.Severity, reason change.Reason, fix, format string, args ...any) {
	f := finding.Finding{Host: at.Host, Path: at.Path, Severity: severity, Reason: reason, Message: fmt.Sprintf(format, args...), Fix: fix}
	if severity == finding.OK {
		j.Notes = append(j.Notes, f)
		return
	}
	j.Findings = append(j.Findings, f)
	if reason != change.Expired && reason != change.Expiring {
		j.Faults[at] = finding.Worst(j.Faults[at], severity)
	}
}

// Conclude returns the finished report.
func (j *Judge) Conclude() *finding.Report {
	for i := range j.Certificates {
		c := &j.Certificates[i]
		c.Status = finding.Worst(c.Status, j.Faults[Place{c.Host, c.Path}])
	}
	j.Finish()
	return j.Report
}

// Urgency judges the time at which something stops working.
func (j *Judge) Urgency(end time.Time, limits Limits) (finding.Severity, change.Reason) {
	switch left := end.Sub(j.Time); {
	case left < 0:
		return finding.Critical, change.Expired
	case left <= limits.Critical:
		return finding.Critical, change.Expiring
	case left <= limits.Warning:
		return finding.Warning, change.Expiring
	}
	return finding.OK, ""
}

// A Sighting is a certificate in a place.
type Sighting struct {
	Place
	Part string
	Kind finding.Kind
	Cert *x509.Certificate
	// Limits are zero unless the inventory asks for the leaf.
	Limits Limits
	// Fix replaces this certificate. For a CA, RenewCA gives it more time and NewCA a new key.
	Fix, RenewCA, NewCA string
}

// limitsFor returns those by which the end of one link of a sighting's chain is judged.
func (j *Judge) limitsFor(s Sighting, link *x509.Certificate) Limits {
	if IsLeaf(link) {
		return cmp.Or(s.Limits, j.Limits)
	}
	return cmp.Or(j.CALimits, j.Limits)
}

// Name is what a finding about its file calls it.
func (s Sighting) Name() string {
	if s.Part == "" {
		return "it"
	}
	return fmt.Sprintf("%q (%s)", ShortName(s.Cert), s.Part)
}

// ShortName is the common name, or else the whole subject.
func ShortName(cert *x509.Certificate) string {
	if cert.Subject.CommonName != "" {
		return cert.Subject.CommonName
	}
	return cert.Subject.String()
}

// List adds a certificate to the report, and returns it with the link of its chain that ends first.
func (j *Judge) List(s Sighting, known *Issuers) (*finding.Certificate, *x509.Certificate) {
	cert := s.Cert
	issuer, first := known.Above(cert)
	c := finding.Certificate{
		Host: s.Host, Path: s.Path, Part: s.Part, Kind: s.Kind, Subject: cert.Subject.String(), Issuer: cert.Issuer.String(),
		Names: pki.NamesOf(cert), KeyType: string(pki.TypeOf(cert.PublicKey)), Serial: pki.Serial(cert), Fingerprint: pki.Fingerprint(cert),
		NotBefore: cert.NotBefore.UTC(), NotAfter: cert.NotAfter.UTC(), Expires: first.NotAfter.UTC(),
	}
	if s.Kind != finding.CA {
		c.Usage = pki.UsageOf(cert).String()
	}
	if issuer != nil {
		c.IssuerFingerprint = pki.Fingerprint(issuer)
	}
	if c.Status, _ = j.Urgency(c.Expires, j.limitsFor(s, first)); s.Kind == finding.Unverified && c.Status == finding.Critical {
		c.Status = finding.Warning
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

// See lists a certificate and judges all that needs no inventory. It returns the urgency of its end.
func (j *Judge) See(s Sighting, known *Issuers) finding.Severity {
	c, first := j.List(s, known)
	_, reason := j.Urgency(c.Expires, j.limitsFor(s, first))
	ends := fmt.Sprintf("%s, on %s", finding.Ends(c.Expires, j.Time), finding.Date(c.Expires))
	own, _ := j.Urgency(c.NotAfter, j.limitsFor(s, first))
	switch {
	case reason != "" && s.Kind == finding.Unverified:
		j.Find(s.Place, c.Status, reason, s.Fix, "it %s; it is self-signed, so only a client that pins it will notice", ends)
	case reason != "" && first == s.Cert:
		j.Find(s.Place, c.Status, reason, s.Fix, "%s %s", s.Name(), ends)
	case reason != "" && own == c.Status:
		j.Find(s.Place, c.Status, reason, s.RenewCA, "%s ends with its CA %q, which %s", s.Name(), ShortName(first), ends)
	case reason != "":
		j.Find(s.Place, c.Status, reason, s.RenewCA, "%s lasts until %s, but its CA %q %s", s.Name(), finding.Date(c.NotAfter), ShortName(first), ends)
	case c.NotAfter.Sub(c.Expires) > harmlessGap && c.Expires.Sub(j.Time) < farAway:
		j.Find(s.Place, finding.Warning, change.Issuer, s.RenewCA, "%s lasts until %s, but its chain ends first: %q %s", s.Name(), finding.Date(c.NotAfter), ShortName(first), ends)
	}
	if s.Cert.NotBefore.After(j.Time.Add(time.Second)) {
		j.Find(s.Place, finding.Critical, change.NotYetValid, s.Fix, "%s is not valid for another %s", s.Name(), finding.Span(s.Cert.NotBefore, j.Time))
	}
	if t := pki.TypeOf(s.Cert.PublicKey); t.Weak() {
		if s.Kind == finding.CA {
			s.Fix = s.NewCA
		}
		j.Find(s.Place, finding.Warning, change.KeyType, s.Fix, "%s has a weak key (%s)", s.Name(), t)
	}
	switch s.Cert.SignatureAlgorithm {
	case x509.MD2WithRSA, x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1:
		// Nobody checks a root's signature on itself.
		if string(s.Cert.RawIssuer) != string(s.Cert.RawSubject) {
			j.Find(s.Place, finding.Warning, change.KeyType, s.Fix, "%s is signed with %s, which today's etcd and Kubernetes refuse", s.Name(), s.Cert.SignatureAlgorithm)
		}
	}
	return c.Status
}

// Exposure says what a mode lets every user of the machine do that they should not, if anything.
func Exposure(mode fs.FileMode, secret bool) string {
	switch {
	case mode&0o002 != 0:
		return fmt.Sprintf("its mode is %04o, so any user can replace it", mode.Perm())
	case secret && mode&0o004 != 0:
		return fmt.Sprintf("it holds a secret, and its mode %04o lets any user read it", mode.Perm())
	}
	return ""
}
