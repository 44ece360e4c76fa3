package authority

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// keepRecord brings the directory's record of the hosts in line with the inventory. It needs no contact with them.
func keepRecord(s *store.Store, o *wire.CASettings) error {
	if warning := abandoned(s, o); warning != "" {
		s.Warn("%s", warning)
	}
	extent, err := s.Ledger.Extent()
	if err != nil {
		return err
	}
	lost := extent.Lost > 0
	if len(o.Members)+len(o.Retired) == 0 && !lost {
		return nil
	}
	known, err := s.Hosts()
	if err != nil {
		return err
	}
	switch {
	case lost && o.Adopt:
		// Certificates that the directory does not remember go in the ledger when they are next seen.
		for _, h := range known {
			h.Serials = nil
		}
		s.PutHosts(known)
		s.Changes = append(s.Changes, s.Ledger.GiveUp(extent))
	case lost && slices.ContainsFunc(o.Retired, func(name string) bool { return known[name] != nil }):
		return errors.New("no host is retired: " + s.Ledger.Loss())
	case lost:
		s.Warn("%s", s.Ledger.Loss())
	}
	// A certificate that two names share shows a host that was renamed.
	owners, newNames := formerOwners(known, o), map[string]string{}
	for _, name := range slices.Concat(o.Members, o.Retired) {
		if h := known[name]; h != nil && len(owners) > 0 {
			if i := slices.IndexFunc(h.Serials, func(serial string) bool { return owners[serial] != "" }); i >= 0 {
				newNames[owners[h.Serials[i]]] = name
			}
		}
	}
	if err := rename(s, known, newNames); err != nil {
		return err
	}
	return retire(s, o, known)
}

// formerOwners maps the certificates of the hosts that the inventory does not mention to those hosts.
func formerOwners(known map[string]*cadir.Host, o *wire.CASettings) map[string]string {
	owners := map[string]string{}
	for _, name := range plan.Without(slices.Sorted(maps.Keys(known)), slices.Concat(o.Members, o.Retired)) {
		for _, serial := range known[name].Serials {
			owners[serial] = name
		}
	}
	return owners
}

// left returns the hosts that the roles have served, that the inventory does not mention, and whose certificates still work.
func left(s *store.Store, o *wire.CASettings) (all []wire.Departure, err error) {
	known, err := s.Hosts()
	if err != nil || len(o.Members) == 0 {
		return nil, err
	}
	names := slices.Compact(slices.Sorted(maps.Values(formerOwners(known, o))))
	held, err := s.Ledger.Held(names)
	for _, name := range names {
		if certs := held[name]; len(certs) > 0 {
			last := slices.MaxFunc(certs, func(a, b cadir.Entry) int { return a.NotAfter.Compare(b.NotAfter) })
			all = append(all, wire.Departure{Host: name, Certs: len(certs), Until: last.NotAfter})
		}
	}
	return all, err
}

// rename gives each host's new name all that the old one held, so that revoking it misses nothing.
func rename(s *store.Store, known map[string]*cadir.Host, newNames map[string]string) error {
	if len(newNames) == 0 {
		return nil
	}
	for e, err := range s.Ledger.Mentioning(slices.Collect(maps.Keys(newNames))) {
		if err != nil {
			return err
		}
		if name := newNames[e.Host]; name != "" && e.OfRoles() && e.Event != cadir.Revoked && !s.Now.After(e.NotAfter) {
			e.Event, e.Host, e.Formerly = cadir.Seen, name, e.Host
			s.Ledger.Record(e)
		}
	}
	for old, name := range newNames {
		if known[name] == nil {
			known[name] = &cadir.Host{}
		}
		known[old].Serials = nil
		known[name].Shared = plan.Union(known[name].Shared, known[old].Shared...)
	}
	s.PutHosts(known)
	return nil
}

// retire revokes the certificates of hosts that have left, and forgets the hosts.
func retire(s *store.Store, o *wire.CASettings, known map[string]*cadir.Host) error {
	held, err := s.Ledger.Held(o.Retired)
	// The variable stays set, and the hosts that are done with must not cost each run a reading of the ledger.
	due := slices.DeleteFunc(slices.Clone(o.Retired), func(name string) bool {
		certs, recorded := held[name]
		return recorded && len(certs) == 0 && known[name] == nil
	})
	if err != nil || len(due) == 0 {
		return err
	}
	r, err := Revoke(s, wire.Selection{Hosts: due})
	if err != nil {
		return err
	}
	gone := slices.Compact(slices.Sorted(maps.Values(formerOwners(known, o))))
	for _, name := range r.Unknown {
		if near := words.Nearest(name, gone); near != "" && known[name] == nil && !o.Adopt {
			return fmt.Errorf("pki_retired_hosts: the ledger has no certificate of %s, but has those of %s, which has left the inventory; "+
				"correct the name, or list %[2]s too", name, near)
		}
	}
	if len(r.Unknown) > 0 {
		s.Warn("pki_retired_hosts: the ledger has no certificate of %s, so none is revoked; %s. For a host that certwright never served, use certwright revoke --cert",
			words.List(r.Unknown), strings.Join(append(r.Mistaken, "check the spelling"), "; "))
	}
	for _, limit := range r.Limits {
		s.Warn("%s", limit)
	}
	before := len(known)
	for _, name := range o.Retired {
		delete(known, name)
	}
	if len(known) < before {
		s.PutHosts(known)
	}
	return nil
}

// followRenames finds the new hosts that have the key of a certificate whose host has left the inventory.
// They are that host under another name, and keep what it kept.
func (r *signing) followRenames(known map[string]*cadir.Host) error {
	owners, newNames := formerOwners(known, &r.CASettings), map[string]string{}
	if len(r.Members) == 0 || len(owners) == 0 {
		return nil
	}
	for _, m := range r.Hosts {
		for it := range m.bare.All() {
			cert := m.Report.Have.Files[it.Path].Cert()
			if m.Selected && cert != nil && owners[cadir.ShortSerial(cert)] != "" && m.hasKeyOf(it, cert) {
				newNames[owners[cadir.ShortSerial(cert)]] = m.Host.ID
			}
		}
	}
	for old, name := range newNames {
		if known[name] == nil {
			known[name] = &cadir.Host{Kept: known[old].Kept, Serials: known[old].Serials}
		}
	}
	return rename(r.store, known, newNames)
}
