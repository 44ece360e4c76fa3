package rotate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// Secrets replaces the keys that pki_rotate_secrets names, or both, or resumes what is under way.
func Secrets(ctx context.Context, job *site.Job) (*site.Result, error) {
	return operate(ctx, job, "rotate_secrets", rotateSecrets)
}

func holds(secrets ...string) func(*layout.Item) bool {
	return func(it *layout.Item) bool { return slices.Contains(secrets, it.Secret) }
}

func rotateSecrets(ctx context.Context, r *operation) error {
	if r.Cluster.Layout.Secret(layout.ServiceAccountKey) == nil {
		return fmt.Errorf("the layout %s has no shared secrets to replace; correct pki_layout, or use renew or rotate_ca", r.Cluster.Layout.Name)
	}
	if err := r.open(ctx, r.Look); err != nil {
		return err
	}
	tokens := tokenGate{r}
	// The service-account key comes last: its overlap leaves a rotation under way, and a
	// run that finds one only resumes it.
	courses := []*course{{
		subject: cadir.Encryption, title: "the encryption key", concerns: holds(layout.EncryptionConfig, layout.EncryptionState), gate: encryptionGate{r}.pass,
		phases: map[cadir.Phase]string{
			cadir.Trust:  "every API server can read with the new key",
			cadir.Switch: "the new key writes, and all Secrets are rewritten with it",
			cadir.Drop:   "the old key is dropped",
		},
	}, {
		subject: cadir.ServiceAccount, title: "the service-account key", concerns: holds(layout.ServiceAccountKey, layout.ServiceAccountPub), gate: tokens.pass,
		expect: wire.Expect{TokenKeys: true}, rest: tokens.rest(),
		phases: map[cadir.Phase]string{
			cadir.Trust:  "every API server accepts the new key's tokens",
			cadir.Switch: "the new key signs, and old tokens still work",
			cadir.Drop:   "the old key is dropped",
		},
	}}
	resuming := r.underWay(cadir.ServiceAccount) != nil
	for _, c := range courses {
		named, last := slices.Contains(r.secrets, string(c.subject)), r.CA.State.Rotated[c.subject]
		_, encrypted := r.CA.View.Secrets[layout.EncryptionConfig]
		switch {
		case len(r.secrets) > 0 && !named:
			continue
		case r.underWay(c.subject) != nil:
		case r.abandon:
			r.Say("No rotation of %s is under way, so there is none to abandon.", c.title)
			continue
		case r.olderThan > 0 && r.CA.Now.Sub(last) < r.olderThan:
			r.Say("The rotation of %s is not due: the last one ended on %s.", c.title, last.Format(time.DateOnly))
			continue
		case !named && resuming && r.olderThan == 0:
			continue
		default:
			if err := r.refuseUnkept(ctx, c); err != nil {
				return err
			}
			if !named && c.subject == cadir.Encryption && !encrypted {
				r.Say("Secrets are not encrypted, so there is no encryption key to replace.")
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
func (r *operation) refuseUnkept(ctx context.Context, c *course) error {
	servers := r.Where(func(m *roll.Member) bool { return m.Want.Host.Is(layout.ControlPlane) }).Names()
	surveys, _ := r.Survey(ctx, servers, nil) // One that does not answer holds up the rotation anyway.
	for _, name := range slices.DeleteFunc(servers, func(name string) bool { return surveys[name] == nil }) {
		for _, problem := range surveys[name].Plan.Unkept {
			if c.concerns(problem.Item) {
				return fmt.Errorf("the rotation of %s does not start: on %s, %s", c.title, name, problem.Message)
			}
		}
	}
	return ctx.Err()
}
