package finding

import (
	"cmp"
	"slices"
	"time"
)

// A Cluster is one cluster's line in the report on many.
type Cluster struct {
	Name      string   `json:"name"`
	Inventory string   `json:"inventory"`
	Status    Severity `json:"status"`
	Layout    string   `json:"layout,omitempty"`
	Basis     string   `json:"basis,omitempty"`
	Summary   string   `json:"summary"`
	// Expires is when its first certificate stops working.
	Expires time.Time `json:"expires,omitzero"`

	Report *Report `json:"-"`
}

// Join returns one finished report on all the clusters, with the worst first.
func Join(clusters []Cluster, now time.Time) *Report {
	slices.SortStableFunc(clusters, func(a, b Cluster) int {
		return cmp.Or(b.Status.Compare(a.Status), a.Expires.Compare(b.Expires))
	})
	all := &Report{Time: now.UTC().Truncate(time.Second), Status: OK, Clusters: clusters}
	for _, c := range clusters {
		r := c.Report
		all.Status = Worst(all.Status, r.Status)
		all.WarningSeconds, all.CriticalSeconds = max(all.WarningSeconds, r.WarningSeconds), max(all.CriticalSeconds, r.CriticalSeconds)
		all.Findings = appendOf(all.Findings, r.Findings, func(f *Finding) { f.Cluster = c.Name })
		all.Notes = appendOf(all.Notes, r.Notes, func(f *Finding) { f.Cluster = c.Name })
		all.Hosts = appendOf(all.Hosts, r.Hosts, func(h *Host) { h.Cluster = c.Name })
		all.Certificates = appendOf(all.Certificates, r.Certificates, func(cert *Certificate) { cert.Cluster = c.Name })
		all.Listeners = appendOf(all.Listeners, r.Listeners, func(l *Listener) { l.Cluster = c.Name })
	}
	slices.SortStableFunc(all.Findings, func(a, b Finding) int { return b.Severity.Compare(a.Severity) })
	all.sortSightings()
	return all
}

func appendOf[T any](all, more []T, label func(*T)) []T {
	for _, row := range more {
		label(&row)
		all = append(all, row)
	}
	return Listed(all)
}
