package rotate_test

import (
	"bytes"
	"crypto/x509"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/modules/etcdcert"
)

var abandon = vars{"pki_rotation_abandon": true}

func pauseAfter(phase cadir.Phase) vars { return vars{"pki_rotation_pause_after": phase} }

// endsWith fails unless all hosts have just one CA, which is or is not the given one, and site has nothing to add.
func (w *world) endsWith(same bool, ca *x509.Certificate, file string) {
	w.t.Helper()
	for host := range w.HostVars {
		if certs := w.certs(host, file); len(certs) != 1 || certs[0].Equal(ca) != same {
			w.t.Fatalf("%s has %d CAs, the first being %s", host, len(certs), certs[0].Subject)
		}
	}
	for _, s := range w.servers {
		if roots := x509.NewCertPool(); !roots.AppendCertsFromPEM(w.Read(s.host, s.trust)) || !roots.Equal(s.roots) {
			w.t.Fatalf("%s runs with other CAs than its file has", s.host)
		}
	}
	if w.Settled(); w.phase(cadir.CAs) != "" {
		w.t.Fatal("the rotation is still on record")
	}
}

func TestRotationSurvivesAnInterruptionAtEveryWrite(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	old := w.certs("a", "ca.crt")[0]
	if n := w.crawl(rotate.CAs, nil, cadir.CAs, func() {}); n < 30 {
		t.Fatalf("only %d interruptions", n)
	}
	w.endsWith(false, old, "ca.crt")
	w.Sound()
}

func TestEveryLayoutRotates(t *testing.T) {
	t.Parallel()
	for name, groups := range map[string][]string{
		"openshift":  {"etcd:a,b,c", "etcd_clients:app"},
		"kubeadm":    {"control_plane:a,b,c", "workers:n"},
		"kubespray":  {"etcd:a,b,c", "kube_control_plane:a,b", "kube_node:n"},
		"k3s-legacy": {"control_plane:a,b", "workers:n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, name, groups...)
			w.set(vars{"pki_owner": os.Getuid(), "pki_crl": true})
			w.Site()
			before := w.Snapshot()
			w.ok(rotate.CAs, nil, "is complete")
			for path, content := range w.Snapshot() {
				if strings.Contains(content, "BEGIN CERTIFICATE") && content == before[path] {
					t.Errorf("%s is as it was", path)
				}
			}
			for host, result := range w.Settled().Hosts {
				if result.Facts["pki_restart_needed"] != false {
					t.Errorf("%s still needs a restart", host)
				}
			}
			w.Sound()
		})
	}
}

func TestAClientRestartsOnlyByItsOwnCommand(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	w.HostVars["app"]["pki_restart_command"] = w.HostVars["a"]["pki_restart_command"]
	w.ok(rotate.CAs, pauseAfter(cadir.Trust))
	w.restarted("a etcd", "b etcd", "c etcd")
	w.HostVars["app"]["pki_restart_command"] = w.command("$PKI_SERVICES", func(services string) error { return w.restart("app", services) })
	w.ok(rotate.CAs, pauseAfter(cadir.Switch))
	w.restarted("app client", "a etcd", "b etcd", "c etcd", "app client") // It had missed the first phase.
}

func TestSiteRespectsThePhase(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	old := w.certs("a", "ca.crt")[0]
	for _, phase := range []cadir.Phase{cadir.Trust, cadir.Switch, cadir.Drop} {
		for n := 1; w.phase(cadir.CAs) != phase; n++ {
			if !w.interrupt(rotate.CAs, nil, n) {
				t.Fatalf("the rotation went past the phase %s", phase)
			}
		}
		if !w.Site().Hosts["c"].Changed || w.phase(cadir.CAs) != phase {
			t.Fatalf("site did not bring the last member to the phase %s, or left it", phase)
		}
		w.trusting()
	}
	w.ok(rotate.CAs, nil, "is complete")
	w.endsWith(false, old, "ca.crt")
}

