package authority

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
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

// A catchUp brings an older copy of the directory, as from a backup, to where its hosts are. It only
// goes forward: what the hosts have dropped is dropped here too, and never handed back to them.
type catchUp struct {
	*signing
	// leaders are the hosts that got the latest files.
	leaders map[*member]bool
	// signers and tokenKeys are what signed before anything was adopted.
	signers   map[string]*store.CA
	tokenKeys []byte
}

// followRotations takes the rotations that the directory has under way as far as the hosts have gone.
// It returns nil if no host is ahead.
func (r *signing) followRotations() (*catchUp, error) {
	c := &catchUp{signing: r, leaders: map[*member]bool{}}
	latest := 0
	for _, m := range r.Hosts {
		if have := m.Report.Have; have.StoreID == r.view.ID && !m.Host.Overwrite {
			latest = max(latest, have.Generation)
		}
	}
	ahead := false
	for _, m := range r.Hosts {
		if have := m.Report.Have; c.ahead(have) && !m.Host.Overwrite {
			ahead, c.leaders[m] = true, have.Generation == latest
		}
	}
	for _, h := range r.copies(func(it *layout.Item) bool { return it.Kind == layout.Trust }) {
		if ca := r.view.CAs[h.item.CA]; ca != nil && h.held() && ca.Outrun(h.file.Certs) {
			ahead, c.leaders[h.member] = true, true
		}
	}
	if !ahead {
		return nil, nil
	}
	if !r.Complete {
		return nil, errNeedAll
	}
	for _, subject := range []cadir.Subject{cadir.CAs, cadir.ServiceAccount, cadir.Encryption} {
		if err := c.follow(subject); err != nil {
			return nil, fmt.Errorf("cannot bring the rotation in %s to where the hosts are: %w", r.store.Path, err)
		}
	}
	c.tokenKeys, _ = r.store.Secrets.Get(layout.ServiceAccountKey)
	err := r.refresh()
	c.signers = r.cas
	return c, err
}

func (c *catchUp) ahead(have *plan.Have) bool {
	saved := plan.View{ID: c.view.ID, Generation: c.store.State.Generation, Marks: c.store.State.Marks}
	return saved.Behind(have)
}

// held reports whether the file comes from a server's datastore, and so may lag behind the host's others.
func (c holding) held() bool { return c.item.Bootstrap && c.member.Report.Have.Started }

// keys names what the file accepts, the one in use first.
func (c holding) keys() []string { return slices.Concat(c.file.Certs.KeyIDs(), c.file.Parts) }

// A position is how far a file has come from an old key to a new one.
type position int

const (
	nowhere position = iota
	onlyOld
	oldFirst
	newFirst
	oldGone
)

func positionOf(keys []string, old, next string) position {
	switch o, n := slices.Index(keys, old), slices.Index(keys, next); {
	case len(keys) == 0:
		return nowhere
	case o < 0:
		return oldGone
	case n < 0:
		return onlyOld
	case o < n:
		return oldFirst
	}
	return newFirst
}

// lists returns the leaders' files that list a subject's keys. ca names one of the subject CAs.
func (c *catchUp) lists(subject cadir.Subject, ca string) []holding {
	name := map[cadir.Subject]string{cadir.ServiceAccount: layout.ServiceAccountPub, cadir.Encryption: layout.EncryptionConfig}[subject]
	if name == layout.ServiceAccountPub && c.store.Layout.Secret(name) == nil {
		name = layout.ServiceAccountKey
	}
	return slices.DeleteFunc(c.copies(func(it *layout.Item) bool {
		if subject == cadir.CAs {
			return it.Kind == layout.Trust && it.CA == ca && !it.SignerOnly
		}
		return it.Kind == layout.Shared && it.Secret == name
	}), func(h holding) bool { return !c.leaders[h.member] || len(h.keys()) == 0 })
}

