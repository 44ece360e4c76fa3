package authority_test

import (
	"os"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

func TestMain(m *testing.M) {
	sitetest.InMemory()
	m.Run()
}

func cluster(t *testing.T) (*sitetest.Cluster, wire.CASettings) {
	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a,b")
	c.Site()
	return c, wire.CASettings{Path: c.CADir, Layout: layout.All()[0], RunKey: bundle.NewKey()}
}

// A controller takes the steps in order. The CA host does not count on that.
func TestAStepOutOfTurnChangesNothing(t *testing.T) {
	c, settings := cluster(t)
	step := func(action wire.Action, from cadir.Phase) (*wire.Stepped, error) {
		st := &wire.Step{CASettings: settings, Lease: cadir.Lease{ID: "run"}, Action: action, Subject: cadir.CAs, CAs: []string{"ca"}, From: from}
		return authority.Take(wire.Call{Now: time.Now()}, st)
	}
	refused := func(action wire.Action, from cadir.Phase, want string) {
		t.Helper()
		mt.Untouched(t, c.CADir, func() {
			if _, err := step(action, from); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s from %q: got %v, want %q", action, from, err, want)
			}
		})
	}
	refused(wire.Advance, "", "has changed under this run")
	mt.Must(step(wire.Begin, ""))
	for _, phase := range []cadir.Phase{cadir.Trust, cadir.Switch, cadir.Drop} {
		refused(wire.Advance, phase, "has not been seen to finish")
		refused("skip", phase, "is not a step")
		mt.Must(step(wire.Settle, phase))
		mt.Must(step(wire.Advance, phase))
		// A step that is sent twice must not pass two phases.
		refused(wire.Settle, phase, "has changed under this run")
	}
}

func TestACAIsNotRevoked(t *testing.T) {
	c, settings := cluster(t)
	root := mt.Must(pki.ParseCerts(mt.Must(os.ReadFile(c.CADir + "/ca.crt"))))[0]
	for version, isCA := range map[int]bool{3: true, 1: false} {
		root.Version, root.IsCA = version, isCA
		_, err := authority.RevokeIn(wire.Call{Now: time.Now()}, &wire.Revoke{CASettings: settings, Selection: wire.Selection{Certs: plan.Certs{root}}})
		if err == nil || !strings.Contains(err.Error(), "is a CA") {
			t.Errorf("version %d: got %v", version, err)
		}
	}
}

func TestOnlyOneRunHoldsTheLease(t *testing.T) {
	_, settings := cluster(t)
	now := time.Now()
	// take returns the run that stands in the way.
	take := func(action wire.Action, run, breaks string, at time.Time) cadir.Lease {
		if held := mt.Must(authority.Take(wire.Call{Now: at}, &wire.Step{CASettings: settings, Action: action, Lease: cadir.Lease{ID: run}, Break: breaks})).HeldBy; held != nil {
			return *held
		}
		return cadir.Lease{}
	}
	take(wire.Hold, "a", "", now)
	end := take(wire.Hold, "b", "", now).Until
	for i, c := range []struct {
		action              wire.Action
		run, breaks, heldBy string
		at                  time.Time
	}{
		{wire.LetGo, "b", "", "", now},
		{wire.Hold, "b", "", "a", end.Add(-time.Second)},
		{wire.Hold, "b", "an earlier run", "a", now},
		{wire.Hold, "b", "", "", end},
		{wire.Hold, "a", "", "b", end},
		{wire.Hold, "a", "b", "", end},
		{wire.LetGo, "a", "", "", end},
		{wire.Hold, "b", "", "", end},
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
		st := &wire.Step{CASettings: settings, Action: wire.Hold, Lease: cadir.Lease{ID: "run"}, Seal: &wire.SealWish{Host: "a", Key: to, Files: []string{file}}}
		if _, err := authority.Take(wire.Call{Now: time.Now()}, st); (err == nil) != sealed {
			t.Errorf("%s: %v", file, err)
		}
	}
}
