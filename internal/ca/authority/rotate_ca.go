package authority

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/ca/sign"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

type caRotor struct {
	s    *store.Store
	step *wire.Step
}

func (r *caRotor) begin(rot *cadir.Rotation) error {
	s, o := r.s, &r.step.CA
	if err := s.Layout.CheckKeyType(o.KeyType); err != nil {
		return err
	}
	var rows []*layout.CA
	olds := map[string]*store.CA{}
	for _, name := range rot.CAs {
		if s.Layout.CA(name) == nil {
			return fmt.Errorf("the layout %s has no CA %q", s.Layout.Name, name)
		}
		row := *s.Layout.CA(name)
		old, err := s.CAs.Get(name)
		if old == nil {
			return cmp.Or(err, fmt.Errorf("there is no %s in %s; run site first", row.Cert, s.Path))
		}
		if olds[name] = old; s.Has(store.Beside(row.Cert)) {
			continue
		}
		if !pki.SelfSigned(old.Cert) && !sign.HasOwnRoot(old.CA) && !o.HasParent() && !o.LeaveParent && !s.Keys.Has(store.Requested(row.Key)) {
			return fmt.Errorf("%s is under %q, and a self-signed successor would cut off the clients that trust only that; the rotation does not start. "+
				"Set pki_parent_cert and pki_parent_key, or pki_parent_signer, or pki_ca_csr: true for a parent that is offline, or pki_ca_leave_parent: true to leave it", s.Abs(row.Cert), old.Cert.Issuer)
		}
		if was := pki.TypeOf(old.Cert.PublicKey); was.Supported() && s.Layout.CheckKeyType(was) == nil {
			if row.KeyType = was; row.Declared {
				row.KeyType = cmp.Or(s.Layout.CA(name).KeyType, o.KeyType, was)
			}
		}
		row.CommonName, row.Stamped = successorName(&row, old.Public, s.Now), false
		rows = append(rows, &row)
	}
	if len(rows) > 0 {
		if err := allowSharedRoot(s.Layout, o); err != nil && o.HasParent() {
			return err
		}
		made, err := NewCAs(s, o, rows)
		for i := 0; err == nil && i < len(rows); i++ {
			err = r.add(rot, olds[rows[i].Name], made[i])
		}
		if err != nil {
			return err
		}
	}
	for _, name := range rot.CAs {
		// Nothing works under an expired CA, so there is nothing to spare by waiting. k3s and RKE2
		// take one set of files, in which the cross-signature does the first phase's work.
		if s.Now.After(olds[name].NotAfter()) || s.Layout.KeepsWhole(name) {
			if err := r.exchange(rot, name); err != nil {
				return err
			}
		}
	}
	if len(rot.Switched) == len(rot.CAs) {
		rot.Phase, rot.Settled = cadir.Switch, time.Time{}
		if err := r.swap(rot); err != nil {
			return err
		}
	}
	return CheckDates(s)
}

// add stores a CA's successor, and has the old one vouch for it if it can.
func (r *caRotor) add(rot *cadir.Rotation, old *store.CA, next *pki.CA) error {
	s := r.s
	if s.Layout.KeepsWhole(old.Name) {
		next, err := sign.Rooted(next, s.Now)
		if err != nil {
			return err
		}
		return s.Rotation.PutOther(old.Name, next)
	}
	if err := s.Rotation.PutOther(old.Name, next); err != nil {
		return err
	}
	cross, err := sign.Cross(old.CA, next.Cert, s.Now)
	if cross != nil {
		return s.Rotation.PutCross(old.Name, cross)
	}
	rot.NoCross = rot.NoCross || s.Now.Before(old.NotAfter())
	return err
}

// successorName differs from the name of every earlier CA, so that a listener's list of
// acceptable issuers shows which of them it has loaded.
func successorName(row *layout.CA, old *plan.Authority, now time.Time) string {
	for stamp := now.Unix(); ; stamp++ {
		name := fmt.Sprintf("%s@%d", row.CommonName, stamp)
		if !slices.ContainsFunc(slices.Concat(old.Chain, old.Others, old.Retired), func(c *x509.Certificate) bool { return c.Subject.CommonName == name }) {
			return name
		}
	}
}