// furthest returns the most advanced position of the leaders' files.
func (c *catchUp) furthest(subject cadir.Subject, rot *cadir.Rotation) (at position) {
	consider := func(lists []holding, keys []string, switched bool) {
		if len(keys) < 2 {
			return
		}
		old, next := keys[0], keys[1]
		if switched {
			old, next = next, old
		}
		for _, h := range lists {
			if p := positionOf(h.keys(), old, next); p >= newFirst || !h.held() {
				at = max(at, p)
			}
		}
	}
	switched := rot.Phase == cadir.Switch && !rot.Abandoned
	switch subject {
	case cadir.CAs:
		for _, name := range rot.CAs {
			if ca := c.view.CAs[name]; ca != nil && len(ca.Also) > 0 {
				consider(c.lists(subject, name), plan.Certs{ca.Signer(), ca.Also[0]}.KeyIDs(), slices.Contains(rot.Switched, name))
			}
		}
	case cadir.ServiceAccount:
		if signing, other, err := (tokenRotor{c.store}).sides(); err == nil {
			consider(c.lists(subject, ""), []string{pki.KeyID(signing[0].Public()), pki.KeyID(other[0].Public())}, switched)
		}
	default:
		if rot.Key != "" {
			consider(c.lists(subject, ""), c.view.Secrets[layout.EncryptionConfig].Parts, switched)
		}
	}
	return at
}

// follow takes the steps that the hosts show to have been taken. A rotation ends once no host has anything left to do for it.
func (c *catchUp) follow(subject cadir.Subject) error {
	s := c.store
	rot := s.State.Rotations[subject]
	if rot == nil {
		return nil
	}
	take := func(action wire.Action) error {
		if action == wire.Advance {
			rot.Settled = s.Now.UTC()
		}
		return turn(s, &wire.Step{CASettings: c.CASettings, Action: action, Subject: subject, From: rot.Phase}, &wire.Stepped{})
	}
	at := c.furthest(subject, rot)
	var err error
	if !rot.Abandoned && (at == onlyOld || (at == oldFirst && rot.Phase == cadir.Switch)) {
		err = take(wire.Abandon)
	}
	if rot.Abandoned && at >= newFirst {
		return nil // They have begun another, and finish shows whether that can be adopted.
	}
	for err == nil && (rot.Phase == cadir.Trust && at >= newFirst || rot.Phase == cadir.Switch && (at == onlyOld || at == oldGone)) {
		err = take(wire.Advance)
	}
	if rot.Trusted.IsZero() && rot.Phase != cadir.Trust {
		rot.Trusted = s.Now.UTC()
	}
	if err == nil && rot.Phase == cadir.Drop && !slices.ContainsFunc(c.Hosts, func(m *member) bool { return !c.done(m, subject, rot) }) {
		err = take(wire.Advance)
	}
	return err
}

// done reports whether a host has finished the last phase of a rotation.
func (c *catchUp) done(m *member, subject cadir.Subject, rot *cadir.Rotation) bool {
	if len(m.Report.Have.Pending) > 0 {
		return false
	}
	return c.leaders[m] || !slices.ContainsFunc(m.bare.Items, func(it layout.Item) bool {
		return slices.Contains(rot.CAs, it.CA) || (subject != cadir.CAs && it.Kind == layout.Shared)
	})
}

// finish follows adoption. It has the directory resume the rotations that the hosts began after the copy was
// made, and stops if they would still get back a key that they have dropped.
func (c *catchUp) finish() error {
	s := c.store
	for _, row := range s.Layout.CAs {
		if err := c.resumeCA(row.Name); err != nil {
			return err
		}
	}
	if err := c.resumeTokens(); err != nil {
		return err
	}
	if err := c.refresh(); err != nil {
		return err
	}
	for _, row := range s.Layout.CAs {
		if ca := c.view.CAs[row.Name]; ca != nil {
			if err := c.uses(c.lists(cadir.CAs, row.Name), ca.Chain.KeyIDs(), ca.Also.KeyIDs()); err != nil {
				return err
			}
		}
	}
	for subject, name := range map[cadir.Subject]string{cadir.ServiceAccount: layout.ServiceAccountKey, cadir.Encryption: layout.EncryptionConfig} {
		if err := c.uses(c.lists(subject, ""), c.view.Secrets[name].Parts, nil); err != nil {
			return err
		}
	}
	for _, m := range c.Hosts {
		if have := m.Report.Have; have.StoreID == c.view.ID {
			s.CatchUp(have.Generation, have.Mark)
		}
	}
	s.Warn("the CA directory %s was an older copy. It has taken over the hosts' keys and etcd's revocations; repeat any revocation of another CA's certificates made since, and the tasks of etcd_cert and kubeconfig", s.Path)
	return nil
}

