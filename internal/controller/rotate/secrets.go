package rotate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// Secrets replaces the keys that pki_rotate_secrets names, or both, or resumes what is under way.
func Secrets(ctx context.Context, job *site.Job) (*site.Result, error) {
	return operation(ctx, job, "rotate_secrets", (*run).rotateSecrets)
}

func holds(secrets ...string) func(*layout.Item) bool {
	return func(it *layout.Item) bool { return slices.Contains(secrets, it.Secret) }
}

func (r *run) rotateSecrets(ctx context.Context) error {
	if r.Cluster.Layout.Secret(layout.ServiceAccountKey) == nil {
		return fmt.Errorf("the layout %s has no shared secrets to replace; correct pki_layout, or use renew or rotate_ca", r.Cluster.Layout.Name)
	}
	if err := r.open(ctx, false); err != nil {
		return err
	}
	// The service-account key comes last: its overlap leaves a rotation under way, and a
	// run that finds one only resumes it.
	courses := []*course{{
		subject: cadir.Encryption, title: "the encryption key", concerns: holds(layout.EncryptionConfig, layout.EncryptionState), gate: r.gateEncryption,
		phases: map[cadir.Phase]string{
			cadir.Trust:  "every API server can read with the new key",
			cadir.Switch: "the new key writes, and all Secrets are rewritten with it",
			cadir.Drop:   "the old key is dropped",
		},
	}, {
		subject: cadir.ServiceAccount, title: "the service-account key", concerns: holds(layout.ServiceAccountKey, layout.ServiceAccountPub), gate: r.gateTokens,
		expect: wire.Expect{TokenKeys: true},
		phases: map[cadir.Phase]string{
			cadir.Trust:  "every API server accepts the new key's tokens",
			cadir.Switch: "the new key signs, and old tokens still work",
			cadir.Drop:   "the old key is dropped",
		},
	}}
	resuming := r.rotation(cadir.ServiceAccount) != nil
	for _, c := range courses {
		named, last := slices.Contains(r.secrets, string(c.subject)), r.CA.State.Rotated[c.subject]
		_, encrypted := r.CA.View.Secrets[layout.EncryptionConfig]
		switch {
		case len(r.secrets) > 0 && !named:
			continue
		case r.rotation(c.subject) != nil:
		case r.abandon:
			r.say("No rotation of %s is under way, so there is none to abandon.", c.title)
			continue
		case r.olderThan > 0 && r.CA.Now.Sub(last) < r.olderThan:
			r.say("The rotation of %s is not due: the last one ended on %s.", c.title, last.Format(time.DateOnly))
			continue
		case !named && resuming && r.olderThan == 0:
			continue
		default:
			if err := r.refuseUnkept(ctx, c); err != nil {
				return err
			}
			if !named && c.subject == cadir.Encryption && !encrypted {
				r.say("Secrets are not encrypted, so there is no encryption key to replace.")
				continue
			}
		}
		if err := r.rotate(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// refuseUnkept keeps a rotation from replacing a key, or finding none, while the API servers use another.
func (r *run) refuseUnkept(ctx context.Context, c *course) error {
	servers := names(r.where(func(m *member) bool { return m.want.Host.Is(layout.ControlPlane) }))
	surveys, _ := r.Survey(ctx, servers, nil) // One that does not answer holds up the rotation anyway.
	for _, name := range slices.DeleteFunc(servers, func(name string) bool { return surveys[name] == nil }) {
		for _, problem := range surveys[name].Plan.Unkept {
			if c.concerns(problem.Item) {
				return fmt.Errorf("the rotation of %s does not start: on %s, %s", c.title, name, problem.Msg)
			}
		}
	}
	return ctx.Err()
}

// gateEncryption rewrites all that the old key protects, and makes sure that nothing is left under it.
func (r *run) gateEncryption(ctx context.Context, settled *wire.Stepped) error {
	switch rot := settled.Rotation; {
	case rot.Phase == cadir.Trust:
		return cmp.Or(r.accept(r.inquire(ctx, wire.Inquire{}, controlPlaneNode)), ctx.Err())
	case rot.Key == "":
		return nil // The distribution's own command does both.
	}
	for _, resource := range settled.Resources {
		total := 0
		for req := (wire.Rewrite{Resource: resource}); ; {
			r.progress("rewrite %s: %d so far", resource, total)
			if err := r.hold(ctx); err != nil {
				return err
			}
			answer, err := askAPI(ctx, r, req)
			if err != nil {
				return fmt.Errorf("the %s could not be rewritten: %w", resource, err)
			}
			if total, req.Cursor = total+answer.Count, answer.Cursor; len(req.Cursor) == 0 {
				break
			}
		}
		r.say("Rewrote %d %s.", total, resource)
	}
	found, err := r.scanEtcd(ctx, settled.Prefixes)
	switch {
	case len(found) > 0:
		// This is not the user's to accept: such a value makes every list of its resource fail.
		return fmt.Errorf("etcd still holds values under the old key, such as %s; see that every API server reads the encryption configuration and has restarted, and run again",
			words.List(found))
	case err == nil:
		r.say("No value in etcd needs the old key.")
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	// A server's listener is what has shown that it restarted, and so writes with the new key.
	unseen := r.where(func(m *member) bool {
		return m.want.Host.Is(layout.ControlPlane) && !m.condition(layout.ServiceAPIServer).Seen && !m.condition(layout.ServiceServer).Seen
	})
	if len(unseen) > 0 {
		return r.accept([]dependent{{"unknown/etcd", fmt.Sprintf("Secrets that may still need the old key: etcd cannot be read (%v), and the API servers of %s were not seen to restart; name them in pki_endpoints",
			err, words.List(names(unseen)))}})
	}
	r.Warn(fmt.Sprintf("the API server took every rewrite, but etcd was not read to confirm it: %v", err))
	return nil
}

// scanEtcd returns some of the keys whose values start with one of the prefixes.
func (r *run) scanEtcd(ctx context.Context, prefixes []string) (found []string, err error) {
	err = errors.New("the inventory has none of its members")
	for _, m := range r.where(func(m *member) bool { return m.status != nil && m.status.Etcd }) {
		for req := (wire.Scan{Prefixes: prefixes}); ; {
			if err := r.hold(ctx); err != nil {
				return nil, err
			}
			var reply *wire.Reply[wire.Scanned]
			if reply, err = ask(ctx, r, m, req); err != nil {
				break
			}
			if req.Cursor = reply.Answer.Next; len(reply.Answer.Found) > 0 || len(req.Cursor) == 0 {
				return reply.Answer.Found, nil
			}
		}
	}
	return nil, err
}
