package etcdcert

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/sys/disk"
)

type fixture struct {
	testing.TB
	dir  string
	ca   *pki.CA
	args mt.Args
}

func newFixture(t testing.TB) *fixture {
	dir := filepath.Join(t.TempDir(), "ca")
	return &fixture{t, dir, mt.WriteCA(t, dir+"/ca", 10*pki.Year, nil), mt.Args{"ca_path": dir, "name": "n1", "sans": "10.0.0.1, a.example"}}
}

func (f *fixture) call(pairs ...any) *mt.Result { return mt.Call(f, Module, f.args.With(pairs...)) }

func (f *fixture) path(name string) string { return filepath.Join(f.dir, "hosts/n1", name) }

func (f *fixture) read(name string) []byte { return mt.Must(os.ReadFile(f.path(name))) }

func (f *fixture) write(name, data string) { mt.Write(f, f.path(name), []byte(data)) }

func (f *fixture) cert(name string) *x509.Certificate {
	return mt.Must(pki.ParseCerts(f.read(name)))[0]
}

// reissuePeer replaces peer.crt as another tool might have made it.
func (f *fixture) reissuePeer(ca *pki.CA, age time.Duration, edit func(*pki.Profile)) {
	old := f.cert("peer.crt")
	p := pki.Profile{CommonName: "n1", Names: pki.NamesOf(old), Usage: pki.UsageOf(old), ValidFor: pki.Year}
	edit(&p)
	f.write("peer.crt", string(pki.EncodeCerts(mt.Must(ca.Issue(p, old.PublicKey, time.Now().Add(-age))))))
}

// sound fails unless the folder and the tarball hold the same good files, all in the ledger.
func (f *fixture) sound() {
	f.Helper()
	members := mt.Must(bundle.UnpackPlain(f.read("../n1.tgz")))
	for _, m := range members {
		if !bytes.Equal(m.Data, f.read(m.Name)) {
			f.Errorf("%s differs from the tarball's", m.Name)
		}
	}
	ledger := string(f.read("../../" + cadir.LedgerFile))
	for _, profile := range []string{"server", "peer"} {
		cert, key := f.cert(profile+".crt"), mt.Must(pki.ParseKey(f.read(profile+".key"), ""))
		if len(members) != 5 || !pki.IssuedBy(cert, f.cert("ca.crt")) || !pki.SameKey(cert.PublicKey, key.Public()) || !strings.Contains(ledger, pki.Serial(cert)) {
			f.Errorf("the %s pair is not sound", profile)
		}
	}
}

func all(reason string, names ...string) []string {
	changes := []string{"n1.tgz:" + reason}
	for _, name := range names {
		changes = append(changes, name+":"+reason)
	}
	return changes
}

func TestFirstAndSecondCall(t *testing.T) {
	f := newFixture(t)
	made := all("missing", "ca.crt", "server.crt", "server.key", "peer.crt", "peer.key")
	mt.Untouched(t, f.dir, func() {
		if r := mt.Call(t, Module, f.args.Check()).Did(made...); !strings.Contains(r.Text, "names: 10.0.0.1, a.example, n1") {
			t.Errorf("the diff lacks the names: %s", r.Text)
		}
		mt.Call(t, Module, f.args.With("ca_path", f.dir+"/new").Check()).Did(made...).Warns("no CA")
	})
	first := f.call().Did(made...)
	f.sound()
	tarball := f.read("../n1.tgz")
	if first.Values["checksum"] != pki.Sum(tarball) || first.Values["tarball"] != f.path("../n1.tgz") {
		t.Errorf("the result is %s", first.Text)
	}
	mt.Untouched(t, f.dir, func() {
		if r := f.call("sans", []any{"A.example.", []any{"IP:10.0.0.1", "N1"}, ""}, "profiles", "peer,server,peer").Did(); r.Values["checksum"] != pki.Sum(tarball) {
			t.Errorf("the result is %s", r.Text)
		}
	})
	_ = os.Remove(f.path("../n1.tgz"))
	if f.call().Did("n1.tgz:missing"); !bytes.Equal(f.read("../n1.tgz"), tarball) {
		t.Error("the same members give other bytes")
	}
}

