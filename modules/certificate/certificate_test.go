package certificate

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible"
	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/bundle"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
	"github.com/certwright/certwright/modules/certrequest"
	"github.com/certwright/certwright/modules/clusterca"
)

type fixture struct {
	*testing.T
	dir  string
	args mt.Args
}

func newFixture(t *testing.T, layout string) *fixture {
	dir := t.TempDir() + "/ca"
	mt.Call(t, clusterca.Module, mt.Args{"path": dir, "layout": layout, "key_type": "ecdsa-p256"}).OK()
	return &fixture{t, dir, mt.Args{"ca_path": dir, "name": "n1", "ca": "kubernetes", "usage": "client", "key_type": "ecdsa-p256"}}
}

// call checks first that check mode writes nothing and foretells the real call.
func (f *fixture) call(pairs ...any) *mt.Result {
	f.Helper()
	var foretold *mt.Result
	mt.Untouched(f, f.dir, func() { foretold = mt.Call(f, Module, f.args.With(pairs...).Check()) })
	r := mt.Call(f, Module, f.args.With(pairs...))
	if fmt.Sprint(r.Changes, r.Msg) != fmt.Sprint(foretold.Changes, foretold.Msg) {
		f.Errorf("check mode said %v %s\nand the real call %v %s", foretold.Changes, foretold.Msg, r.Changes, r.Msg)
	}
	return r
}

func (f *fixture) read(name string) []byte { return mt.Must(os.ReadFile(filepath.Join(f.dir, name))) }

func (f *fixture) cert(name string) *x509.Certificate {
	return mt.Must(pki.ParseCerts(f.read(name)))[0]
}

func (f *fixture) packs(host, want string) {
	f.Helper()
	var names []string
	for _, m := range mt.Must(bundle.UnpackPlain(f.read("hosts/" + host + ".tgz"))) {
		if names = append(names, m.Name); !bytes.Equal(m.Data, f.read("hosts/"+host+"/"+m.Name)) {
			f.Errorf("%s differs from the tarball's", m.Name)
		}
	}
	if got := strings.Join(names, " "); got != want {
		f.Errorf("the tarball holds %s, want %s", got, want)
	}
}

func (f *fixture) listed(name string) (serials []string) {
	for _, e := range mt.Must(x509.ParseRevocationList(f.read(name))).RevokedCertificateEntries {
		serials = append(serials, e.SerialNumber.Text(16))
	}
	return serials
}

func TestAControlPlaneSharesOneTarball(t *testing.T) {
	f := newFixture(t, "kubeadm")
	f.args["privileged"] = true
	tasks := [][]any{
		{"file", "apiserver", "usage", "server", "common_name", "kube-apiserver", "sans", "10.96.0.1,kubernetes"},
		{"file", "kubelet-client", "common_name", "kube-apiserver-kubelet-client", "groups", "system:masters"},
		{"file", "etcd/peer", "ca", "etcd", "usage", "both", "ca_file", "etcd/ca.crt"},
		{"file", "proxy", "ca", "front-proxy", "ca_file", "proxy-ca.crt", "common_name", "front-proxy-client"},
	}
	for _, task := range tasks {
		f.call(task...).OK()
	}
	for _, task := range tasks {
		f.call(task...).Did()
	}
	f.packs("n1", "apiserver.crt apiserver.key ca.crt etcd/ca.crt etcd/peer.crt etcd/peer.key kubelet-client.crt kubelet-client.key proxy-ca.crt proxy.crt proxy.key")
	for name, want := range map[string]struct {
		ca, caFile, subject, names string
		usage                      pki.Usage
	}{
		"apiserver":      {"pki/ca", "ca", "CN=kube-apiserver", "10.96.0.1 kubernetes n1", pki.ServerAuth},
		"kubelet-client": {"pki/ca", "ca", "CN=kube-apiserver-kubelet-client,O=system:masters", "", pki.ClientAuth},
		"etcd/peer":      {"pki/etcd/ca", "etcd/ca", "CN=n1", "n1", pki.ServerAuth | pki.ClientAuth},
		"proxy":          {"pki/front-proxy-ca", "proxy-ca", "CN=front-proxy-client", "", pki.ClientAuth},
	} {
		cert := f.cert("hosts/n1/" + name + ".crt")
		if !pki.IssuedBy(cert, f.cert(want.ca+".crt")) || !bytes.Equal(f.read("hosts/n1/"+want.caFile+".crt"), f.read(want.ca+".crt")) ||
			cert.Subject.String() != want.subject || strings.Join(pki.NamesOf(cert), " ") != want.names || pki.UsageOf(cert) != want.usage {
			t.Errorf("%s is\n%s", name, pki.Describe(cert))
		}
	}
	mt.Untouched(t, f.dir, func() {
		f.call("ca", "front-proxy").Fails("holds the CA", "ca_file")
		f.call(append(tasks[1], "name", "n2", "dest", f.dir+"/hosts/n1")...).Fails(`"n1"`, "a dest of its own")
	})

	f.call("file", "proxy", "state", "absent").Warns("Kubernetes ignores")
	f.packs("n1", "apiserver.crt apiserver.key ca.crt etcd/ca.crt etcd/peer.crt etcd/peer.key kubelet-client.crt kubelet-client.key proxy-ca.crt")
	f.call(tasks[2]...).Did()
	if f.call("ca", nil, "usage", nil, "state", "absent").OK(); len(mt.Must(os.ReadDir(f.dir+"/hosts"))) > 0 || len(f.listed("pki/ca.crl")) != 2 {
		t.Errorf("the host has left %v", mt.Must(os.ReadDir(f.dir+"/hosts")))
	}
}