func TestPausingAndAbandoning(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	old := w.certs("a", "ca.crt")[0]
	before := w.Snapshot()
	w.ok(rotate.CAs, vars{"check": true}, "phase trust", "phase switch", "phase drop", "c: would restart etcd")
	w.ok(rotate.CAs, abandon, "none to abandon")
	w.ok(rotate.CAs, vars{"pki_rotate_older_than": "30d"}, "stays")
	if len(w.Differences(before)) > 0 {
		t.Fatalf("%q changed", w.Differences(before))
	}
	for _, phase := range []cadir.Phase{cadir.Trust, cadir.Switch} {
		w.ok(rotate.CAs, pauseAfter(phase), "Paused")
		w.ok(rotate.CAs, pauseAfter(phase), "Paused")
		w.restarted()
		leaf := w.certs("a", "server.crt")
		if pki.IssuedBy(leaf[0], old) != (phase == cadir.Trust) || !pki.IssuedBy(leaf[len(leaf)-1], old) {
			t.Fatalf("after %s the leaf is from %s, or does not lead to the old CA", phase, leaf[0].Issuer)
		}
		w.ok(rotate.CAs, abandon, "is abandoned")
		w.endsWith(true, old, "ca.crt")
	}
	w.ok(rotate.CAs, pauseAfter(cadir.Switch))
	for n := 1; w.phase(cadir.CAs) == cadir.Switch; n++ {
		w.interrupt(rotate.CAs, nil, n)
	}
	w.fails(rotate.CAs, abandon, "too late")
	w.ok(rotate.CAs, nil, "is complete")
	w.endsWith(false, old, "ca.crt")
}

func TestRotationWaitsForEveryHost(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	old := w.certs("a", "ca.crt")[0]
	w.Down["app"] = true
	w.refuses(rotate.CAs, nil, "does not start", "app is unreachable")
	w.Down["app"] = false
	w.ok(rotate.CAs, pauseAfter(cadir.Trust))
	if _, err := w.try(rotate.CAs, nil, "a", "b", "c"); err == nil || w.phase(cadir.CAs) != cadir.Trust {
		t.Fatalf("with --limit: %v", err)
	}
	w.Down["app"] = true
	if w.fails(rotate.CAs, nil, "pki_retired_hosts"); w.phase(cadir.CAs) != cadir.Trust {
		t.Fatal("the rotation went past an unreachable host")
	}
	w.set(vars{"pki_retired_hosts": "app"})
	w.ok(rotate.CAs, nil, "is complete")
	if pki.IssuedBy(w.certs("a", "peer.crt")[0], old) {
		t.Fatal("the leaf is still the old CA's")
	}
}

func TestLiveCertificatesKeepTheOldCA(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	kit := func(name string) {
		moduletest.Call(t, etcdcert.Module, moduletest.Args{"ca_path": w.CADir, "name": name, "profiles": []string{"client"}}).OK()
	}
	kit("calico")
	kit("backup")
	w.fails(rotate.CAs, nil, "certificate/calico", "certificate/backup", "pki_accept_dependents")
	if len(w.certs("a", "ca.crt")) != 2 {
		t.Fatal("the old CA was dropped")
	}
	kit("calico")
	w.fails(rotate.CAs, vars{"pki_accept_dependents": "node"}, "certificate/backup")
	w.ok(rotate.CAs, vars{"pki_accept_dependents": []any{"certificate/backup", "client/app"}}, "is complete", "in spite of certificate/backup")
}

