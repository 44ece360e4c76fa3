package openshift

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/certwright/certwright/modules/openshift/host"

	"github.com/certwright/certwright/internal/ansible"
	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/pki"
)

// A fixture is a CA host and a member. Its CA's files have unusual names.
type fixture struct {
	*testing.T
	dir              string
	ca, target, cert mt.Args
}

func newFixture(t *testing.T) *fixture {
	d := t.TempDir()
	ca := mt.Args{
		"dir": d + "/ca", "cert": d + "/ca/signer.pem", "key": d + "/ca/private/signer.key", "index": d + "/ca/db", "serial": d + "/ca/next",
		"certs_dir": d + "/ca/issued", "generated_certs_dir": d + "/generated", "valid_for": 1825,
	}
	config := mt.Args{
		"path": d + "/ca/openssl.cnf", "crl_dir": d + "/ca/crl", "crl_number": d + "/ca/crlnumber",
		"name": "a", "request": "b", "self": "c", "server": "d", "peer": "e", "client": "f",
	}
	return &fixture{
		T: t, dir: d,
		ca:     mt.Args{"ca": ca, "config": config, "key_type": "ecdsa-p256"},
		target: mt.Args{"host": "n1", "dir": d + "/etcd", "prefix": nil, "profiles": "server,peer", "state_dir": d + "/state"},
		cert:   mt.Args{"ca": ca, "subdir": "etcd-n1", "hostname": "n1", "ip": "10.0.0.1", "key_type": "ecdsa-p256"},
	}
}

func served(t *testing.T) *fixture {
	f := newFixture(t)
	f.makeCA().OK()
	f.play().OK()
	return f
}

func (f *fixture) survey() *mt.Result { return mt.Call(f, host.Survey, mt.Args{"target": f.target}) }

func (f *fixture) makeCA(pairs ...any) *mt.Result {
	return mt.Call(f, CA, f.ca.With("surveys", []any{f.survey().OK().Values}).With(pairs...))
}

func (f *fixture) issue(pairs ...any) *mt.Result {
	return mt.Call(f, Cert, f.cert.With("survey", f.survey().OK().Values["survey"]).With(pairs...))
}

// play does what the role does, and returns the result of the install.
func (f *fixture) play(pairs ...any) *mt.Result {
	return mt.Call(f, host.Install, mt.Args{"target": f.target, "delivery": f.issue(pairs...).OK().Values["delivery"]})
}

func (f *fixture) read(name string) []byte { return mt.Must(os.ReadFile(filepath.Join(f.dir, name))) }

func (f *fixture) remove(names ...string) {
	for _, name := range names {
		_ = os.RemoveAll(filepath.Join(f.dir, name))
	}
}

func TestRepairsFromGeneratedCerts(t *testing.T) {
	f := served(t)
	mt.Untouched(t, f.dir, func() { f.makeCA().Did(); f.issue().Did(); f.play().Did() })
	key, index := f.read("etcd/peer.key"), f.read("ca/db")
	f.remove("etcd/peer.key")
	if f.survey().Values["missing"] != false {
		t.Error("OpenShift's fact does not count a member's key")
	}
	_ = os.Chmod(f.dir+"/etcd/server.key", 0o644)
	f.play().Did("peer.key:missing", "server.key:mode")
	if string(f.read("etcd/peer.key")) != string(key) || string(f.read("ca/db")) != string(index) {
		t.Error("a certificate that the CA host still had was reissued")
	}
	f.remove("generated/etcd-n1.tgz")
	f.issue().Did("etcd-n1.tgz:missing")
	f.remove("generated")
	mt.Untouched(t, f.dir, func() { f.play().Did() })
}

func TestNearExpiry(t *testing.T) {
	f := newFixture(t)
	f.makeCA().OK()
	f.play("ca", f.cert["ca"].(mt.Args).With("valid_for", 10)).OK()
	old := f.read("etcd/peer.key")
	f.play().Did("peer.crt:expiring", "peer.csr:content", "peer.key:expiring", "server.crt:expiring", "server.csr:content", "server.key:expiring")
	f.play().Did()
	if kept := mt.Must(filepath.Glob(f.dir + "/state/openshift/replaced/*/*peer.key")); len(kept) != 1 || string(mt.Must(os.ReadFile(kept[0]))) != string(old) {
		t.Error("the old key is not kept")
	}
}

func TestNoSecondCA(t *testing.T) {
	f := served(t)
	refused := func(want string, pairs ...any) {
		t.Helper()
		mt.Untouched(t, f.dir, func() { f.makeCA(pairs...).Fails(want) })
	}
	f.remove("ca/signer.pem")
	refused("signer.pem is missing", "start_over", true)
	f.remove("ca/private", "ca/certwright.json")
	refused("shows that the CA has signed", "start_over", true)
	f.remove("ca")
	refused("the CA host has", "surveys", []any{})
	f.remove("generated")
	refused("n1 has " + f.dir + "/etcd/ca.crt")
	refused("n2 could not be asked", "surveys", []any{mt.Args{"item": "n2", "unreachable": true}})

	f.makeCA("start_over", true).OK()
	mt.Untouched(t, f.dir, func() { f.issue().Fails("host n1", "Nothing is changed") })
	f.play("redeploy", true).OK()
	if f.play().Did(); string(f.read("etcd/ca.crt")) != string(f.read("ca/signer.pem")) {
		t.Error("the host does not trust the new CA")
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	f := served(t)
	mt.Untouched(t, f.dir, func() {
		f.issue("ip", "").Fails("host n1", "gather facts")
		f.issue("ip", "10.0.0.300").Fails("etcd_ip", `"10.0.0.300"`)
		f.issue("subdir", "../x").Fails("etcd_cert_subdir")
		for want, pair := range map[string][]any{"does not exist": {"owner", "no-such-user"}, "etcd_cert_prefix": {"prefix", "../"}, "relative": {"dir", "etcd"}} {
			mt.Call(t, host.Survey, mt.Args{"target": f.target.With(pair...)}).Fails(want)
		}
	})
}

func TestInstallVerifiesFirst(t *testing.T) {
	f := served(t)
	var o certOptions
	args := f.cert.With("survey", f.survey().Values["survey"], "redeploy", true, "ca", f.cert["ca"].(mt.Args).With("valid_for", "1825"))
	if err := json.Unmarshal(mt.Must(json.Marshal(args)), &o); err != nil {
		t.Fatal(err)
	}
	// The CA host's clock is ahead.
	given := mt.Must(issue(&ansible.Context{Now: time.Now().Add(2 * pki.Backdate)}, &o)).Delivery
	mt.Untouched(t, f.dir, func() {
		mt.Call(t, host.Install, mt.Args{"target": f.target.With("host", "n2"), "delivery": given}).Fails("another host")
		mt.Call(t, host.Install, mt.Args{"target": f.target, "delivery": given}).Fails("behind")
	})
}

func TestNoSecondLedger(t *testing.T) {
	f := served(t)
	// The CA is the same, but the folder that would get the ledger is another.
	elsewhere := f.cert["ca"].(mt.Args).With("dir", f.dir+"/other")
	mt.Untouched(t, f.dir, func() {
		f.makeCA("ca", elsewhere).Fails("belongs to the CA directory " + f.dir + "/ca")
		f.issue("ca", elsewhere, "redeploy", true).Fails("belongs to the CA directory " + f.dir + "/ca")
	})
}