func TestDrift(t *testing.T) {
	same := func(*pki.Profile) {}
	both, peer := []string{"server.crt", "server.key", "peer.crt", "peer.key"}, []string{"peer.crt", "peer.key"}
	for name, c := range map[string]struct {
		damage func(*fixture)
		want   []string
	}{
		"new address":  {func(f *fixture) { f.args["sans"] = "10.0.0.2, a.example" }, all("names", "server.crt", "peer.crt")},
		"name removed": {func(f *fixture) { f.args["sans"] = "10.0.0.1" }, all("names", "server.crt", "peer.crt")},
		"ten days":     {func(f *fixture) { f.reissuePeer(f.ca, 355*pki.Day, same) }, all("expiring", peer...)},
		"expired":      {func(f *fixture) { f.reissuePeer(f.ca, 366*pki.Day, same) }, all("expired", peer...)},
		"future":       {func(f *fixture) { f.reissuePeer(f.ca, -pki.Day, same) }, all("not_yet_valid", peer...)},
		"twin CA":      {func(f *fixture) { f.reissuePeer(mt.WriteCA(f, f.TempDir()+"/ca", pki.Year, nil), 0, same) }, all("issuer", peer...)},
		"usage":        {func(f *fixture) { f.reissuePeer(f.ca, 0, func(p *pki.Profile) { p.Usage = pki.ServerAuth }) }, all("usage", "peer.crt")},
		"subject":      {func(f *fixture) { f.reissuePeer(f.ca, 0, func(p *pki.Profile) { p.CommonName = "root" }) }, all("subject", peer...)},
		"key deleted":  {func(f *fixture) { _ = os.Remove(f.path("peer.key")) }, all("missing", peer...)},
		"other key":    {func(f *fixture) { f.write("peer.key", string(f.read("server.key"))) }, all("key_mismatch", peer...)},
		"empty":        {func(f *fixture) { f.write("peer.crt", "") }, all("unreadable", peer...)},
		"open key":     {func(f *fixture) { _ = os.Chmod(f.path("peer.key"), 0o644) }, []string{"peer.key:mode"}},
		"open tarball": {func(f *fixture) { _ = os.Chmod(f.path("../n1.tgz"), 0o644) }, []string{"n1.tgz:mode"}},
		"cut tarball":  {func(f *fixture) { z := f.read("../n1.tgz"); f.write("../n1.tgz", string(z[:len(z)-2])) }, all("unreadable")},
		"bad ca.crt":   {func(f *fixture) { f.write("ca.crt", "x") }, []string{"ca.crt:unreadable"}},
		"key type":     {func(f *fixture) { f.args["key_type"] = "ed25519" }, all("key_type", both...)},
		"revoked": {func(f *fixture) {
			f.write("../../"+cadir.RevokedFile, fmt.Sprintf(`[{"ca": "ca", "serial": %q, "not_after": "2200-01-01T00:00:00Z"}]`, pki.Serial(f.cert("peer.crt"))))
		}, all("revoked", peer...)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.call().OK()
			c.damage(f)
			mt.Untouched(t, f.dir, func() { mt.Call(t, Module, f.args.Check()).Did(c.want...) })
			f.call().Did(c.want...)
			f.call().Did()
			f.sound()
		})
	}
}

func TestForceKeepsTheOldPairAndItsKeyType(t *testing.T) {
	f := newFixture(t)
	f.call("key_type", "ecdsa-p384").OK()
	old := f.read("peer.key")
	f.call("force", "yes").Did(all("forced", "server.crt", "server.key", "peer.crt", "peer.key")...)
	if !bytes.Equal(f.read("../../retired/hosts/n1/peer.key"), old) || pki.TypeOf(f.cert("peer.crt").PublicKey) != pki.ECDSAP384 {
		t.Error("the old key or its type is lost")
	}
}

func TestAnyDamageIsRepairedInOneCall(t *testing.T) {
	f, random := newFixture(t), rand.New(rand.NewPCG(1, 2))
	names := []string{"ca.crt", "server.crt", "server.key", "peer.crt", "peer.key", "../n1.tgz"}
	f.call().OK()
	for range 60 {
		for range 1 + random.IntN(4) {
			name := names[random.IntN(len(names))]
			other, _ := os.ReadFile(f.path(names[1+random.IntN(len(names)-1)]))
			switch random.IntN(4) {
			case 0:
				_ = os.Remove(f.path(name))
			case 1:
				f.write(name, string(other))
			case 2:
				f.write(name, string(other[:len(other)/2]))
			default:
				_ = os.Chmod(f.path(name), 0o666)
			}
		}
		f.call().OK()
		f.call().Did()
		f.sound()
	}
}

