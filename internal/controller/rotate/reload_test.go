package rotate_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

func pending(r *site.Result, host string) string {
	return fmt.Sprint(r.Hosts[host].Facts["pki_restart_services"])
}

// renewed fails unless the run gives just these hosts another key.
func (w *world) renewed(file string, run func(), hosts ...string) {
	w.t.Helper()
	before := map[string][]byte{}
	for _, s := range w.servers {
		before[s.host] = w.Read(s.host, file)
	}
	run()
	for host, old := range before {
		if changed := !bytes.Equal(old, w.Read(host, file)); changed != slices.Contains(hosts, host) {
			w.t.Fatalf("%s of %s has changed: %t", file, host, changed)
		}
	}
}

func TestAServerThatTakesItsFilesIsNotRestarted(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	w.HostVars["app"]["pki_restart_command"] = w.command("$PKI_SERVICES", func(services string) error { return w.restart("app", services) })
	w.HostVars["b"]["pki_extra_sans"] = "b.example.com"
	for _, extra := range []vars{{"check": true}, nil} {
		if r := w.ok(site.Site, extra); !r.Hosts["b"].Changed || r.Hosts["b"].Facts["pki_restart_needed"] != false {
			t.Fatalf("with %v, site says %+v", extra, r.Hosts["b"])
		}
	}
	w.ok(rotate.Renew, vars{"pki_force": true, "check": true}, "a, b, c: etcd would take the new files without a restart", "app: would restart client")
	w.renewed("peer.key", func() {
		w.ok(rotate.Renew, force, "a, b, c: etcd took the new files without a restart", "a, b, c: pki_restart_command is skipped for etcd")
	}, "a", "b", "c")
	w.restarted("app client")
	if r := w.ok(site.Undo, nil); pending(r, "a") != "[]" || pending(r, "app") != "[client]" {
		t.Fatalf("after undo, a has %s pending and app %s", pending(r, "a"), pending(r, "app"))
	}
}

func TestKubeadmRestartsOnlyWhatEmbedsItsPair(t *testing.T) {
	t.Parallel()
	w := kubeadmWorld(t)
	w.ok(rotate.Renew, force)
	w.restarted("a kube-controller-manager kube-scheduler kubelet", "b kube-controller-manager kube-scheduler kubelet", "n kubelet")
}

func TestWhatCannotBeLeftToReloadIsRestarted(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*world){
		"it is not seen": func(w *world) { w.HostVars["b"]["pki_endpoints"], w.lenient = []any{}, true },
		"it keeps its pair": func(w *world) {
			w.servers[1].keep(must(tls.LoadX509KeyPair(w.Path("b", "peer.crt"), w.Path("b", "peer.key"))))
		},
		"the user says so":   func(w *world) { w.HostVars["b"]["pki_restart"] = "always" },
		"its files are lost": func(w *world) { w.Write("b", "server.crt", nil) },
		"it is revoked": func(w *world) {
			s := must(store.Open(w.CADir, store.Options{Now: time.Now()}))
			defer s.Close()
			must(authority.Revoke(s, wire.Selection{Serials: []string{pki.Serial(w.certs("b", "peer.crt")[0])}}))
			if err := s.Commit(); err != nil {
				w.t.Fatal(err)
			}
		},
		"it is about to end": func(w *world) {
			w.HostVars["b"]["pki_valid_for"], w.HostVars["b"]["pki_renew_before"] = "50s", "400d"
			w.Site()
			delete(w.HostVars["b"], "pki_valid_for")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := etcdWorld(t)
			spoil(w)
			w.ok(rotate.Renew, force)
			w.restarted("b etcd")
		})
	}
}

func TestAMemberThatIsAwayLetsTheOthersRenew(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	w.Down["c"] = true
	w.renewed("peer.key", func() { w.fails(rotate.Renew, force, "c is unreachable") }, "a", "b")
	w.restarted()

	// Only the restarts wait, and stay on record.
	w.renewed("peer.key", func() {
		w.fails(rotate.Renew, forceRestarts, "the restart of etcd is put off", "would cost etcd its quorum")
	}, "a", "b")
	w.restarted()
	w.Down["c"] = false
	w.ok(rotate.Renew, nil)
	w.restarted("a etcd", "b etcd")

	// Its host answers, but the member does not come back.
	w.servers[2].broken, w.lenient = func() bool { return true }, true
	_ = w.servers[2].http.Close()
	w.renewed("peer.key", func() {
		w.fails(rotate.Renew, vars{"pki_force": true, "pki_restart_timeout": "1s"}, "It keeps its new files")
	}, "a", "b", "c")
	w.restarted("c etcd")
}

func TestRenewFailsWhenTheCAIsAboutToEnd(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "etcd", "etcd:a")
	w.set(vars{"pki_ca_valid_for": "2d"})
	w.Site()
	w.serve("etcd", "peer", "ca.crt", "a")
	w.renewed("peer.key", func() { w.fails(rotate.Renew, force, "the CA ca ends on", "pki_renew_ca") }, "a")
	w.ok(rotate.Renew, vars{"pki_audit_critical": "1d"})
	w.ok(rotate.Renew, vars{"pki_renew_ca": true, "pki_ca_valid_for": "1y", "pki_accept_downtime": true})
}
