package kubeconfig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	files "github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
)

type fixture struct {
	*testing.T
	dir, dest string
	ca        *pki.CA
	args      mt.Args
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, dir: t.TempDir()}
	f.dest, f.ca = f.dir+"/home/config", mt.WriteCA(t, f.dir+"/ca/ca", 10*pki.Year, nil)
	f.args = mt.Args{"dest": f.dest, "server": "https://api.example:6443", "ca_path": f.dir + "/ca", "user": "jo", "groups": "dev,ops", "tarball": false}
	return f
}

// call checks first that check mode writes nothing and foretells the real call.
func (f *fixture) call(pairs ...any) *mt.Result {
	f.Helper()
	var foretold *mt.Result
	mt.Untouched(f, f.dir, func() { foretold = mt.Call(f, Module, f.args.With(pairs...).Check()) })
	r := mt.Call(f, Module, f.args.With(pairs...))
	if fmt.Sprint(r.Changes, r.Msg) != fmt.Sprint(foretold.Changes, foretold.Msg) {
		f.Errorf("check mode said %s\nand the real call %s", foretold.Text, r.Text)
	}
	return r
}

func (f *fixture) read() []byte { return mt.Must(os.ReadFile(f.dest)) }

func (f *fixture) config() files.Config { return mt.Must(files.Parse(f.read())) }

func TestIssued(t *testing.T) {
	f := newFixture(t)
	first := f.call().Did("config:missing")
	old := f.config()
	cert := mt.Must(pki.ParseCerts(old.Cert.Data))[0]
	if cert.Subject.String() != "CN=jo,O=dev+O=ops" || old.Context != "jo@kubernetes" || !pki.IssuedBy(cert, mt.Must(pki.ParseCerts(old.CA.Data))[0]) {
		t.Errorf("got the context %s and\n%s", old.Context, pki.Describe(cert))
	}
	if again := f.call("groups", []string{"ops", "dev", "ops", ""}).Did(); again.Values["not_after"] != first.Values["not_after"] || first.Values["not_after"] == nil {
		t.Errorf("not_after is %v, then %v", first.Values["not_after"], again.Values["not_after"])
	}

	f.call("server", "https://[fd00::1]:6443", "namespace", "dev", "context", "work").Did("config:content")
	if now := f.config(); !bytes.Equal(now.Cert.Data, old.Cert.Data) || now.Server != "https://[fd00::1]:6443" || now.Namespace != "dev" {
		t.Error("a new server changes the certificate, or is not written")
	}
	f.call().Did("config:content")
	_ = os.Chmod(f.dest, 0o644)
	f.call().Did("config:mode")
	f.call("groups", "system:masters").Did("config:subject").Warns("cannot be revoked")
	f.call("force", true, "valid_for", "10d").Did("config:forced")
	f.call().Did("config:expiring")
	mt.WriteCA(t, f.dir+"/ca/ca", 10*pki.Year, nil)
	f.call().Did("config:issuer")
	if names := mt.Must(os.ReadDir(filepath.Dir(f.dest))); len(names) != 1 {
		t.Errorf("the folder holds %v", names)
	}
}

func TestNotEmbedded(t *testing.T) {
	f := newFixture(t)
	f.call().OK()
	cert := f.config().Cert.Data
	f.args["embed"] = false
	f.call().Did("config:content", "config.ca.crt:missing", "config.client.crt:missing", "config.client.key:missing")
	_ = os.Remove(f.dest)
	f.call().Did("config:missing")
	if !bytes.Equal(mt.Must(os.ReadFile(f.config().Cert.Path)), cert) {
		t.Error("a good certificate was reissued")
	}
	_ = os.Remove(f.config().Key.Path)
	f.call().Did("config.client.crt:missing", "config.client.key:missing")
	f.call().Did()
}

func TestServersAndClientsOfK3sHaveTheirOwnCA(t *testing.T) {
	f := newFixture(t)
	servers, clients := mt.WriteCA(t, f.dir+"/k3s/tls/server-ca", 9*pki.Year, nil), mt.WriteCA(t, f.dir+"/k3s/tls/client-ca", 9*pki.Year, nil)
	f.call("ca_path", f.dir+"/k3s").OK()
	if c := f.config(); !bytes.Equal(c.CA.Data, pki.EncodeCerts(servers.Cert)) || !pki.IssuedBy(mt.Must(pki.ParseCerts(c.Cert.Data))[0], clients.Cert) {
		t.Error("the CAs are mixed up")
	}
}

const theirs = `# Mine.
clusters:
  - {name: cloud, cluster: {server: "https://cloud.example"}}
users:
  - {name: jo, user: {exec: {command: login}}}
contexts:
  - {name: work, context: {cluster: cloud, user: jo}}
current-context: work
`

