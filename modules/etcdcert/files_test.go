package etcdcert

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
)

func (f *fixture) link(target, path string) {
	_ = os.Remove(path)
	if err := os.Symlink(target, path); err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) packed() string {
	var names []string
	for _, m := range mt.Must(bundle.UnpackPlain(f.read("../n1.tgz"))) {
		if names = append(names, m.Name); !bytes.Equal(m.Data, f.read(m.Name)) {
			f.Errorf("%s differs from the tarball's", m.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestNoLinkLeadsOverACA(t *testing.T) {
	for _, target := range []string{"ca/ca.key", "ca/ledger.jsonl", "ca/revoked.json", "other/root.key"} {
		for _, name := range []string{"peer.key", "peer.crt", "../n1.tgz"} {
			f := newFixture(t)
			top := filepath.Dir(f.dir)
			f.call().OK()
			mt.WriteCA(t, top+"/other/root", pki.Year, nil)
			f.link(filepath.Join(top, target), f.path(name))
			mt.Untouched(t, top, func() { f.call().Fails("left as it is") })
		}
	}
}

func TestForeignFilesAreKeptForGood(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	dest := t.TempDir() + "/etcd"
	other.call("dest", dest).OK()
	mt.Write(t, dest+".tgz", bytes.Repeat([]byte("snapshot"), pki.MaxFileSize))
	old := map[string][]byte{}
	for _, path := range append(mt.Must(filepath.Glob(dest+"/*")), dest+".tgz") {
		old[path] = mt.Must(os.ReadFile(path))
	}
	mt.Untouched(t, filepath.Dir(dest), func() { mt.Call(t, Module, f.args.With("dest", dest).Check()).Warns("is kept as") })
	f.call("dest", dest).Warns("is kept as")
	if r := f.call("dest", dest, "force", true).OK(); len(r.Warnings) > 0 {
		t.Errorf("its own files are taken for foreign: %q", r.Warnings)
	}
	for path, data := range old {
		if copies := mt.Must(filepath.Glob(path + ".before-*")); len(copies) != 1 || !bytes.Equal(mt.Must(os.ReadFile(copies[0])), data) {
			t.Errorf("%s has the copies %q", path, copies)
		}
	}
}

func TestTwoHostsNeverShareADest(t *testing.T) {
	f := newFixture(t)
	top := filepath.Dir(f.dir)
	f.call().OK()
	f.call("dest", top+"/certs").OK()
	f.link("certs", top+"/link")
	f.link("absent", top+"/dangling")
	mt.Untouched(t, top, func() {
		for _, pairs := range [][]any{{}, {"profiles", "client"}, {"prefix", "b-"}, {"force", true}, {"dest", top + "/link"}, {"dest", f.path("")}} {
			f.call(append([]any{"name", "n2", "dest", top + "/certs"}, pairs...)...).Fails(`"n1"`, "a dest of its own")
		}
		f.call("name", nil, "hosts", []mt.Args{{"name": "c", "dest": top + "/absent"}, {"name": "d", "dest": top + "/dangling"}}).Fails("also used")
	})
}

func TestTasksForOneHostShareItsTarball(t *testing.T) {
	const pairs = "peer.crt peer.key server.crt server.key"
	for name, c := range map[string]struct {
		second []any
		want   string
	}{
		"profiles": {[]any{"profiles", "client"}, "ca.crt client.crt client.key " + pairs},
		"prefixes": {[]any{"profiles", "peer", "prefix", "a-"}, "a-ca.crt a-peer.crt a-peer.key ca.crt " + pairs},
		"k3s":      {[]any{"profiles", "client"}, "ca.crt client.crt client.key " + pairs},
		"two CAs":  {[]any{"profiles", "peer", "prefix", "a-", "ca_path", newFixture(t).dir}, "a-ca.crt a-peer.crt a-peer.key ca.crt " + pairs},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			if f.args["dest"] = f.path(""); name == "k3s" {
				_ = os.RemoveAll(f.dir)
				mt.WriteCA(t, f.dir+"/tls/etcd/server-ca", 9*pki.Year, nil)
				mt.WriteCA(t, f.dir+"/tls/etcd/peer-ca", 9*pki.Year, nil)
			}
			f.call().OK()
			f.call(c.second...).OK()
			f.call().Did()
			f.call(c.second...).Did()
			if r := f.call("force", true).OK(); f.packed() != c.want || len(r.Warnings) > 0 {
				t.Errorf("the tarball holds %s, with the warnings %q", f.packed(), r.Warnings)
			}
		})
	}
}

func TestAnotherTasksPairLeavesTheTarballWhenRevokedOrDeleted(t *testing.T) {
	f := newFixture(t)
	f.call().OK()
	f.write("../../"+cadir.RevokedFile, fmt.Sprintf(`[{"ca": "ca", "serial": "1", "key": %q, "not_after": "2001-01-01T00:00:00Z"}]`, pki.KeyID(f.cert("peer.crt").PublicKey)))
	_ = os.Remove(f.path("server.key"))
	if f.call("profiles", "client").OK(); f.packed() != "ca.crt client.crt client.key" {
		t.Errorf("the tarball holds %s", f.packed())
	}
	f.call("profiles", "peer").Did(all("revoked", "peer.crt", "peer.key")...)
}

func TestLeavesCarryTheCrossCertificateOfARotation(t *testing.T) {
	f := newFixture(t)
	f.call("crl", true).OK()
	old := f.ca
	next := mt.Must(pki.NewCA("next", mt.Must(pki.GenerateKey(pki.ECDSAP256)), 9*pki.Year, nil, time.Now()))
	f.write("../../ca.crt", string(pki.EncodeCerts(next.Cert)))
	f.write("../../ca.key", string(mt.Must(pki.EncodeKey(next.Key))))
	f.write("../../rotation/ca.crt", string(pki.EncodeCerts(old.Cert)))
	f.write("../../rotation/ca.crt.cross", string(pki.EncodeCerts(mt.Must(old.CrossSign(next.Cert, time.Now())))))
	if r := f.call().OK(); len(r.Warnings) > 0 {
		t.Errorf("a rotation warns: %q", r.Warnings)
	}
	f.call().Did()
	if err := mt.Must(x509.ParseRevocationList(f.read("ca.crl"))).CheckSignatureFrom(next.Cert); err != nil {
		t.Errorf("the revocation list is not the new CA's: %v", err)
	}
	chain := mt.Must(pki.ParseCerts(f.read("peer.crt")))
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AddCert(old.Cert)
	options.Intermediates.AppendCertsFromPEM(f.read("peer.crt"))
	if _, err := chain[0].Verify(options); err != nil || !pki.IssuedBy(chain[0], next.Cert) {
		t.Errorf("a peer that trusts only the old CA says: %v", err)
	}

	_ = os.RemoveAll(f.dir + "/rotation")
	f.write("../../retired/1/ca.crt", string(pki.EncodeCerts(old.Cert)))
	f.call().Did(all("content", "ca.crt", "server.crt", "peer.crt")...)
	if after := mt.Must(pki.ParseCerts(f.read("peer.crt"))); !slices.EqualFunc(after, chain[:1], (*x509.Certificate).Equal) {
		t.Errorf("after the drop peer.crt holds %d certificates", len(after))
	}
}

func TestACAHasOneLedger(t *testing.T) {
	f, top := newFixture(t), t.TempDir()
	mt.WriteCA(t, top+"/kube/pki/etcd/ca", 9*pki.Year, nil)
	f.call("ca_path", top+"/kube").OK()
	mt.Write(t, top+"/links/ca.crt", mt.Must(os.ReadFile(top+"/kube/pki/etcd/ca.crt")))
	f.link(top+"/kube/pki/etcd/ca.key", top+"/links/ca.key")
	f.link("kube", top+"/alias")
	mt.Untouched(t, top, func() {
		for _, path := range []string{"kube/pki/etcd", "alias/pki/etcd", "links"} {
			f.call("ca_path", filepath.Join(top, path)).Fails("give " + top + "/kube as")
		}
		f.call("ca_path", top+"/alias").Did()
	})
	mt.WriteCA(t, top+"/kube/staging/ca", 9*pki.Year, nil)
	f.call("ca_path", top+"/kube/staging").OK()
}
