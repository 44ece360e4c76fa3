package rotate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// A datastore is where k3s and RKE2 servers keep their CAs and keys once they have started.
// They take their files from it at each start, so a change goes through their own commands.
type datastore struct{ *roll.Roller }

// carryOut does the part of a phase that the servers must do themselves.
func (d datastore) carryOut(ctx context.Context, c *course, rot *cadir.Rotation) error {
	if c.subject != cadir.Encryption {
		return d.hand(ctx, c.concerns, d.stage)
	}
	if rot.Key != "" {
		return nil
	}
	if err := d.Missing(); err != nil {
		return err
	}
	if !rot.Handed {
		if err := d.encrypt(ctx, rot); err != nil {
			return err
		}
	}
	return d.hand(ctx, c.concerns, nil)
}

// hand restarts the servers whose files lag behind the CA directory's, after put has brought
// their datastore up to date, and then the agents.
func (d datastore) hand(ctx context.Context, handed func(*layout.Item) bool, put func(context.Context, *roll.Task) error) error {
	sc := roll.Scope{Handed: handed}
	lagging := func(t *roll.Task) bool { return len(t.Fetches) > 0 }
	tasks, err := d.Agenda(ctx, sc)
	if err != nil || !slices.ContainsFunc(tasks, lagging) {
		return err
	}
	if err := d.Missing(); err != nil {
		return err
	}
	if put != nil {
		if err := d.checkReleases(ctx, tasks); err != nil {
			return err
		}
	}
	if d.Check {
		d.Say("Would hand the CAs to \"%s certificate rotate-ca\".", d.Cluster.Layout.Program)
		d.Foretell(tasks, "")
		return nil
	}
	if put != nil {
		// Only a server that runs can take them, and each checks them against its own old files.
		i := slices.IndexFunc(tasks, func(t *roll.Task) bool { return lagging(t) && t.Condition(layout.ServiceServer).State != wire.Down })
		if i >= 0 || !slices.ContainsFunc(tasks, func(t *roll.Task) bool { return t.Vital() && !lagging(t) && t.Survey.Report.Have.Started }) {
			t := tasks[max(i, slices.IndexFunc(tasks, lagging))]
			if err := put(ctx, t); err != nil {
				return fmt.Errorf("host %s: %w", t.Name, err)
			}
		}
	}
	if err := d.Roll(ctx, tasks, sc); err != nil {
		return err
	}
	surveys, failures := d.Survey(ctx, d.Where((*roll.Member).Vital).Names(), nil)
	for name, s := range surveys {
		if i := slices.IndexFunc(s.Plan.Held, handed); i >= 0 {
			failures[name] = fmt.Errorf("it has restarted, but has not taken %s from its datastore; see its log", s.Plan.Held[i].Path)
		}
	}
	maps.Copy(d.Behind, failures)
	return d.Missing()
}

// checkReleases fails unless every server that has started can be handed CAs and keys.
func (d datastore) checkReleases(ctx context.Context, tasks []*roll.Task) error {
	var servers roll.Members
	for _, t := range tasks {
		if t.Survey.Report.Have.Started && slices.Contains(t.Services, layout.ServiceServer) {
			servers = append(servers, t.Member)
		}
	}
	_, failures := roll.AskEach(ctx, d.Fleet, "release", servers, roll.Plain[wire.CheckRelease])
	if len(failures) > 0 {
		return fmt.Errorf("these servers cannot be handed new CAs or keys:\n%s", site.Explain(failures))
	}
	return nil
}

