// Package finding is what an audit or an inspection saw: findings, certificates and listeners.
// It holds no secret. Package judge fills a report in, and controller/report writes it out.
package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/shown"
)

// A Severity says how bad something is.
type Severity string

// The severities, from best to worst. Unknown means that something could not be looked at.
const (
	OK       Severity = "ok"
	Warning  Severity = "warning"
	Unknown  Severity = "unknown"
	Critical Severity = "critical"
)

// Compare is positive if s is worse than other. The empty severity is better than all.
func (s Severity) Compare(other Severity) int {
	order := []Severity{OK, Warning, Unknown, Critical}
	return slices.Index(order, s) - slices.Index(order, other)
}

// Worst returns the worst of the severities, and OK if there is none.
func Worst(all ...Severity) Severity {
	return slices.MaxFunc(append([]Severity{OK}, all...), Severity.Compare)
}

// ExitStatus is the status with which a monitoring plugin reports s.
func (s Severity) ExitStatus() int {
	return slices.Index([]Severity{OK, Warning, Critical, Unknown}, s)
}

// The reasons that only an audit gives.
const (
	NotServed   change.Reason = "not_served"
	Unreachable change.Reason = "unreachable"
	ClockSkew   change.Reason = "clock_skew"
	Rotation    change.Reason = "rotation"
	Restart     change.Reason = "restart"
	Left        change.Reason = "left"
)

// A Report is one audit or inspection.
type Report struct {
	Time time.Time `json:"time"`
	// Status is the worst severity of the findings.
	Status  Severity `json:"status"`
	Cluster string   `json:"cluster,omitempty"`
	Layout  string   `json:"layout,omitempty"`
	// Basis says in a sentence what the files were judged against.
	Basis           string `json:"basis,omitempty"`
	WarningSeconds  int64  `json:"warning_seconds"`
	CriticalSeconds int64  `json:"critical_seconds"`

	// Clusters is set in a report on many, and then each entry of the other lists names its own.
	Clusters []Cluster `json:"clusters,omitempty"`
	Findings []Finding `json:"findings"`
	// Notes are worth knowing but call for nothing yet. Their severity is OK.
	Notes        []Finding     `json:"notes"`
	Hosts        []Host        `json:"hosts"`
	Certificates []Certificate `json:"certificates"`
	Listeners    []Listener    `json:"listeners"`
}

// A Finding is one thing that is wrong.
type Finding struct {
	Cluster string `json:"cluster,omitempty"`
	Host    string `json:"host"`
	// Path is a file, or empty if the finding is about the whole host. That of a listener
	// is the file that it should serve, or else its address.
	Path     string        `json:"path"`
	Severity Severity      `json:"severity"`
	Reason   change.Reason `json:"reason"`
	Message  string        `json:"message"`
	// Fix is a shell command.
	Fix string `json:"fix,omitempty"`
}

// A Host is one machine that was asked.
type Host struct {
	Cluster  string   `json:"cluster,omitempty"`
	Name     string   `json:"name"`
	Status   Severity `json:"status"`
	Answered bool     `json:"answered"`
	// SkewSeconds is how far its clock is ahead of the auditor's, or behind if negative.
	SkewSeconds int64 `json:"skew_seconds"`
}

// A Kind is the part that a certificate plays where it was seen.
type Kind string

// The kinds.
const (
	CA     Kind = "ca"
	Leaf   Kind = "leaf"
	Served Kind = "served"
	// Unverified is a kubelet's self-signed serving certificate, whose end no client notices.
	Unverified Kind = "unverified"
	// Issued is one that a module signed, as far as the ledger knows it. Its Issuer is the CA's name.
	Issued Kind = "issued"
)

// A Certificate is one certificate in one place.
type Certificate struct {
	Cluster string `json:"cluster,omitempty"`
	Host    string `json:"host"`
	// Path is a file, or the address at which it was served. Part tells apart those of one file.
	Path   string   `json:"path"`
	Part   string   `json:"part,omitempty"`
	Kind   Kind     `json:"kind"`
	Status Severity `json:"status"`

	Subject string   `json:"subject"`
	Issuer  string   `json:"issuer"`
	Names   []string `json:"names,omitempty"`
	Usage   string   `json:"usage,omitempty"`
	KeyType string   `json:"key_type"`
	Serial  string   `json:"serial"`
	// Fingerprints are SHA-256. The issuer's is empty if that was not found.
	Fingerprint       string `json:"fingerprint"`
	IssuerFingerprint string `json:"issuer_fingerprint,omitempty"`

	NotBefore time.Time `json:"not_before"`
	NotAfter  time.Time `json:"not_after"`
	// Expires is when it stops working: NotAfter, or the end of its chain if that is sooner.
	Expires time.Time `json:"expires"`
}