func TestK3sTrustsTheOtherSidesCA(t *testing.T) {
	f := newFixture(t, "k3s")
	f.call().OK()
	if !pki.IssuedBy(f.cert("hosts/n1/client.crt"), f.cert("tls/client-ca.crt")) || !f.cert("hosts/n1/ca.crt").Equal(f.cert("tls/server-ca.crt")) {
		t.Error("the CAs are mixed up")
	}
}

func TestRefusals(t *testing.T) {
	f := newFixture(t, "kubeadm")
	for _, c := range [][]any{
		{"privileged: true", "groups", "dev,system:masters"}, {"privileged: true", "groups", "kubeadm:cluster-admins"},
		{"privileged: true", "common_name", "system:node:a"}, {"privileged: true", "name", "system:kube-scheduler"},
		{"privileged: true", "ca", "front-proxy"}, {"privileged: true", "usage", "server", "sans", "kubernetes.default.svc"},
		{"privileged: true", "name", nil, "hosts", []mt.Args{{"name": "a"}, {"name": "b", "groups": "system:masters"}}},
		{"ca is not set", "ca", nil}, {"usage is not set", "usage", nil}, {"no CA \"typo\"", "ca", "typo"},
		{"file:", "file", "../x"}, {"file:", "file", "/x"}, {"leave out .crt", "file", "a.crt"}, {"ca_file", "ca_file", "ca.pem"},
		{"ca_file", "ca_file", "client.crt"}, {"cannot name a user", "groups", "{{ team }}"}, {"not its path", "csr", "/etc/a.csr"},
		{"does not exist", "owner", "no-such-user"}, {"in quotes", "mode", 640}, {"in quotes", "mode", "0666"},
	} {
		mt.Untouched(t, f.dir, func() { f.call(c[1:]...).Fails(fmt.Sprint(c[0])) })
	}
}

func TestRevoking(t *testing.T) {
	f := newFixture(t, "etcd")
	f.args = f.args.With("ca", nil, "usage", nil)
	f.call("name", "n2", "crl", true).OK()
	f.packs("n2", "ca.crl ca.crt peer.crt peer.key server.crt server.key")
	f.call().OK()
	first := pki.Serial(f.cert("hosts/n1/peer.crt"))
	f.call("force", true).OK()
	old := f.read("hosts/n1/peer.key")

	f.call("state", "revoked").Did("revoked.json:revoked", "ca.crl:revoked")
	f.call("state", "revoked").Did()
	f.call("name", "n2").Did("ca.crl:revoked", "n2.tgz:revoked")
	if listed := f.listed("hosts/n2/ca.crl"); len(listed) != 4 || !slices.Contains(listed, first) {
		t.Errorf("the list has %v, and the replaced certificate was %s", listed, first)
	}
	if f.call().OK(); bytes.Equal(f.read("hosts/n1/peer.key"), old) {
		t.Error("the revoked key is certified again")
	}

	mt.Write(t, f.dir+"/hosts/n1/notes.txt", []byte("mine"))
	f.call("state", "absent").OK()
	f.call("state", "absent").Did()
	if left := mt.Must(filepath.Glob(f.dir + "/hosts/n1*/*")); len(left) != 1 || disk.Exists(f.dir+"/hosts/n1.tgz") || len(f.listed("ca.crl")) != 6 {
		t.Errorf("the host has left %v, and the list has %v", left, f.listed("ca.crl"))
	}
	f.call("name", "typo", "state", "absent").Did().Warns("nothing is revoked")
}

