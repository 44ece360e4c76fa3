package authority_test

import (
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/authority"
	"github.com/certwright/certwright/internal/bundle"
	"github.com/certwright/certwright/internal/fleet/fleettest"
	mt "github.com/certwright/certwright/internal/moduletest"
	"github.com/certwright/certwright/internal/store"
)

func TestMain(m *testing.M) {
	fleettest.InMemory()
	m.Run()
}

func cluster(t *testing.T) (*fleettest.Cluster, authority.Settings) {
	c := fleettest.New(t, t.TempDir(), "etcd", "etcd:a,b")
	c.Site()
	return c, authority.Settings{Path: c.CADir, Layout: "etcd", RunKey: bundle.NewKey()}
}

// A controller takes the steps in order. The CA host does not count on that.
func TestAStepOutOfTurnChangesNothing(t *testing.T) {
	c, settings := cluster(t)
	step := func(action authority.Action, from store.Phase) (*authority.Stepped, error) {
		st := &authority.Step{Settings: settings, Lease: store.Lease{ID: "run"}, Action: action, Subject: store.CAs, CAs: []string{"ca"}, From: from}
		return authority.Take(st, false, time.Now())
	}
	refused := func(action authority.Action, from store.Phase, want string) {
		t.Helper()
		mt.Untouched(t, c.CADir, func() {
			if _, err := step(action, from); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s from %q: got %v, want %q", action, from, err, want)
			}
		})
	}
	refused(authority.Advance, "", "has changed under this run")
	mt.Must(step(authority.Begin, ""))
	for _, phase := range []store.Phase{store.Trust, store.Switch, store.Drop} {
		refused(authority.Advance, phase, "has not been seen to finish")
		refused("skip", phase, "is not a step")
		mt.Must(step(authority.Settle, phase))
		mt.Must(step(authority.Advance, phase))
		// A step that is sent twice must not pass two phases.
		refused(authority.Settle, phase, "has changed under this run")
	}
}

func TestOnlyOneRunHoldsTheLease(t *testing.T) {
	_, settings := cluster(t)
	now := time.Now()
	// take returns the run that stands in the way.
	take := func(action authority.Action, run, breaks string, at time.Time) store.Lease {
		if held := mt.Must(authority.Take(&authority.Step{Settings: settings, Action: action, Lease: store.Lease{ID: run}, Break: breaks}, false, at)).HeldBy; held != nil {
			return *held
		}
		return store.Lease{}
	}
	take(authority.Hold, "a", "", now)
	end := take(authority.Hold, "b", "", now).Until
	for i, c := range []struct {
		action              authority.Action
		run, breaks, heldBy string
		at                  time.Time
	}{
		{authority.Release, "b", "", "", now},
		{authority.Hold, "b", "", "a", end.Add(-time.Second)},
		{authority.Hold, "b", "an earlier run", "a", now},
		{authority.Hold, "b", "", "", end},
		{authority.Hold, "a", "", "b", end},
		{authority.Hold, "a", "b", "", end},
		{authority.Release, "a", "", "", end},
		{authority.Hold, "b", "", "", end},
	} {
		if got := take(c.action, c.run, c.breaks, c.at).ID; got != c.heldBy {
			t.Fatalf("step %d, %s by %s: it is held by %q, want %q", i, c.action, c.run, got, c.heldBy)
		}
	}
}

func TestOnlyKeysForADatastoreAreSealed(t *testing.T) {
	_, settings := cluster(t)
	to := mt.Must(bundle.NewKey().Public())
	for file, sealed := range map[string]bool{"ca.key": true, "ledger.jsonl": false, "../host1/etc/etcd/pki/peer.key": false} {
		st := &authority.Step{Settings: settings, Action: authority.Hold, Lease: store.Lease{ID: "run"}, Seal: &authority.SealWish{Host: "a", Key: to, Files: []string{file}}}
		if _, err := authority.Take(st, false, time.Now()); (err == nil) != sealed {
			t.Errorf("%s: %v", file, err)
		}
	}
}
