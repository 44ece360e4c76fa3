package authority

import (
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/words"
)

// guardClaim refuses an inventory that has only the names of its hosts in common with the cluster that the directory serves.
func (r *signing) guardClaim() error {
	if len(r.Claim) == 0 {
		return nil
	}
	for m, it := range r.items(func(it *layout.Item) bool { return it.Kind == layout.Trust }) {
		_, f := m.Report.Have.Found(it)
		if ca := r.view.CAs[it.CA]; ca != nil && f != nil && len(ca.Unknown(f.Certs)) < len(f.Certs) {
			return nil
		}
	}
	known, err := r.store.Hosts()
	if err != nil {
		return err
	}
	var addresses []string
	for _, h := range known {
		addresses = append(addresses, h.Addresses...)
	}
	if len(plan.Without(r.Claim, addresses)) < len(r.Claim) {
		return nil
	}
	for e, err := range r.store.Ledger.Mentioning(r.Claim) {
		if err != nil || (e.OfRoles() && len(plan.Without(e.Names, r.Claim)) < len(e.Names)) {
			return err
		}
	}
	if !r.Complete {
		return errNeedAll
	}
	return fmt.Errorf("the CA directory %s serves hosts of these names, but none of the inventory's has its CA, or an address that it knows (%s), so nothing is changed. "+
		"If this is another cluster, give it a pki_cluster_name or pki_ca_dir of its own; if all hosts were rebuilt at new addresses, set pki_confirm_ca_dir: true",
		r.store.Path, words.List(r.Claim))
}

// keepKeysOff notes the CAs of a cluster that works without their keys, so that no new host is sent one.
func (r *signing) keepKeysOff() error {
	s := r.store
	if r.KeysOnNodes || s.Layout.Datastore {
		return nil
	}
	known, err := s.Hosts()
	if err != nil {
		return err
	}
	had := map[string]bool{}
	for _, h := range known {
		for _, name := range h.Shared {
			had[name] = true
		}
	}
	var wanted, without []string
	for m, it := range r.items(func(it *layout.Item) bool { return it.Kind == layout.CAKey && it.Presence == layout.Required }) {
		if _, f := m.Report.Have.Found(it); f != nil {
			had[caPrefix+it.CA] = true
		} else if r.view.CAs[it.CA] != nil && !slices.Contains(s.State.Generated, it.CA) && (it.Demanded == "" || len(known) == 0) {
			// A cluster that is served already gets a key that its installer turns out to need.
			if wanted = append(wanted, it.CA); m.Report.Have.Trace(m.bare, it.CA) != "" {
				without = append(without, it.CA)
			}
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		switch {
		case had[caPrefix+name]:
		case !r.Complete:
			return errNeedAll
		case slices.Contains(without, name):
			s.State.OffNodes = append(s.State.OffNodes, name)
			s.Warn("no host has the key of the CA %s, so none is sent it; to change that, set pki_ca_keys_on_nodes: true", name)
		}
	}
	return nil
}
