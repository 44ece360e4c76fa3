package audit

import (
	"cmp"
	"crypto/x509"
	"net"
	"slices"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

func (a *audit) listeners(m *member) {
	for _, served := range m.Answer.Served {
		a.listener(m, served)
		a.enforcement(m, served)
	}
}

// listener compares what a port served with the disk.
func (a *audit) listener(m *member, s wire.Served) {
	row := report.Listener{Host: m.Host.ID, Address: s.Address, Service: s.Service, Status: report.OK}
	defer func() { a.Listeners = append(a.Listeners, row) }()
	it := m.want.Item(s.Leaf)
	if len(s.Chain) > 0 {
		it = cmp.Or(m.holds(it, s.Chain[0].Equal), it, m.holds(nil, sameServer(s.Chain[0])))
	}
	if it != nil {
		if row.Path = it.Path; s.Service == "" && len(it.Restart) > 0 {
			s.Service = it.Restart[0]
		}
	}
	at, restart := place{m.Host.ID, s.Address}, a.fixes.reload(m, s.Service)
	revive := a.fixes.revive(m, s.Service, s.Address, s.Closed)
	if s.Service == "" {
		restart = revive
	}
	if len(s.Chain) == 0 {
		if row.State = report.Silent; s.Closed {
			row.State = report.Closed
		}
		// Whether a service should be running is only known if the inventory names its port.
		if s.Named || !s.Closed && !s.Optional {
			row.Status = report.Warning
		}
		if !s.Closed || !s.Optional {
			a.find(at, row.Status, report.Unreachable, revive, "what it serves is not known: %s", s.Error)
		}
		return
	}

	cert := s.Chain[0]
	row.Fingerprint = pki.Fingerprint(cert)
	// An endpoint from the inventory may be another host's, or a load balancer.
	if m.holds(it, cert.Equal) != nil || s.Named && a.onDisk[string(cert.Raw)] && !m.owns(s.Address) {
		row.State = report.Current
		row.Status = a.refusal(m, s, restart)
		return
	}
	seen := sighting{place: at, kind: report.Served, cert: cert, limits: a.leafLimits(m, it), fix: revive, renewCA: a.fixes.renewCA()}
	if selfSignedServing(cert) {
		seen.kind = report.Unverified
	}
	if m.selfManaged(s, it) {
		row.State, row.Status = report.SelfManaged, a.see(seen, m.issuers)
		return
	}
	listed, _ := a.list(seen, m.issuers)
	row.State, row.Status = report.Stale, report.Worst(report.Warning, listed.Status)
	at.path = cmp.Or(row.Path, s.Address)
	if it != nil && a.view.Revoked.Has(it.CA, cert) {
		row.Status = report.Critical
		a.find(at, row.Status, change.Revoked, restart, "%s still serves a revoked certificate (serial %s)", s.Address, listed.Serial)
	}
	listed.Status = row.Status
	a.find(at, row.Status, report.NotServed, restart, "%s serves a certificate that is not on disk: %q, serial %s, which %s",
		s.Address, shortName(cert), listed.Serial, report.Ends(listed.Expires, a.Time))
}

// holds returns an item whose leaf matches, or nil. It tries first, which may be nil, before the rest.
func (m *member) holds(first *layout.Item, match func(*x509.Certificate) bool) *layout.Item {
	fits := func(it layout.Item) bool {
		cert := m.have.Files[it.Path].Cert()
		return it.Kind == layout.Leaf && cert != nil && match(cert)
	}
	if first != nil && fits(*first) {
		return first
	}
	if i := slices.IndexFunc(m.items, fits); i >= 0 {
		return &m.items[i]
	}
	return nil
}

// owns reports whether an endpoint is certainly the host's own.
func (m *member) owns(endpoint string) bool {
	name, _, _ := net.SplitHostPort(endpoint)
	return name == m.Host.NodeName() || slices.Contains(m.Host.Addresses, name)
}

func sameServer(served *x509.Certificate) func(*x509.Certificate) bool {
	return func(cert *x509.Certificate) bool {
		return pki.UsageOf(cert)&pki.ServerAuth != 0 && cert.Subject.CommonName == served.Subject.CommonName
	}
}

// selfManaged reports whether the process rightly serves a certificate that no file has.
// The item, if any, is the file that it seems to stand for.
func (m *member) selfManaged(s wire.Served, it *layout.Item) bool {
	subject, program := s.Chain[0].Subject, m.want.Layout.Program
	if program != "" && subject.CommonName == program && slices.Equal(subject.Organization, []string{program}) {
		// The dynamic certificate of k3s or RKE2, on whichever port.
		s.SelfManaged, s.CA, it = true, m.want.Layout.Signs.APIServer, nil
	}
	_, trusted := m.trusted(s.CA)
	return s.SelfManaged && it == nil && (trusted == nil || m.verifies(s.Chain, trusted))
}

// refusal finds a process that turns down a sound client pair. etcd reads its leaves at each
// handshake but its CA file only at start, so this is the one sign that it missed a new CA.
func (a *audit) refusal(m *member, s wire.Served, restart string) report.Severity {
	client := m.want.Item(s.Client)
	if s.Refusal == "" || s.SelfManaged || client == nil {
		return report.OK
	}
	file, _ := m.trusted(client.CA)
	cert := m.have.Files[client.Path].Cert()
	if cert == nil {
		return report.OK
	}
	_, first := m.issuers.above(cert)
	if a.faults[place{m.Host.ID, client.Path}] == report.Critical || first.NotAfter.Before(a.Time) {
		return report.OK // The pair's own finding explains it.
	}
	a.find(place{m.Host.ID, cmp.Or(file, s.Address)}, report.Warning, report.NotServed, restart,
		"%s does not accept %s, so it trusts other CAs than are on disk: %s", s.Address, client.Path, s.Refusal)
	return report.Warning
}
