package audit

import (
	"cmp"
	"crypto/x509"
	"net"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

func (a *audit) listeners(m *Member) {
	for _, served := range m.Answer.Served {
		a.listener(m, served)
		a.enforcement(m, served)
	}
}

// listener compares what a port served with the disk.
func (a *audit) listener(m *Member, s wire.Served) {
	row := finding.Listener{Host: m.Host.ID, Address: s.Address, Service: s.Service, Status: finding.OK}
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
	at, restart := judge.Place{Host: m.Host.ID, Path: s.Address}, a.fixes.reload(m, s.Service)
	revive := a.fixes.revive(m, s.Service, s.Address, s.Closed)
	if s.Service == "" {
		restart = revive
	}
	if len(s.Chain) == 0 {
		if row.State = finding.Silent; s.Closed {
			row.State = finding.Closed
		}
		// Whether a service should be running is only known if the inventory names its port.
		if s.Named || !s.Closed && !s.Optional {
			row.Status = finding.Warning
		}
		if !s.Closed || !s.Optional {
			a.Find(at, row.Status, finding.Unreachable, revive, "what it serves is not known: %s", s.Error)
		}
		return
	}

	cert := s.Chain[0]
	row.Fingerprint = pki.Fingerprint(cert)
	// An endpoint from the inventory may be another host's, or a load balancer.
	if m.holds(it, cert.Equal) != nil || s.Named && a.onDisk[string(cert.Raw)] && !m.owns(s.Address) {
		row.State = finding.Current
		row.Status = a.refusal(m, s, restart)
		return
	}
	seen := judge.Sighting{Place: at, Kind: finding.Served, Cert: cert, Limits: a.leafLimits(m, it), Fix: revive, RenewCA: a.fixes.renewCA()}
	if judge.SelfSignedServing(cert) {
		seen.Kind = finding.Unverified
	}
	if m.selfManaged(s, it) {
		row.State, row.Status = finding.SelfManaged, a.See(seen, m.issuers)
		return
	}
	listed, _ := a.List(seen, m.issuers)
	row.State, row.Status = finding.Stale, finding.Worst(finding.Warning, listed.Status)
	at.Path = cmp.Or(row.Path, s.Address)
	if it != nil && a.view.Revoked.Has(it.CA, cert) {
		row.Status = finding.Critical
		a.Find(at, row.Status, change.Revoked, restart, "%s still serves a revoked certificate (serial %s)", s.Address, listed.Serial)
	}
	listed.Status = row.Status
	a.Find(at, row.Status, finding.NotServed, restart, "%s serves a certificate that is not on disk: %q, serial %s, which %s",
		s.Address, judge.ShortName(cert), listed.Serial, finding.Ends(listed.Expires, a.Time))
}

// holds returns an item whose leaf matches, or nil. It tries first, which may be nil, before the rest.
func (m *Member) holds(first *layout.Item, match func(*x509.Certificate) bool) *layout.Item {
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
func (m *Member) owns(endpoint string) bool {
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
func (m *Member) selfManaged(s wire.Served, it *layout.Item) bool {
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
func (a *audit) refusal(m *Member, s wire.Served, restart string) finding.Severity {
	client := m.want.Item(s.Client)
	if s.Refusal == "" || s.SelfManaged || client == nil {
		return finding.OK
	}
	file, _ := m.trusted(client.CA)
	cert := m.have.Files[client.Path].Cert()
	if cert == nil {
		return finding.OK
	}
	_, first := m.issuers.Above(cert)
	if a.Faults[judge.Place{Host: m.Host.ID, Path: client.Path}] == finding.Critical || first.NotAfter.Before(a.Time) {
		return finding.OK // The pair's own finding explains it.
	}
	a.Find(judge.Place{Host: m.Host.ID, Path: cmp.Or(file, s.Address)}, finding.Warning, finding.NotServed, restart,
		"%s does not accept %s, so it trusts other CAs than are on disk: %s", s.Address, client.Path, s.Refusal)
	return finding.Warning
}