func TestEveryDiskStepMayFail(t *testing.T) {
	defer func() { disk.Fault = nil }()
	for failing := int64(1); ; failing++ {
		f := newFixture(t)
		f.call().OK()
		var steps atomic.Int64
		disk.Fault = func(string, string) error {
			if steps.Add(1) >= failing {
				return errors.New("the disk is gone")
			}
			return nil
		}
		r := f.call("force", true)
		disk.Fault = nil
		f.call().OK()
		if f.sound(); !r.Failed {
			if failing < 10 {
				t.Errorf("only %d steps could fail", failing)
			}
			return
		}
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	f := newFixture(t)
	batch := func(hosts ...mt.Args) []any { return []any{"name", nil, "hosts", hosts} }
	for want, pairs := range map[string][]any{
		`host "n1": sans: "10.0.0.300"`: {"sans", "10.0.0.300"},
		`"true" is not`:                 {"sans", []any{true}},
		`"../x" cannot name`:            {"name", "../x"},
		`"a\nb" cannot name`:            {"name", "a\nb"},
		"the prefix":                    {"prefix", "../"},
		"valid_for":                     {"valid_for", "soon"},
		"profiles is empty":             {"profiles", []string{}},
		"holds a CA":                    {"dest", f.dir},
		"is a file":                     {"dest", f.dir + "/ca.key"},
		"no CA in":                      {"ca_path", f.dir + "/typo"},
		"no client would accept":        {"name", "backup job", "sans", nil},
		"either name":                   {"name", nil},
		`host "b": sans`:                batch(mt.Args{"name": "a"}, mt.Args{"name": "b", "sans": "{{ ip }}"}),
		"twice":                         batch(mt.Args{"name": "a"}, mt.Args{"name": "a"}),
		"also used":                     batch(mt.Args{"name": "a"}, mt.Args{"name": "a.tgz"}),
		"hosts[0].name":                 batch(mt.Args{}),
	} {
		mt.Untouched(t, filepath.Dir(f.dir), func() { f.call(pairs...).Fails(want) })
	}
}

func TestDamagedCA(t *testing.T) {
	for want, damage := range map[string]func(*fixture){
		"ca.key is missing":   func(f *fixture) { _ = os.Remove(f.dir + "/ca.key") },
		"ca.crt: it is empty": func(f *fixture) { f.write("../../ca.crt", "") },
		"does not match":      func(f *fixture) { f.write("../../ca.key", string(f.read("peer.key"))) },
		"renew it":            func(f *fixture) { mt.WriteCA(f, f.dir+"/ca", -pki.Day, nil) },
	} {
		f := newFixture(t)
		f.call().OK()
		damage(f)
		mt.Untouched(t, f.dir, func() { f.call().Fails(want) })
	}
	f := newFixture(t)
	f.write("../../ca.key", string(mt.Must(pki.EncryptKey(f.ca.Key, "sesame"))))
	mt.Untouched(t, f.dir, func() { f.call().Fails("passphrase") })
	f.call("passphrase", "sesame").OK()
}

func TestIntermediateThatEndsSoon(t *testing.T) {
	f := newFixture(t)
	ca := mt.WriteCA(t, f.dir+"/ca", 20*pki.Day, f.ca)
	f.call().Warns("cannot outlive")
	f.call().Did().Warns("cannot outlive")
	if chain := mt.Must(pki.ParseCerts(f.read("peer.crt"))); len(chain) != 2 || !chain[1].Equal(ca.Cert) || !chain[0].NotAfter.Equal(ca.NotAfter()) {
		t.Errorf("peer.crt holds %s", plan.Certs(chain))
	}
}

func TestPeersOfK3sHaveTheirOwnCA(t *testing.T) {
	f := newFixture(t)
	_ = os.RemoveAll(f.dir)
	server, peer := mt.WriteCA(t, f.dir+"/tls/etcd/server-ca", 9*pki.Year, nil), mt.WriteCA(t, f.dir+"/tls/etcd/peer-ca", 9*pki.Year, nil)
	f.call().OK()
	if !pki.IssuedBy(f.cert("server.crt"), server.Cert) || !pki.IssuedBy(f.cert("peer.crt"), peer.Cert) || len(mt.Must(pki.ParseCerts(f.read("ca.crt")))) != 2 {
		t.Error("a certificate has the wrong CA, or ca.crt lacks one")
	}
}

func TestBatch(t *testing.T) {
	f := newFixture(t)
	hosts := []mt.Args{{"name": "n1"}, {"name": "backup job", "profiles": "client", "prefix": "etcd-", "valid_for": 30}}
	r := f.call("name", nil, "hosts", hosts).OK()
	f.call().Did()
	f.sound()
	client := f.cert("../backup job/etcd-client.crt")
	if pki.UsageOf(client) != pki.ClientAuth || len(pki.NamesOf(client)) > 0 || client.NotAfter.Sub(client.NotBefore) != 30*pki.Day+pki.Backdate {
		t.Errorf("the client's certificate is\n%s", pki.Describe(client))
	}
	if !strings.Contains(r.Text, `"checksum":"`+pki.Sum(f.read("../backup job.tgz"))) {
		t.Errorf("the result is %s", r.Text)
	}
	hosts[1]["force"] = true
	f.call("name", nil, "hosts", hosts).Did("etcd-client.crt:forced", "etcd-client.key:forced", "backup job.tgz:forced")
	f.call("name", nil, "hosts", []any{}).Did()
}