func (r *caRotor) swap(rot *cadir.Rotation) error {
	for _, name := range rot.CAs {
		if rot.StillSigns(name) {
			if err := r.exchange(rot, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *caRotor) exchange(rot *cadir.Rotation, name string) error {
	s := r.s
	from, err := s.CAs.Get(name)
	if err != nil {
		return err
	}
	to, err := s.Rotation.Other(name)
	if err != nil {
		return err
	}
	if to.Key == nil || s.Now.After(to.NotAfter()) {
		return fmt.Errorf("the rotation cannot go over to %q, which has expired or whose key is lost; finish the rotation the other way", to.Cert.Subject)
	}
	// What else the user's file trusts was not asked to go.
	to.Others = unrelated(from.Others, from.CA, to)
	if s.Layout.KeepsWhole(name) {
		var link plan.Certs
		if cross, err := sign.Cross(from.CA, to.Top(), s.Now); err != nil {
			return err
		} else if cross != nil && !from.Top().Equal(to.Top()) {
			link = plan.Certs{cross}
		}
		for _, c := range slices.Concat(link, from.Path()) {
			if !plan.Certs(to.Chain).Has(c) {
				to.Others = append(to.Others, c)
			}
		}
	}
	if err := s.Rotation.PutOther(name, from.CA); err != nil {
		return err
	}
	if rot.Switched = slices.DeleteFunc(rot.Switched, func(n string) bool { return n == name }); !rot.Abandoned {
		rot.Switched = append(rot.Switched, name)
	}
	return s.CAs.Put(name, to, nil, change.Forced)
}

// unrelated returns those of the certificates that are for no key in the CAs' chains.
func unrelated(certs plan.Certs, cas ...*pki.CA) plan.Certs {
	return slices.DeleteFunc(slices.Clone(certs), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(cas, func(ca *pki.CA) bool { return plan.Certs(ca.Path()).HasKey(c) })
	})
}

func (r *caRotor) drop(rot *cadir.Rotation) error {
	s := r.s
	for _, name := range rot.CAs {
		other, stays, err := s.Rotation.DropOther(name)
		if err != nil {
			return err
		}
		gone := []*pki.CA{other}
		for _, former := range lingering(s, stays) {
			// In a file with whole chains, its issuers go with it.
			ca := &pki.CA{Cert: former}
			for _, c := range stays.Others {
				if s.Layout.KeepsWhole(name) && pki.IssuedBy(former, c) {
					ca.Chain = append(ca.Chain, c)
				}
			}
			gone = append(gone, ca)
		}
		if !s.Layout.KeepsWhole(name) && len(gone) == 1 {
			continue
		}
		if s.Layout.KeepsWhole(name) && stays.Top().Equal(other.Top()) {
			s.Warn("%s still accepts what the old %s signed, since it trusts their common root %q", s.Layout.Program, name, stays.Top().Subject)
		}
		alone := *stays.CA
		alone.Others = unrelated(stays.Others, append(gone, stays.CA)...)
		if err := s.CAs.Put(name, &alone, nil, change.Forced); err != nil {
			return err
		}
	}
	// What the ledger has lost was issued by the CAs that have just gone.
	extent, err := s.Ledger.Extent()
	if extent.Incomplete && !rot.Abandoned && !slices.ContainsFunc(s.Layout.CAs, func(row layout.CA) bool { return s.Has(row.Cert) && !slices.Contains(rot.CAs, row.Name) }) {
		s.Changes = append(s.Changes, s.Ledger.Complete())
	}
	return err
}

// cutOff finds the certificates of the outgoing CAs that are the last issued for their file.
func (r *caRotor) cutOff(rot *cadir.Rotation, out *wire.Stepped) error {
	s := r.s
	outgoing, skip := map[string]bool{}, map[string]bool{}
	for _, name := range rot.CAs {
		signer, err := s.CAs.Get(name)
		if err != nil {
			return err
		}
		going := signer.CA
		if !rot.StillSigns(name) {
			if going, err = s.Rotation.Other(name); err != nil {
				return err
			}
		}
		outgoing[pki.KeyID(going.Cert.PublicKey)] = s.Now.Before(going.NotAfter())
		for _, former := range lingering(s, signer) {
			outgoing[pki.KeyID(former.PublicKey)] = s.Now.Before(former.NotAfter)
		}
	}
	for _, name := range slices.Concat(r.step.Members, r.step.Retired) {
		skip[name] = true
	}
	revoked, err := s.Ledger.Revoked()
	if err != nil {
		return err
	}
	last := map[string]cadir.Entry{}
	place := func(e cadir.Entry, host string) string {
		return fmt.Sprintf("%q %q %q %q", host, e.File, e.CA, e.Subject)
	}
	for e, err := range s.Ledger.All() {
		if err != nil {
			return err
		}
		if (e.Event != cadir.Issued && e.Event != cadir.Seen) || e.File == probeFile {
			continue
		}
		if e.Formerly != "" {
			last[place(e, e.Formerly)] = cadir.Entry{Time: e.Time}
		}
		if at := place(e, e.Host); (!e.OfRoles() || !skip[e.Host]) && e.Follows(last[at]) {
			last[at] = e
		}
	}
	for _, key := range slices.Sorted(maps.Keys(last)) {
		if e := last[key]; outgoing[e.Issuer] && s.Now.Before(e.NotAfter) && !revoked[e.CA+"/"+e.Serial] && !revoked[e.Key] {
			out.Live = append(out.Live, e)
		}
	}
	extent, err := s.Ledger.Extent()
	out.Unrecorded = extent.Lost > 0 || extent.Incomplete
	return err
}
