package deployed

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/probe"
)

// handshakes is how many members are probed at once.
const handshakes = 50

// A Gate finds those who have not finished a phase of the CAs' rotation.
type Gate struct {
	Phase cadir.Phase
	// Restarted have the user's word that they use the files that they have. Skipped are not waited for.
	Restarted, Skipped []string
	// FilesOnly asks for no proof of a restart.
	FilesOnly bool
	// Outgoing are the certificates in the ledger that need an old CA, if the next phase would cut those off.
	Outgoing []cadir.Entry
}

// A succession is one CA that is being replaced. It has no old once that has been dropped.
type succession struct {
	*plan.Authority
	old, next *x509.Certificate
}

// Waiting returns what each member, or other holder of a certificate, has yet to do.
func (g Gate) Waiting(ctx context.Context, s *store.Store) (map[string]string, error) {
	view, err := s.View(nil)
	if err != nil {
		return nil, err
	}
	members, err := readAll(s)
	if err != nil {
		return nil, err
	}
	members = slices.DeleteFunc(members, func(m *cadir.Member) bool { return slices.Contains(g.Skipped, m.Name) || removed(m, view, s) })
	cas, reasons := successions(view, s.State.Rotations[cadir.CAs]), make([]string, len(members))
	var group errgroup.Group
	group.SetLimit(handshakes)
	for i, m := range members {
		group.Go(func() error {
			reasons[i] = g.judge(ctx, m, cas)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	waiting, err := g.strangers(s, view, cas, members)
	for i, m := range members {
		if reasons[i] != "" {
			waiting[m.Name] = reasons[i]
		}
	}
	return waiting, err
}

// removed reports whether a member has had certificates, and every one of them is revoked or has expired.
func removed(m *cadir.Member, view *plan.View, s *store.Store) bool {
	var leaves plan.Certs
	for _, d := range m.Deployments {
		leaves = append(leaves, d.Leaves...)
	}
	return len(leaves) > 0 && !slices.ContainsFunc(leaves, func(c *x509.Certificate) bool { return !view.Revoked.Has("", c) && s.Now.Before(c.NotAfter) })
}

func successions(view *plan.View, rot *cadir.Rotation) (all []succession) {
	for name, ca := range view.CAs {
		switch {
		case rot == nil || rot.Phase == cadir.Drop:
			if slices.ContainsFunc(ca.Retired, ca.Dropped) {
				all = append(all, succession{ca, nil, ca.Signer()})
			}
		case len(ca.Also) == 0:
		case rot.StillSigns(name):
			all = append(all, succession{ca, ca.Signer(), ca.Also[0]})
		default:
			all = append(all, succession{ca, ca.Also[0], ca.Signer()})
		}
	}
	return all
}

// judge returns the first thing that a member has yet to do, or "".
func (g Gate) judge(ctx context.Context, m *cadir.Member, cas []succession) string {
	for _, d := range m.Deployments {
		if d.Unfinished {
			return fmt.Sprintf("cert_deploy did not finish in %s; run it again", d.Dest)
		}
		concerned := false
		for _, ca := range cas {
			if lack := g.lack(d, ca); lack != "" {
				return fmt.Sprintf("%s %s; run the task that makes %s, and then cert_deploy", d.Dest, lack, d.Src)
			}
			concerned = concerned || g.concerns(d, ca)
		}
		if !concerned || d.InUse || g.FilesOnly || slices.Contains(g.Restarted, m.Name) {
			continue
		}
		if doubt := d.Doubt(probe.Each(ctx, d.Endpoints)); doubt != "" {
			return fmt.Sprintf("it has the files in %s, but no restart is confirmed: %s", d.Dest, doubt)
		}
	}
	return ""
}

// lack says how a deployment's files fall short of the phase, or returns "".
func (g Gate) lack(d *cadir.Deployment, ca succession) string {
	for _, trusted := range d.Trusts {
		switch {
		case slices.ContainsFunc(trusted, ca.Dropped):
			return "still trusts the old CA"
		case ca.old != nil && trusted.HasKey(ca.old) && !trusted.HasKey(ca.next):
			return "does not trust the new CA"
		}
	}
	if g.Phase == cadir.Switch && d.From(ca.old) {
		return "still has a certificate of the old CA"
	}
	return ""
}

// concerns reports whether the phase has changed a deployment's files in a way that their user must take up.
func (g Gate) concerns(d *cadir.Deployment, ca succession) bool {
	if g.Phase == cadir.Switch {
		return d.From(ca.next)
	}
	return slices.Concat(d.Trusts...).HasKey(ca.next)
}

// strangers returns the holders whose certificates the next phase may cut off, although no member's record shows that.
func (g Gate) strangers(s *store.Store, view *plan.View, cas []succession, members []*cadir.Member) (map[string]string, error) {
	waiting, deployed := map[string]string{}, map[string]bool{}
	for _, m := range members {
		for _, d := range m.Deployments {
			for _, leaf := range d.Leaves {
				deployed[pki.Serial(leaf)] = true
			}
		}
	}
	note := func(e cadir.Entry, confirmable bool, why string) {
		name := cmp.Or(e.Host, e.Serial)
		if !deployed[e.Serial] && !slices.Contains(g.Skipped, name) && (!confirmable || !slices.Contains(g.Restarted, name)) {
			waiting[name] = fmt.Sprintf("%s (%s) %s", cmp.Or(e.File, "a certificate"), e.Subject, why)
		}
	}
	const unseen = "has not gone through cert_deploy, so it is not known who uses it; deploy it, or confirm that its user has the new files"
	for _, e := range g.Outgoing {
		if g.Phase == cadir.Trust {
			note(e, true, unseen)
		} else {
			note(e, false, "is from the old CA; issue it again, or revoke it")
		}
	}
	if g.Phase != cadir.Switch {
		return waiting, nil
	}
	successors, err := reissued(s, cas)
	for _, e := range successors {
		if s.Now.Before(e.NotAfter) && !view.Revoked[e.Key] {
			note(e, true, unseen)
		}
	}
	return waiting, err
}

// reissued returns the certificates that have taken the place of one from an old CA which still works.
func reissued(s *store.Store, cas []succession) (map[[2]string]cadir.Entry, error) {
	old := map[string]bool{}
	for _, ca := range cas {
		old[pki.KeyID(ca.old.PublicKey)] = true
	}
	had, last := map[[2]string]bool{}, map[[2]string]cadir.Entry{}
	for e, err := range s.Ledger.All() {
		if err != nil {
			return nil, err
		}
		switch place := [2]string{e.Host, e.File}; {
		case e.Event != cadir.Issued:
		case old[e.Issuer]:
			had[place] = s.Now.Before(e.NotAfter)
		case had[place]:
			last[place] = e
		}
	}
	return last, nil
}