func TestMergeGoesAroundWhatIsThere(t *testing.T) {
	f := newFixture(t)
	mt.Write(t, f.dest, []byte(theirs))
	f.args["merge"] = true
	f.call("cluster_name", "cloud").Fails("another server and another CA")
	f.call("context", "work").Fails("for another cluster")
	f.call().Did("config:missing")
	f.call().Did()
	all := mt.Must(files.ParseAll(f.read()))
	if len(all) != 2 || all[0].Cert.Data != nil || all[1].User != "jo@kubernetes" || f.config().Context != "work" || !bytes.HasPrefix(f.read(), []byte("# Mine.")) {
		t.Errorf("got %d contexts, the last for %s", len(all), all[len(all)-1].User)
	}
	mt.Write(t, f.dest, []byte("users: ["))
	f.call().Fails("left as it is")
}

func TestReplacingKeepsACopy(t *testing.T) {
	for content, want := range map[string]string{theirs: "config:missing", "users: [": "config:unreadable"} {
		f := newFixture(t)
		mt.Write(t, f.dest, []byte(content))
		f.call().Did(want).Warns("is kept as")
		if copies := mt.Must(filepath.Glob(f.dest + ".before-*")); len(copies) != 1 || string(mt.Must(os.ReadFile(copies[0]))) != content {
			t.Errorf("the copies are %v", copies)
		}
	}
}

func (f *fixture) givenFiles() {
	f.call("dest", f.dir+"/given", "embed", false).OK()
	f.args = f.args.With("ca_path", nil, "user", nil, "groups", nil,
		"ca_cert", f.dir+"/given.ca.crt", "client_cert", f.dir+"/given.client.crt", "client_key", f.dir+"/given.client.key")
}

func TestFromFiles(t *testing.T) {
	f := newFixture(t)
	f.givenFiles()
	f.call().Did("config:missing")
	key := mt.Must(os.ReadFile(f.dir + "/given.client.key"))
	mt.Write(t, f.dir+"/given.client.key", []byte("\ufeff"+strings.ReplaceAll(string(key), "\n", "\r\n")))
	if f.call().Did(); f.config().User != "jo" || !bytes.Equal(f.config().Key.Data, key) {
		t.Error("the user or the key is not the files'")
	}
	if f.call("embed", "no").Did("config:content"); f.config().Key.Path != f.args["client_key"] || f.config().Key.Data != nil {
		t.Error("the key is not named by its path")
	}
	f.call("client_key", f.dir+"/ca/ca.key").Fails("does not belong")
	f.call("ca_cert", f.dir+"/typo").Fails("typo")
	f.call("groups", "admins").Fails("groups cannot")
}

func TestManyMergesAtOnce(t *testing.T) {
	f := newFixture(t)
	f.givenFiles()
	var calls sync.WaitGroup
	for i := range 40 {
		calls.Go(func() { mt.Call(t, Module, f.args.With("merge", true, "user", fmt.Sprint("user-", i))) })
	}
	if calls.Wait(); len(mt.Must(files.ParseAll(f.read()))) != 40 {
		t.Error("a merge was lost")
	}
}

func TestBadInputWritesNothing(t *testing.T) {
	f := newFixture(t)
	for _, c := range [][]any{
		{"not the URL", "server", "api.example:6443"}, {"not the URL", "server", "http://api.example"},
		{"not the URL", "server", "https://fd00::1:6443"}, {"not the URL", "server", "https://api.example:99999"},
		{"not the URL", "server", "https://None:6443"}, {"a password", "server", "https://a:b@api.example"},
		{"cannot name a user", "user", "a\nb"}, {"cannot name a user", "groups", "{{ team }}"},
		{"needs either", "user", nil}, {"needs either", "ca_cert", "ca.crt"}, {"renew_before", "renew_before", "-1"},
		{"holds a key", "dest", f.dir + "/ca/ca.key"}, {"not a regular file", "dest", f.dir},
	} {
		mt.Untouched(t, f.dir, func() { f.call(c[1:]...).Fails(fmt.Sprint(c[0])) })
	}
}

func TestUserCertTakesOnlyTheKeyFromARequest(t *testing.T) {
	f := newFixture(t)
	csr := mt.Must(pki.NewCSR(mt.Must(pki.GenerateKey(pki.ECDSAP256)), "admin", "", "api.example"))
	cert := mt.Must(pki.ParseCerts([]byte(mt.Must(f.ask("jo", csr, false)).Cert)))[0]
	if cert.Subject.String() != "CN=jo" || len(pki.NamesOf(cert)) > 0 {
		t.Errorf("got\n%s", pki.Describe(cert))
	}
	f.refuses("csr", "jo", csr[:99], false)
}
