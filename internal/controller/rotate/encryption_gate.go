package rotate

import (
	"context"
	"errors"
	"fmt"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
)

// An encryptionGate keeps the old encryption key for as long as a stored value needs it.
type encryptionGate struct{ *operation }

// pass rewrites all that the old key protects, and makes sure that nothing is left under it.
func (g encryptionGate) pass(ctx context.Context, settled *wire.Stepped) error {
	switch rot := settled.Rotation; {
	case rot.Phase == cadir.Trust:
		return g.allServersKnown(ctx)
	case rot.Key == "":
		return nil // The distribution's own command does both.
	}
	for _, resource := range settled.Resources {
		total := 0
		for req := (wire.Rewrite{Resource: resource}); ; {
			g.Announce("rewrite %s: %d so far", resource, total)
			if err := g.Lease.Hold(ctx); err != nil {
				return err
			}
			answer, err := roll.AskAPI(ctx, g.Fleet, req)
			if err != nil {
				return fmt.Errorf("the %s could not be rewritten: %w", resource, err)
			}
			if total, req.Cursor = total+answer.Count, answer.Cursor; len(req.Cursor) == 0 {
				break
			}
		}
		g.Say("Rewrote %d %s.", total, resource)
	}
	found, err := g.scanEtcd(ctx, settled.Prefixes)
	switch {
	case len(found) > 0:
		// This is not the user's to accept: such a value makes every list of its resource fail.
		return fmt.Errorf("etcd still holds values under the old key, such as %s; see that every API server reads the encryption configuration and has restarted, and run again",
			words.List(found))
	case err == nil:
		g.Say("No value in etcd needs the old key.")
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	// A server's listener is what has shown that it restarted, and so writes with the new key.
	unseen := g.Where(func(m *roll.Member) bool {
		return m.Want.Host.Is(layout.ControlPlane) && !m.Condition(layout.ServiceAPIServer).Seen && !m.Condition(layout.ServiceServer).Seen
	})
	if len(unseen) > 0 {
		return g.accept([]dependent{{"unknown/etcd", fmt.Sprintf("Secrets that may still need the old key: etcd cannot be read (%v), and the API servers of %s were not seen to restart; name them in pki_endpoints",
			err, words.List(unseen.Names()))}})
	}
	g.Warn(fmt.Sprintf("the API server took every rewrite, but etcd was not read to confirm it: %v", err))
	return nil
}

// scanEtcd returns some of the keys whose values start with one of the prefixes.
func (g encryptionGate) scanEtcd(ctx context.Context, prefixes []string) (found []string, err error) {
	err = errors.New("the inventory has none of its members")
	for _, m := range g.Where(func(m *roll.Member) bool { return m.Status != nil && m.Status.Etcd }) {
		for req := (wire.ScanEtcd{Prefixes: prefixes}); ; {
			if err := g.Lease.Hold(ctx); err != nil {
				return nil, err
			}
			var reply *wire.Reply[wire.Scanned]
			if reply, err = roll.Ask(ctx, g.Fleet, m, req); err != nil {
				break
			}
			if req.Cursor = reply.Answer.Next; len(reply.Answer.Found) > 0 || len(req.Cursor) == 0 {
				return reply.Answer.Found, nil
			}
		}
	}
	return nil, err
}
