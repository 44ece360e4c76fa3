package plan

import (
	"cmp"
	"crypto/x509"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
)

// SignsAlone reports whether the cluster is without the CA's key, so that no kubelet can renew by itself.
func (v *View) SignsAlone(w *layout.Want, ca string) bool {
	return w.Host.Cluster.ExternalCA || slices.Contains(v.OffNodes, ca)
}

// dueAlone reports whether it is time for a kubelet's own certificate, in a cluster that signs none.
func (p *planner) dueAlone(it *layout.Item, cert *x509.Certificate) bool {
	return p.View.SignsAlone(p.Want, it.CA) && (p.Force || cert.NotAfter.Sub(p.Now) < cmp.Or(it.Cert.RenewBefore, cert.NotAfter.Sub(cert.NotBefore)/3))
}

// DroppedKeys reports whether the IDs are all of keys that the CA had, and that nothing trusts.
func (a *Authority) DroppedKeys(ids []string) bool {
	return len(ids) > 0 && len(Without(ids, a.Retired.KeyIDs())) == 0 &&
		len(Without(ids, slices.Concat(a.Chain, a.Others, a.Also).KeyIDs())) == len(ids)
}

// removeDroppedKeys takes the keys of a CA's dropped predecessors off the host: the one in the
// key's own place, if nothing is to replace it, and those that the state folder has kept.
func (p *planner) removeDroppedKeys(it *layout.Item) {
	ca, s := p.View.CAs[it.CA], &Step{Item: it}
	if ca == nil {
		return
	}
	remove := func(path string) {
		s.Changes = append(s.Changes, change.Change{Path: path, Action: change.Remove, Reason: change.Forced})
	}
	if f := p.Have.Files[it.Path]; f != nil && !p.manages(it) && it.Demanded == "" && ca.DroppedKeys(f.Parts) {
		if f.Link == "" {
			remove(it.Path)
		} else {
			p.warn("%s is a link to a dropped CA's key; remove both it and %s yourself", it.Path, f.Link)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(p.Have.OldKeys)) {
		if old := p.Have.OldKeys[path]; old.Item == it.ID && ca.DroppedKeys(old.Parts) {
			remove(path)
		}
	}
	if len(s.Changes) > 0 {
		p.Steps = append(p.Steps, s)
	}
}