// uses fails if no leader's file accepts the key that the directory uses, which is the first of keys.
// A file from a datastore may lag, so there one of the keys that a rotation has beside it will do.
func (c *catchUp) uses(lists []holding, keys, beside []string) error {
	if len(lists) == 0 || len(keys) == 0 || slices.ContainsFunc(lists, func(h holding) bool {
		return slices.Contains(h.keys(), keys[0]) || (h.held() && len(plan.Without(beside, h.keys())) < len(beside))
	}) {
		return nil
	}
	return fmt.Errorf("%s has dropped the key that the CA directory %s uses, and the directory has given up the one that it has, so nothing is adopted. "+
		"Move the directory away, restore the newest backup in its place, and adopt again before any other change", lists[0], c.store.Path)
}

// resumeCA recognises a rotation in a CA's adopted file: the former signer beside the new one, or the reverse if the new one's key is lost.
func (c *catchUp) resumeCA(name string) error {
	s, was := c.store, c.signers[name]
	ca, err := s.CAs.Get(name)
	if was == nil || ca == nil || len(ca.Public.Also) > 0 {
		return err
	}
	forward := !pki.SameKey(was.Cert.PublicKey, ca.Cert.PublicKey)
	i := slices.IndexFunc(ca.Others, func(cert *x509.Certificate) bool {
		successor := strings.HasPrefix(cert.Subject.CommonName, s.Layout.CA(name).CommonName+"@") && !strings.HasSuffix(cert.Subject.CommonName, sign.OwnRootSuffix)
		return (forward && pki.SameKey(cert.PublicKey, was.Cert.PublicKey)) || (successor && !slices.Concat(was.Public.Chain, was.Public.Others).HasKey(cert))
	})
	rot := s.State.Rotations[cadir.CAs]
	if i < 0 {
		return nil
	}
	other := was.CA
	if !pki.SameKey(ca.Others[i].PublicKey, was.Cert.PublicKey) {
		other = &pki.CA{Cert: ca.Others[i]}
	}
	if rot == nil || rot.Phase == cadir.Drop {
		rot = resumed(s.Now, true)
		s.State.Rotations = with(s.State.Rotations, cadir.CAs, rot)
	}
	if rot.CAs = append(rot.CAs, name); forward {
		rot.Switched, rot.Abandoned = append(rot.Switched, name), false
	}
	if !s.Layout.KeepsWhole(name) {
		alone := *ca.CA
		alone.Others = unrelated(ca.Others, other)
		if err := s.CAs.Put(name, &alone, nil, change.Content); err != nil {
			return err
		}
		cross, err := sign.Cross(other, ca.Cert, s.Now)
		if cross != nil {
			err = s.Rotation.PutCross(name, cross)
		}
		if err != nil {
			return err
		}
	}
	return s.Rotation.PutOther(name, other)
}

// resumeTokens recognises a rotation in which a new key signs tokens, and the former is still accepted.
func (c *catchUp) resumeTokens() error {
	s := c.store
	if c.tokenKeys == nil || s.Has(store.Beside(tokenRotor{s}.path())) {
		return nil
	}
	was, _ := pki.ParseKeys(c.tokenKeys) // Secrets.Get has read it.
	signing, _, err := tokenRotor{s}.keys()
	if err != nil || pki.SameKey(signing[0].Public(), was[0].Public()) {
		return err
	}
	if accepted, err := inUse(s, layout.ServiceAccountKey); err != nil || !slices.Contains(accepted, pki.KeyID(was[0].Public())) {
		return err
	}
	s.State.Rotations = with(s.State.Rotations, cadir.ServiceAccount, resumed(s.Now, false))
	return s.Put(store.Beside(tokenRotor{s}.path()), c.tokenKeys, 0o600, change.Change{Reason: change.Content})
}

// resumed is a rotation that has only to bring the hosts to the key in use, and drop the other.
func resumed(now time.Time, abandoned bool) *cadir.Rotation {
	return &cadir.Rotation{Phase: cadir.Switch, Begun: now.UTC(), Trusted: now.UTC(), Abandoned: abandoned}
}