// A State is what a handshake showed.
type State string

// The states of a listener.
const (
	// Current listeners serve what is on disk, and Stale ones something else.
	Current State = "current"
	Stale   State = "stale"
	// SelfManaged listeners rightly serve a certificate of their own.
	SelfManaged State = "self_managed"
	// Closed means that nothing listens, and Silent that no certificate was served.
	Closed State = "closed"
	Silent State = "silent"
)

// A Listener is one port that was probed.
type Listener struct {
	Cluster string   `json:"cluster,omitempty"`
	Host    string   `json:"host"`
	Address string   `json:"address"`
	Service string   `json:"service,omitempty"`
	State   State    `json:"state"`
	Status  Severity `json:"status"`
	// Path is the file that it should serve, and Fingerprint that of what it served.
	Path        string `json:"path,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// Refused is the report of an audit that could not start.
func Refused(err error, now time.Time) *Report {
	r := &Report{Time: now.UTC().Truncate(time.Second), Findings: []Finding{{Severity: Unknown, Reason: change.Unreadable, Message: err.Error()}}}
	r.Finish()
	return r
}

// Finish sorts everything worst first, drops repeated findings, and works out the statuses.
func (r *Report) Finish() {
	for _, list := range [][]Finding{r.Findings, r.Notes} {
		for i := range list {
			list[i].Message, list[i].Fix = shown.Hide(list[i].Message), shown.Hide(list[i].Fix)
		}
	}
	r.Findings, r.Notes = sorted(r.Findings), sorted(r.Notes)
	r.Status = OK
	ofHost := map[string]Severity{}
	for _, f := range r.Findings {
		r.Status, ofHost[f.Host] = Worst(r.Status, f.Severity), Worst(ofHost[f.Host], f.Severity)
	}
	for i := range r.Hosts {
		r.Hosts[i].Status = Worst(ofHost[r.Hosts[i].Name])
	}
	r.sortSightings()
}

func (r *Report) sortSightings() {
	slices.SortStableFunc(r.Certificates, func(a, b Certificate) int {
		return cmp.Or(b.Status.Compare(a.Status), a.Expires.Compare(b.Expires), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path))
	})
	slices.SortStableFunc(r.Listeners, func(a, b Listener) int { return b.Status.Compare(a.Status) })
	r.Hosts, r.Certificates, r.Listeners = Listed(r.Hosts), Listed(r.Certificates), Listed(r.Listeners)
}

func sorted(findings []Finding) []Finding {
	slices.SortFunc(findings, func(a, b Finding) int {
		return cmp.Or(b.Severity.Compare(a.Severity), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path),
			cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Message, b.Message))
	})
	return Listed(slices.Compact(findings))
}

// Listed makes an empty list [] in JSON, which jq can iterate over, and not null.
func Listed[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// Count returns the number of findings of one severity.
func (r *Report) Count(s Severity) int {
	n := 0
	for _, f := range r.Findings {
		if f.Severity == s {
			n++
		}
	}
	return n
}

// Summary is the one line that a monitoring system shows.
func (r *Report) Summary() string {
	var counts []string
	for _, s := range []Severity{Critical, Unknown, Warning} {
		if n := r.Count(s); n > 0 {
			counts = append(counts, fmt.Sprintf("%d %s", n, s))
		}
	}
	line := fmt.Sprintf("%s: %s; %s", strings.ToUpper(string(r.Status)), cmp.Or(strings.Join(counts, ", "), "no findings"), Plural(len(r.Certificates), "certificate"))
	if len(r.Hosts) > 0 {
		line += " on "
		if answered := slices.DeleteFunc(slices.Clone(r.Hosts), func(h Host) bool { return !h.Answered }); len(answered) < len(r.Hosts) {
			line += fmt.Sprintf("%d of ", len(answered))
		}
		line += Plural(len(r.Hosts), "host")
	}
	if len(r.Clusters) > 0 {
		line += " in " + Plural(len(r.Clusters), "cluster")
	}
	if len(r.Certificates) > 0 {
		line += "; the first " + Ends(r.firstExpiry(), r.Time)
	}
	return line
}

func (r *Report) firstExpiry() time.Time {
	if len(r.Certificates) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(r.Certificates, func(a, b Certificate) int { return a.Expires.Compare(b.Expires) }).Expires
}

// As returns a finished report as that of one cluster among many.
func (r *Report) As(name, inventory string) Cluster {
	r.Cluster = name
	_, summary, _ := strings.Cut(r.Summary(), ": ")
	return Cluster{Name: name, Inventory: inventory, Status: r.Status, Layout: r.Layout, Basis: r.Basis, Summary: summary, Expires: r.firstExpiry(), Report: r}
}