func TestTheNewCAFollowsTheVariables(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	base := filepath.Join(t.TempDir(), "root")
	parent := moduletest.WriteCA(t, base, 20*pki.Year, nil)
	w.set(vars{"pki_ca_key_type": "ecdsa-p384", "pki_parent_cert": base + ".crt", "pki_parent_key": base + ".key"})
	for range 2 {
		old := w.certs("a", "ca.crt")[0]
		w.ok(rotate.CAs, nil)
		w.endsWith(false, old, "ca.crt")
	}
	ca := w.certs("a", "ca.crt")[0]
	if !pki.IssuedBy(ca, parent.Cert) || pki.TypeOf(ca.PublicKey) != pki.ECDSAP384 {
		t.Fatalf("the new CA is %s", pki.Describe(ca))
	}

	// Opening an encrypted key is slow on purpose, so one host must do.
	w = newWorld(t, "etcd", "etcd_clients:app")
	w.Site()
	w.ok(rotate.CAs, vars{"pki_ca_passphrase": "open sesame"})
	if !pki.IsEncrypted(must(os.ReadFile(filepath.Join(w.CADir, "ca.key")))) {
		t.Fatal("the new key is not encrypted")
	}
}

func TestAnOfflineRootSignsTheNewCAFirst(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	if w.fails(rotate.CAs, vars{"pki_ca_csr": true}, "has yet to sign", "ca.csr"); w.phase(cadir.CAs) != "" {
		t.Fatal("the rotation began without its CA")
	}
	request := must(pki.ParseCSR(must(os.ReadFile(filepath.Join(w.CADir, cadir.RequestsDir, "ca.csr")))))
	root := moduletest.WriteCA(t, filepath.Join(t.TempDir(), "root"), 20*pki.Year, nil)
	signed := must(root.CrossSign(&x509.Certificate{RawSubject: request.RawSubject, PublicKey: request.PublicKey, NotAfter: time.Now().Add(pki.Year * 5)}, time.Now()))
	w.ok(rotate.CAs, vars{"pki_ca_csr": true, "pki_ca_signed_certs": string(pki.EncodeCerts(signed, root.Cert))}, "is complete")
	w.endsWith(true, signed, "ca.crt")
}

func TestRotationReplacesACAWhoseKeyIsLost(t *testing.T) {
	t.Parallel()
	w := etcdWorld(t)
	old := w.certs("a", "ca.crt")[0]
	// With the CA host goes the directory, and one leaf cannot wait for the old CA either.
	if os.RemoveAll(w.CADir) != nil || os.Remove(w.Path("app", "client.key")) != nil {
		t.Fatal("cannot lose the files")
	}
	w.refuses(rotate.CAs, nil, "pki_adopt")
	w.ok(rotate.CAs, vars{"pki_adopt": true, "pki_ca_key_lost": true}, "is complete")
	w.endsWith(false, old, "ca.crt")
}

func TestRotationReplacesAnExpiredCA(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "etcd", "etcd:a,b,c")
	w.Site()
	// The same key and name, as they will be ten years on.
	key := must(pki.ParseKey(must(os.ReadFile(filepath.Join(w.CADir, "ca.key"))), ""))
	past := time.Now().Add(-2 * pki.Day)
	old := must(pki.NewCA("etcd-ca", key, pki.Day, nil, past))
	moduletest.Write(t, filepath.Join(w.CADir, "ca.crt"), pki.EncodeCerts(old.Cert))
	for host := range w.HostVars {
		w.Write(host, "ca.crt", pki.EncodeCerts(old.Cert))
		leaf := w.certs(host, "peer.crt")[0]
		w.Write(host, "peer.crt", pki.EncodeCerts(must(old.Issue(pki.Profile{CommonName: host, Usage: pki.UsageOf(leaf), Names: pki.NamesOf(leaf), ValidFor: pki.Day}, leaf.PublicKey, past))))
	}
	w.serve("etcd", "peer", "ca.crt", "a", "b", "c")
	w.lenient = true
	if r := w.ok(rotate.CAs, nil, "is complete"); bytes.Contains([]byte(r.Report[0]), []byte("phase trust")) {
		t.Fatal("the hosts were asked to go on under the expired CA")
	}
	w.endsWith(false, old.Cert, "ca.crt")
}
