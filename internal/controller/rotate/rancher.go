package rotate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// throughDatastore does the part of a phase that k3s and RKE2 servers which have started must do themselves.
func (r *run) throughDatastore(ctx context.Context, c *course, rot *cadir.Rotation) error {
	if c.subject != cadir.Encryption {
		return r.hand(ctx, c.concerns, r.stage)
	}
	if rot.Key != "" {
		return nil
	}
	if err := r.missing(); err != nil {
		return err
	}
	if !rot.Handed {
		if err := r.encrypt(ctx, rot); err != nil {
			return err
		}
	}
	return r.hand(ctx, c.concerns, nil)
}

// hand restarts the servers whose files lag behind the CA directory's, after put has brought
// their datastore up to date, and then the agents.
func (r *run) hand(ctx context.Context, handed func(*layout.Item) bool, put func(context.Context, *task) error) error {
	sc := scope{handed: handed}
	lagging := func(t *task) bool { return len(t.fetches) > 0 }
	tasks, err := r.agenda(ctx, sc)
	if err != nil || !slices.ContainsFunc(tasks, lagging) {
		return err
	}
	if err := r.missing(); err != nil {
		return err
	}
	if put != nil {
		if err := r.checkReleases(ctx, tasks); err != nil {
			return err
		}
	}
	if r.Check {
		r.say("Would hand the CAs to \"%s certificate rotate-ca\".", r.Cluster.Layout.Program)
		r.foretell(tasks, "")
		return nil
	}
	if put != nil {
		// Only a server that runs can take them, and each checks them against its own old files.
		i := slices.IndexFunc(tasks, func(t *task) bool { return lagging(t) && t.condition(layout.ServiceServer).State != wire.Down })
		if i >= 0 || !slices.ContainsFunc(tasks, func(t *task) bool { return t.member.vital() && !lagging(t) && t.survey.Report.Have.Started }) {
			t := tasks[max(i, slices.IndexFunc(tasks, lagging))]
			if err := put(ctx, t); err != nil {
				return fmt.Errorf("host %s: %w", t.name, err)
			}
		}
	}
	if err := r.roll(ctx, tasks, sc); err != nil {
		return err
	}
	surveys, failures := r.Survey(ctx, names(r.where((*member).vital)), nil)
	for name, s := range surveys {
		if i := slices.IndexFunc(s.Plan.Held, handed); i >= 0 {
			failures[name] = fmt.Errorf("it has restarted, but has not taken %s from its datastore; see its log", s.Plan.Held[i].Path)
		}
	}
	for name, err := range failures {
		r.behind[name] = err
	}
	return r.missing()
}

// checkReleases fails unless every server that has started can be handed CAs and keys.
func (r *run) checkReleases(ctx context.Context, tasks []*task) error {
	var servers []*member
	for _, t := range tasks {
		if t.survey.Report.Have.Started && slices.Contains(t.services, layout.ServiceServer) {
			servers = append(servers, t.member)
		}
	}
	failures := r.each("release", servers, func(m *member) error {
		_, err := ask(ctx, r, m, wire.Release{})
		return err
	})
	if len(failures) > 0 {
		return fmt.Errorf("these servers cannot be handed new CAs or keys:\n%s", strings.TrimSuffix(site.Explain(failures), "\n"))
	}
	return nil
}

func (r *run) stage(ctx context.Context, t *task) error {
	key, err := ask(ctx, r, t.member, wire.SealingKey{})
	if err != nil {
		return err
	}
	wish := &wire.SealWish{Host: t.name, Key: key.Answer}
	for _, it := range t.fetches {
		file := it.ID
		if it.CA != "" {
			file = r.Cluster.Layout.CA(it.CA).Key
		}
		if !slices.Contains(wish.Files, file) {
			wish.Files = append(wish.Files, file)
		}
	}
	out, err := r.step(ctx, wire.Step{Action: wire.Hold, Seal: wish})
	if err != nil {
		return err
	}
	if _, err = ask(ctx, r, t.member, wire.Stage{Sealed: out.Sealed}); err == nil {
		r.say("%s: ran %s certificate rotate-ca", t.name, r.Cluster.Layout.Program)
		return nil
	}
	for _, it := range t.fetches {
		if cert := t.survey.Report.Have.Files[it.Path].Cert(); cert != nil && r.CA.Now.After(cert.NotAfter) {
			return fmt.Errorf("%w. %s has expired, which may be why: only a server that still answers its own command can take a new CA. Run again once it does", err, it.Path)
		}
	}
	return err
}

// encrypt has the first API server take its own step, and copies the outcome into the CA directory.
func (r *run) encrypt(ctx context.Context, rot *cadir.Rotation) error {
	key := r.Cluster.Settings.RunKey
	public, err := key.Public()
	if err != nil {
		return err
	}
	// The command works on Nodes and Secrets, which a server with only etcd cannot.
	servers := r.where((*member).vital)
	r.examine(ctx, servers)
	first := servers[max(0, slices.IndexFunc(servers, func(m *member) bool { return m.status == nil || !m.status.NoAPI }))]
	sealed, err := ask(ctx, r, first, wire.Encrypt{Phase: rot.Phase, Salt: key.Salt(), SealTo: public})
	if err != nil {
		return fmt.Errorf("host %s: %w", first.name, err)
	}
	_, err = r.step(ctx, wire.Step{Action: wire.Receive, Subject: cadir.Encryption, From: rot.Phase, Sender: first.name, Sealed: sealed.Answer})
	return cmp.Or(err, r.look(ctx, false))
}

// handRenewedCAs gives started servers the CAs that pki_renew_ca has given a new end, in this run or an earlier one.
func (r *run) handRenewedCAs(ctx context.Context) error {
	var cas []string
	for _, row := range r.Cluster.Layout.CAs {
		if ca := r.CA.View.CAs[row.Name]; ca != nil && ca.Retired.HasKey(ca.Signer()) {
			cas = append(cas, row.Name)
		}
	}
	// Tokens follow the server CA's file, so no node may move before it is known that the servers have.
	if len(cas) == 0 || r.rotation(cadir.CAs) != nil || r.missing() != nil {
		return nil
	}
	r.expect.CAs, r.expect.Renewed = cas, true
	if r.CA.Outdated && !r.Check {
		// Once the CA directory has the new end, the servers' leaves wait until they have it too.
		tasks, err := r.agenda(ctx, scope{lenient: true})
		if err == nil {
			err = cmp.Or(r.missing(), r.checkReleases(ctx, tasks))
		}
		if err != nil {
			return fmt.Errorf("no CA is renewed: %w", err)
		}
		if _, err := r.Converge(ctx, r.Targets[:1], false); err != nil {
			return err
		}
		if err := r.look(ctx, false); err != nil {
			return err
		}
	}
	err := r.hand(ctx, func(it *layout.Item) bool { return slices.Contains(cas, it.CA) }, r.stage)
	if r.missing() != nil {
		r.expect.CAs = nil
	}
	return err
}
