package rotate_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/core/cadir"
)

var (
	force         = vars{"pki_force": true}
	forceRestarts = vars{"pki_force": true, "pki_restart": "always"}
)

// restartingWorld is an etcdWorld whose members restart for every change.
func restartingWorld(t *testing.T) *world {
	w := etcdWorld(t)
	w.set(vars{"pki_restart": "always"})
	return w
}

func TestRenewRestartsOnlyWhatNeedsIt(t *testing.T) {
	t.Parallel()
	w := restartingWorld(t)
	before := w.Snapshot()
	if r := w.ok(rotate.Renew, nil); r.Hosts["a"].Changed || len(w.Differences(before)) > 0 {
		t.Fatalf("with nothing due, renew touched %q", w.Differences(before))
	}
	w.restarted()

	w.HostVars["b"]["pki_extra_sans"] = "b.example.com"
	if w.Site().Hosts["b"].Facts["pki_restart_needed"] != true {
		t.Fatal("site left no restart pending")
	}
	before = w.Snapshot()
	if r := w.ok(rotate.Renew, vars{"check": true}, "b: would restart etcd"); !r.Hosts["b"].Changed || len(w.Differences(before)) > 0 {
		t.Fatal("check mode reported no change, or made one")
	}
	w.restarted()
	if r := w.ok(rotate.Renew, nil); !r.Hosts["b"].Changed || r.Hosts["a"].Changed || r.Hosts["b"].Facts["pki_restart_needed"] != false {
		t.Fatalf("%+v", r.Hosts["b"])
	}
	w.restarted("b etcd")

	key := w.Read("app", "client.key")
	w.ok(rotate.Renew, vars{"pki_renew_before": "400d"})
	if w.restarted("a etcd", "b etcd", "c etcd"); bytes.Equal(key, w.Read("app", "client.key")) {
		t.Fatal("a client that was due kept its key")
	}
	w.Settled()
}

func TestRenewKeepsQuorum(t *testing.T) {
	t.Parallel()
	w := restartingWorld(t)
	w.Down["c"] = true
	w.fails(rotate.Renew, force, "would cost etcd its quorum", "c is unreachable")
	w.restarted()
	w.fails(rotate.Renew, vars{"pki_force": true, "pki_accept_downtime": true}, "c is unreachable")
	w.restarted("a etcd", "b etcd")

	// What is down goes first, and so makes room for the others.
	w.Down["c"] = false
	_ = w.servers[2].http.Close()
	w.ok(rotate.Renew, force)
	w.restarted("c etcd", "a etcd", "b etcd")

	// A health command that is simply wrong must not make healthy members look free to restart.
	w.fails(rotate.Renew, vars{"pki_force": true, "pki_health_command": "exit 3"}, "pki_health_command fails")
	w.restarted()

	lone := newWorld(t, "etcd", "etcd:a")
	lone.Site()
	lone.serve("etcd", "peer", "ca.crt", "a")
	lone.refuses(rotate.CAs, nil, "does not start", "pki_accept_downtime")
	lone.fails(rotate.Renew, forceRestarts, "pki_accept_downtime")
	lone.restarted()
}

func TestAMemberThatStaysSickGetsItsOldFiles(t *testing.T) {
	t.Parallel()
	w := restartingWorld(t)
	good, untouched := w.Read("b", "peer.key"), w.Read("c", "peer.key")
	// Two installs have piled up since b last started, and both must be undone.
	w.HostVars["b"]["pki_valid_for"], w.HostVars["b"]["pki_renew_before"] = "30d", "400d"
	w.Site()
	w.servers[1].broken = func() bool { return !bytes.Equal(w.Read("b", "peer.key"), good) }
	w.fails(rotate.Renew, vars{"pki_force": true, "pki_restart_timeout": "3s"}, "the run stops at b", "has its old files back, and runs with them")
	if w.restarted("a etcd", "b etcd", "b etcd"); !bytes.Equal(w.Read("c", "peer.key"), untouched) {
		t.Fatal("c was changed after the failure")
	}
}

func TestACommandThatRestartsNothingIsNoticed(t *testing.T) {
	t.Parallel()
	w := restartingWorld(t)
	w.HostVars["a"]["pki_restart_command"] = true
	w.fails(rotate.Renew, vars{"pki_force": true, "pki_restart_timeout": "1s"}, "the old process still listens")
	w.restarted()
}

func TestOneRunRestartsAtATime(t *testing.T) {
	t.Parallel()
	w := restartingWorld(t)
	job := w.Job()
	var second error
	w.Intercept = func(_, name string, args []byte) ([]byte, error) {
		if second == nil && name == "node.restart" {
			_, second = rotate.CAs(t.Context(), job)
		}
		return args, nil
	}
	w.ok(rotate.Renew, force)
	if w.Intercept = nil; second == nil || !strings.Contains(second.Error(), "holds the lease") {
		t.Fatalf("a second run at the same time: %v", second)
	}

	// A run on another controller leaves no sign here of being dead.
	lease := `{"id": "elsewhere", "holder": "renew on far", "until": "2999-01-01T00:00:00Z"}`
	if err := os.WriteFile(filepath.Join(w.CADir, cadir.LeaseFile), []byte(lease), 0o600); err != nil {
		t.Fatal(err)
	}
	w.refuses(rotate.Renew, force, "renew on far holds the lease", "pki_break_lease")
	w.ok(rotate.Renew, vars{"pki_force": true, "pki_break_lease": true})
	w.ok(rotate.Renew, force)
}

func TestBadVariablesChangeNothing(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	for name, value := range map[string]any{
		"pki_rotate_cas": "etcd/ca", "pki_rotate_secrets": []any{}, "pki_rotation_pause_after": "drop",
		"pki_restart_timeout": 300, "pki_restart_batch": 0, "pki_token_overlap": "soon", "pki_kubelet_dir": "pki", "pki_restart": "sometimes",
	} {
		w.refuses(rotate.CAs, vars{name: value}, name)
	}
	w.refuses(rotate.Secrets, nil, "has no shared secrets")
	w.refuses(rotate.Renew, vars{"pki_ca_dir": filepath.Join(w.Dir, "typo")}, "has no CA")
}
