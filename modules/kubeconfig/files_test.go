package kubeconfig

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca"

	"github.com/certwright/certwright/internal/ansible/dispatch"
	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/cadir"
	files "github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

// keeps fails unless the call leaves one copy of the file as it was.
func (f *fixture) keeps(path string, pairs ...any) {
	f.Helper()
	old := mt.Must(os.ReadFile(path))
	f.call(pairs...).Warns("is kept as")
	if copies := mt.Must(filepath.Glob(path + ".before-*")); len(copies) != 1 || !bytes.Equal(mt.Must(os.ReadFile(copies[0])), old) {
		f.Errorf("the copies are %q", copies)
	}
}

func TestEtcdsCASignsNoKubeconfig(t *testing.T) {
	for _, c := range []struct {
		name, state string
		refused     bool
	}{{"etcd-ca", "", true}, {"etcd-signer@1", "", true}, {"corp", "etcd", true}, {"corp", "openshift", true}, {"corp", "", false}, {"kubernetes", "etcd", false}} {
		f := newFixture(t)
		ca := mt.Must(pki.NewCA(c.name, f.ca.Key, 9*pki.Year, nil, time.Now()))
		mt.Write(t, f.dir+"/ca/ca.crt", pki.EncodeCerts(ca.Cert))
		mt.Write(t, f.dir+"/ca/"+cadir.StateFile, fmt.Appendf(nil, `{"version": 1, "layout": %q}`, c.state))
		if !c.refused {
			f.call().OK()
			continue
		}
		mt.Untouched(t, f.dir, func() {
			f.call().Fails("etcd's CA", "kubeadm")
			f.refuses("etcd's CA", "jo", nil, false)
		})
	}
}

func TestNoDestIsAFileOfACA(t *testing.T) {
	f := newFixture(t)
	f.call("dest", f.dir+"/ca/admin.conf").Did("admin.conf:missing")
	mt.Write(t, f.dir+"/locked.key", mt.Must(pki.EncryptKey(f.ca.Key, "sesame")))
	_ = os.Symlink("ca/ca.key", f.dir+"/beside.client.key")
	mt.Untouched(t, f.dir, func() {
		for _, name := range []string{"ca/certwright.json", "ca/ledger.jsonl", "ca/revoked.json", "locked.key"} {
			f.call("dest", filepath.Join(f.dir, name)).Fails("left as it is")
			f.call("dest", filepath.Join(f.dir, name), "merge", true).Fails("left as it is")
		}
		f.call("dest", f.dir+"/beside", "embed", false).Fails("left as it is")
	})
}

func TestAnotherLoginIsKept(t *testing.T) {
	f := newFixture(t)
	f.call("user", "admin").OK()
	f.keeps(f.dest)

	f = newFixture(t)
	f.call("embed", false).OK()
	f.keeps(f.dest+".client.key", "embed", false, "ca_path", newFixture(t).dir+"/ca")

	f = newFixture(t)
	f.call("merge", true, "user", "admin").OK()
	f.keeps(f.dest, "merge", true, "ca_path", newFixture(t).dir+"/ca")
}

func TestAUserWithoutAContextIsKept(t *testing.T) {
	f := newFixture(t)
	f.call().OK()
	mt.Write(t, f.dest, bytes.Replace(f.read(), []byte("users:\n"), []byte("users:\n  - {name: sam, user: {token: sesame}}\n"), 1))
	f.call().Did()
	f.keeps(f.dest, "context", "work")
}

func TestAnImportKeepsTheCAOfOtherContexts(t *testing.T) {
	f, other := newFixture(t), newFixture(t)
	f.call().OK()
	other.call("user", "sam").OK()
	f.args = mt.Args{"dest": f.dest, "src": other.dest}
	f.keeps(f.dest)
}

func TestAPairThatCannotLogInIsRefused(t *testing.T) {
	f := newFixture(t)
	f.call().OK()
	f.givenFiles()
	key := mt.Must(pki.ParseKey(mt.Must(os.ReadFile(f.dir+"/given.client.key")), ""))
	for want, usage := range map[string]pki.Usage{"expired": pki.ClientAuth, "not for client": pki.ServerAuth} {
		life := map[pki.Usage]time.Duration{pki.ClientAuth: time.Hour, pki.ServerAuth: pki.Year}[usage]
		cert := mt.Must(f.ca.Issue(pki.Profile{CommonName: "jo", Usage: usage, ValidFor: life}, key.Public(), time.Now().Add(-pki.Day)))
		mt.Write(t, f.dir+"/given.client.crt", pki.EncodeCerts(cert))
		mt.Untouched(t, f.dir, func() { f.call().Fails(want) })
	}
	mt.Untouched(t, f.dir, func() {
		f.call("client_cert", f.dir+"/ca/ca.crt", "client_key", f.dir+"/ca/ca.key").Fails("a CA's certificate")
	})
}