func TestTheKeyStaysOnTheHost(t *testing.T) {
	f, key := newFixture(t, "kubeadm"), t.TempDir()+"/pki/client.key"
	request := func(want []string, pairs ...any) any {
		t.Helper()
		args := mt.Args{"key": key, "passphrase": "the group's"}.With(pairs...)
		mt.Untouched(t, filepath.Dir(filepath.Dir(key)), func() { mt.Call(t, certrequest.Module, args.Check()).Did(want...) })
		return mt.Call(t, certrequest.Module, args).Did(want...).Values["csr"]
	}
	certifies := func(path string) {
		t.Helper()
		if !pki.SameKey(f.cert("hosts/n1/client.crt").PublicKey, mt.Must(pki.ParseKey(mt.Must(os.ReadFile(path)), "")).Public()) {
			t.Errorf("the certificate is not for %s", path)
		}
	}
	f.call("csr", request([]string{"client.key:missing"})).Did("ca.crt:missing", "client.crt:missing", "n1.tgz:missing")
	f.call("csr", request(nil)).Did()
	f.packs("n1", "ca.crt client.crt")
	f.call("csr", request(nil), "force", true).Did("client.crt:forced", "n1.tgz:forced")
	certifies(key)
	f.call("csr", request(nil), "key_type", "ecdsa-p384").Fails("certificate_request")

	f.call("state", "revoked").OK()
	f.call("csr", request(nil)).Fails("was revoked")
	old := mt.Must(os.ReadFile(key))
	request([]string{"client.key.new:forced"}, "force", true)
	f.call("csr", request(nil)).OK()
	if certifies(key + ".new"); !bytes.Equal(mt.Must(os.ReadFile(key)), old) {
		t.Error("the key in use was replaced")
	}
	mt.Write(t, key+".x", []byte("damaged"))
	mt.Call(t, certrequest.Module, mt.Args{"key": key + ".x"}).Fails("force")
	mt.Call(t, certrequest.Module, mt.Args{"key": f.dir + "/pki/ca.key"}).Fails("left as it is")
}

func TestOwnerGroupAndMode(t *testing.T) {
	f, dest := newFixture(t, "kubeadm"), t.TempDir()+"/certs"
	uid, gid := os.Geteuid(), os.Getegid()
	if uid == 0 {
		uid, gid = 1234, 2345
	}
	has := func(want map[string]fs.FileMode) {
		t.Helper()
		for name, mode := range want {
			if info := mt.Must(os.Stat(dest + name)); info.Mode().Perm() != mode || disk.OwnerOf(info) != (disk.Owner{UID: uid, GID: gid}) {
				t.Errorf("%s has the mode %o and the owner %v", dest+name, info.Mode().Perm(), disk.OwnerOf(info))
			}
		}
	}
	f.args["dest"] = dest
	f.call("owner", uid, "group", gid).OK()
	has(map[string]fs.FileMode{"": 0o700, "/client.key": 0o600, "/client.crt": 0o644, ".tgz": 0o600})
	f.call("mode", 0o640).Did("certs:mode", "client.key:mode", "certs.tgz:mode")
	f.call("mode", "0640", "force", true).OK()
	has(map[string]fs.FileMode{"": 0o750, "/client.key": 0o640, "/ca.crt": 0o644, ".tgz": 0o640})
}

func TestADiffHasTheSameFieldsOnBothSides(t *testing.T) {
	f := newFixture(t, "kubeadm")
	f.call("usage", "server", "groups", "a,b").OK()
	var r struct{ Diff []ansible.Diff }
	if err := json.Unmarshal([]byte(mt.Call(t, Module, f.args.With("usage", "server", "groups", "a,b", "sans", "new.example").Check()).Text), &r); err != nil {
		t.Fatal(err)
	}
	before, after := strings.Split(r.Diff[0].Before, "\n"), strings.Split(r.Diff[0].After, "\n")
	if !slices.EqualFunc(before, after, func(a, b string) bool {
		field, _, _ := strings.Cut(a, ":")
		if strings.HasPrefix(field, "not ") {
			return strings.HasPrefix(b, field)
		}
		return (a != b) == (field == "names")
	}) {
		t.Errorf("the diff is from %q to %q", before, after)
	}
}

func TestADeclaredCAIsNotCalledEtcds(t *testing.T) {
	dir := t.TempDir()
	mt.Write(t, dir+"/certwright.json", []byte(`{"version": 1, "layout": "none"}`))
	mt.WriteCA(t, dir+"/cas/web", 10*pki.Year, nil)
	mt.Call(t, Module, mt.Args{"ca_path": dir, "name": "n1", "ca": "kubernetes", "usage": "client"}).Fails("which is not for Kubernetes", "kubeadm")
}
