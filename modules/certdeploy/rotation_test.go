package certdeploy_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	. "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
)

// listen serves a member's files as they were at the last restart.
func (w *world) listen(member string) (address string, restart func()) {
	var loaded atomic.Pointer[tls.Config]
	restart = func() {
		cas := x509.NewCertPool()
		cas.AppendCertsFromPEM(Must(os.ReadFile(w.file(member, "ca.crt"))))
		pair := Must(tls.LoadX509KeyPair(w.file(member, "server.crt"), w.file(member, "server.key")))
		loaded.Store(&tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: cas, ClientAuth: tls.RequireAndVerifyClientCert})
	}
	restart()
	server := httptest.NewUnstartedServer(nil)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return loaded.Load(), nil }}
	server.StartTLS()
	w.Cleanup(server.Close)
	return server.Listener.Addr().String(), restart
}

func (w *world) refused(phase string, options []any, texts ...string) {
	w.Helper()
	Untouched(w.T, w.dir, func() { w.clusterCA(append(options, "rotation", phase)...).Fails(texts...) })
}

func (w *world) repeated(phases ...string) {
	w.Helper()
	for _, phase := range phases {
		Untouched(w.T, w.dir, func() { w.clusterCA("rotation", phase).Did() })
	}
}

func TestRotationWaitsForFilesAndRestarts(t *testing.T) {
	w := newWorld(t)
	w.refused("trust", nil, "has no CA")
	w.clusterCA().OK()
	w.serve("server", "client")
	address, restart := w.listen("server")
	deploy := func() *Result { return w.deploy("server", "endpoints", address) }
	deploy().Did()
	first := Must(pki.ParseCerts(Must(os.ReadFile(w.file("server", "ca.crt")))))[0]
	confirmed := []any{"restarted", "client"}

	w.refused("switch", nil, "the next one", "is trust")
	w.refused("trust", []any{"rotate_cas", []string{}}, "rotate_cas is an empty list")
	w.clusterCA("rotation", "trust").OK()
	w.repeated("trust", "")
	w.refused("drop", nil, "is switch")
	w.refused("switch", []any{"restarted", "client,server"}, "client: ", "server: ", "does not trust the new CA")
	deploy().Fails("earlier phase")
	w.serve("client")
	w.issue("server")
	deploy().Did("ca.crt:content")
	w.refused("switch", confirmed, "server: ", "does not accept the new CA yet")
	if !deploy().Warns("handlers run").Changed {
		t.Error("a restart that was missed is not asked for again")
	}
	restart()
	w.refused("switch", nil, "client: ", "has no endpoints")

	w.clusterCA(append(confirmed, "rotation", "switch")...).OK()
	w.repeated("trust", "switch")
	w.refused("drop", confirmed, "still has a certificate")
	w.serve("client")
	w.issue("server")
	deploy().OK()
	w.refused("drop", confirmed, "still serves an earlier certificate")
	restart()
	deploy().Did()

	w.clusterCA(append(confirmed, "rotation", "drop")...).OK()
	w.repeated("switch", "drop")
	w.refused("trust", nil, "still trusts the old CA")
	w.serve("client")
	w.issue("server")
	deploy().OK()
	waiting := func() string {
		return fmt.Sprint(w.clusterCA(append(confirmed, "rotation", "drop")...).Did().Values["waiting_for"])
	}
	if waiting() == "map[]" {
		t.Error("a server that still accepts the old CA has finished")
	}
	if restart(); waiting() != "map[]" {
		t.Errorf("all have finished, but the rotation waits for %s", waiting())
	}
	if last := Must(pki.ParseCerts(Must(os.ReadFile(w.file("server", "ca.crt"))))); len(last) != 1 || pki.SameKey(last[0].PublicKey, first.PublicKey) {
		t.Errorf("the member trusts %d CAs, or the old one", len(last))
	}
	if r := w.clusterCA("rotation", "trust").OK(); r.Values["rotation"] != "trust" {
		t.Errorf("no second rotation begins: %s", r.Text)
	}
}

func TestRotationAndThoseWhoLeftOrNeverCame(t *testing.T) {
	w := newWorld(t)
	w.clusterCA().OK()
	w.serve("stays", "lost", "removed")
	w.issue("fetched")
	w.clusterCA("rotation", "trust").OK()
	w.serve("stays")
	w.issue("removed", "state", "absent")
	w.refused("switch", []any{"restarted", "stays"}, "lost: ")
	w.clusterCA("rotation", "switch", "restarted", "stays", "skip_members", "lost").OK()
	w.serve("stays")

	// The certificates of the old CA are known from the ledger, whoever took them away.
	w.refused("drop", []any{"restarted", "stays,fetched"}, "fetched: ", "lost: ", "is from the old CA")
	w.issue("fetched")
	w.refused("drop", []any{"restarted", "stays", "skip_members", "lost"}, "fetched: ", "has not gone through cert_deploy")
	w.clusterCA("rotation", "drop", "restarted", "stays,fetched", "skip_members", "lost").OK()
	w.serve("stays")
}

func TestRestoredCAHostDoesNotTakeAMemberBack(t *testing.T) {
	w := newWorld(t)
	w.clusterCA().OK()
	w.serve("a")
	backup := filepath.Join(w.dir, "backup")
	Must(0, os.CopyFS(backup, os.DirFS(w.ca)))
	w.clusterCA("rotation", "trust").OK()
	w.serve("a")
	w.ca = backup
	Untouched(t, w.dir, func() { w.deploy("a").Fails("ca.crt trusts") })
}

func TestRotationOfAControlPlane(t *testing.T) {
	w := newWorld(t)
	w.clusterCA("layout", "kubeadm", "key_type", "ecdsa-p256").OK()
	issuing := Args{"ca_path": w.ca, "key_type": "ecdsa-p256"}
	certificates := func() {
		for ca, file := range map[string]string{"kubernetes": "ca.crt", "front-proxy": "front-proxy-ca.crt", "etcd": "etcd/ca.crt"} {
			w.module("certificate", issuing.With("name", "cp", "ca", ca, "ca_file", file, "file", ca+"-client", "usage", "client", "privileged", true)).OK()
		}
		w.deploy("cp").OK()
	}
	kubeconfig := func() {
		r := w.module("kubeconfig", issuing.With("dest", filepath.Join(w.dir, "jo.conf"), "server", "https://api.example", "user", "jo")).OK()
		w.deploy("cp", "src", r.Values["tarball"]).OK()
	}
	certificates()
	kubeconfig()
	before := w.clusterCA().Values["cas"].(map[string]any)
	confirmed := []any{"restarted", "cp"}
	for _, phase := range [][2]string{{"trust", "switch"}, {"switch", "drop"}, {"drop", "trust"}} {
		w.clusterCA(append(confirmed, "rotation", phase[0])...).OK()
		certificates()
		w.refused(phase[1], confirmed, "cp: ", "jo.conf")
		kubeconfig()
	}
	after := w.clusterCA("rotation", "drop", "restarted", "cp").Did().Values
	for name, ca := range after["cas"].(map[string]any) {
		if fmt.Sprint(ca) == fmt.Sprint(before[name]) || fmt.Sprint(after["waiting_for"]) != "map[]" {
			t.Errorf("%s was not replaced, or the rotation waits for %v", name, after["waiting_for"])
		}
	}
}