func TestMergesThroughALinkTakeTurns(t *testing.T) {
	f := newFixture(t)
	f.givenFiles()
	_ = os.Symlink(f.dest, f.dir+"/link")
	var calls sync.WaitGroup
	for i := range 30 {
		calls.Go(func() {
			mt.Call(t, Module, f.args.With("merge", true, "user", fmt.Sprint("user-", i), "dest", []string{f.dest, f.dir + "/link"}[i%2]))
		})
	}
	if calls.Wait(); len(mt.Must(files.ParseAll(f.read()))) != 30 {
		t.Error("a merge was lost")
	}
}

func TestTheNextCallClearsWhatAKilledOneLeft(t *testing.T) {
	f := newFixture(t)
	f.call().OK()
	for _, name := range []string{".config.certwright-new.1", ".config.client.key.certwright-new.77", ".config.certwright-new.lock"} {
		mt.Write(t, f.dir+"/home/"+name, f.read())
	}
	if f.call().Did(); len(mt.Must(os.ReadDir(f.dir+"/home"))) != 1 {
		t.Errorf("the folder holds %v", mt.Must(os.ReadDir(f.dir+"/home")))
	}
}

func TestUserCertNeverCertifiesARevokedKeyOrACAs(t *testing.T) {
	f := newFixture(t)
	key := mt.Must(pki.GenerateKey(pki.ECDSAP256))
	csr := mt.Must(pki.NewCSR(key, "jo", ""))
	cert := mt.Must(f.ask("jo", csr, false)).Cert
	refused := func() {
		t.Helper()
		mt.Untouched(t, f.dir, func() {
			f.refuses("was revoked", "jo", csr, false)
			f.refuses("was revoked", "other", csr, true)
		})
	}
	for _, end := range []string{"2200", "2001"} {
		mt.Write(t, f.dir+"/ca/"+cadir.RevokedFile, fmt.Appendf(nil, `[{"ca": "ca", "serial": "1", "key": %q, "not_after": "%s-01-01T00:00:00Z"}]`, pki.KeyID(key.Public()), end))
		refused()
	}
	for name, text := range map[string]string{cadir.RevokedFile: "[]", "serial": "0B", "certs/0A.pem": cert, "index.txt": "R\t300101000000Z\t250101000000Z\t0A\tunknown\t/CN=jo\n"} {
		mt.Write(t, f.dir+"/ca/"+name, []byte(text))
	}
	refused()
	mt.Write(t, f.dir+"/ca/index.txt.attr", []byte("unique_subject = yes\n"))
	refused()
	f.refuses("a CA's", "jo", mt.Must(pki.NewCSR(f.ca.Key, "jo", "")), false)
}

func TestOnlyAStatedLifetimeReplacesALongerCertificate(t *testing.T) {
	f := newFixture(t)
	f.call("valid_for", "5y").OK()
	f.call().Did()
	f.call("valid_for", "3y").Did()
	f.call("valid_for", "8h").Did("config:content")
	f.call("valid_for", "8h").Did()
}

func TestADiffCannotDriveTheTerminal(t *testing.T) {
	f := newFixture(t)
	cert := mt.Must(f.ca.Issue(pki.Profile{CommonName: "a\x1b[2J\nissuer: b", Usage: pki.ClientAuth, ValidFor: pki.Day}, f.ca.Key.Public(), time.Now()))
	mt.Write(t, f.dest, files.Render(files.Config{Server: "https://a\x1b[2J", Cert: files.Source{Data: pki.EncodeCerts(cert)}}))
	diff := fmt.Sprint(mt.Call(t, Module, f.args.Check()).OK().Values["diff"])
	if strings.Contains(diff, "\x1b") || !strings.Contains(diff, `a\x1b[2J\nissuer: b`) {
		t.Errorf("the diff is %q", diff)
	}
}

// ask sends the CA host the message that the playbook user_kubeconfig does.
func (f *fixture) ask(user string, csr []byte, check bool) (*wire.UserAnswer, error) {
	m := wire.UserCert{CA: wire.CASettings{Path: f.dir + "/ca"}, User: user, CSR: string(csr)}
	out, _ := dispatch.Table{Messages: ca.Handlers}.Run(f.Context(), wire.Name(m), mt.Must(json.Marshal(wire.Request[any]{Message: m, Check: check})))
	return wire.Decode[*wire.UserAnswer](wire.Name(m), out)
}

func (f *fixture) refuses(want, user string, csr []byte, check bool) {
	f.Helper()
	if _, err := f.ask(user, csr, check); err == nil || !strings.Contains(err.Error(), want) {
		f.Errorf("want an error with %q, got %v", want, err)
	}
}