func (d datastore) stage(ctx context.Context, t *roll.Task) error {
	key, err := roll.Ask(ctx, d.Fleet, t.Member, wire.SealingKey{})
	if err != nil {
		return err
	}
	wish := &wire.SealWish{Host: t.Name, Key: key.Answer}
	for _, it := range t.Fetches {
		file := it.ID
		if it.CA != "" {
			file = d.Cluster.Layout.CA(it.CA).Key
		}
		if !slices.Contains(wish.Files, file) {
			wish.Files = append(wish.Files, file)
		}
	}
	out, err := d.Lease.Step(ctx, wire.Step{Action: wire.Hold, Seal: wish})
	if err != nil {
		return err
	}
	if _, err = roll.Ask(ctx, d.Fleet, t.Member, wire.StageCAs{Sealed: out.Sealed}); err == nil {
		d.Say("%s: ran %s certificate rotate-ca", t.Name, d.Cluster.Layout.Program)
		return nil
	}
	for _, it := range t.Fetches {
		if cert := t.Survey.Report.Have.Files[it.Path].Cert(); cert != nil && d.CA.Now.After(cert.NotAfter) {
			return fmt.Errorf("%w. %s has expired, which may be why: only a server that still answers its own command can take a new CA. Run again once it does", err, it.Path)
		}
	}
	return err
}

// encrypt has the first API server take its own step, and copies the outcome into the CA directory.
func (d datastore) encrypt(ctx context.Context, rot *cadir.Rotation) error {
	key := d.Settings.RunKey
	public, err := key.Public()
	if err != nil {
		return err
	}
	// The command works on Nodes and Secrets, which a server with only etcd cannot.
	servers := d.Where((*roll.Member).Vital)
	d.Examine(ctx, servers)
	first := servers[max(0, slices.IndexFunc(servers, func(m *roll.Member) bool { return m.Status == nil || !m.Status.NoAPI }))]
	sealed, err := roll.Ask(ctx, d.Fleet, first, wire.StepEncryption{Phase: rot.Phase, Salt: key.Salt(), SealTo: public})
	if err != nil {
		return fmt.Errorf("host %s: %w", first.Name, err)
	}
	_, err = d.Lease.Step(ctx, wire.Step{Action: wire.Receive, Subject: cadir.Encryption, From: rot.Phase, Sender: first.Name, Sealed: sealed.Answer})
	return cmp.Or(err, d.Look(ctx))
}

// handRenewedCAs gives started servers the CAs that pki_renew_ca has given a new end, in this run or an earlier one.
// It returns what the rest of the renewal may expect of them.
func (r *operation) handRenewedCAs(ctx context.Context) (wire.Expect, error) {
	if !r.Cluster.Layout.Datastore {
		return wire.Expect{}, nil
	}
	var cas []string
	for _, row := range r.Cluster.Layout.CAs {
		if ca := r.CA.View.CAs[row.Name]; ca != nil && ca.Retired.HasKey(ca.Signer()) {
			cas = append(cas, row.Name)
		}
	}
	// Tokens follow the server CA's file, so no node may move before it is known that the servers have.
	if len(cas) == 0 || r.underWay(cadir.CAs) != nil || r.Missing() != nil {
		return wire.Expect{}, nil
	}
	expect := wire.Expect{CAs: cas, Renewed: true}
	err := datastore{r.Roller(expect)}.renew(ctx, cas)
	if r.Missing() != nil {
		expect.CAs = nil
	}
	return expect, err
}

func (d datastore) renew(ctx context.Context, cas []string) error {
	if d.CA.Outdated && !d.Check {
		// Once the CA directory has the new end, the servers' leaves wait until they have it too.
		tasks, err := d.Agenda(ctx, roll.Scope{Lenient: true})
		if err == nil {
			err = cmp.Or(d.Missing(), d.checkReleases(ctx, tasks))
		}
		if err != nil {
			return fmt.Errorf("no CA is renewed: %w", err)
		}
		if _, err := d.Converge(ctx, d.Targets[:1], false); err != nil {
			return err
		}
		if err := d.Look(ctx); err != nil {
			return err
		}
	}
	return d.hand(ctx, func(it *layout.Item) bool { return slices.Contains(cas, it.CA) }, d.stage)
}
