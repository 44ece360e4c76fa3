package site_test

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

// inStore changes the CA directory as a command on the CA host does.
func inStore(t *testing.T, c *sitetest.Cluster, do func(*store.Store) error) error {
	t.Helper()
	s, err := store.Open(c.CADir, store.Options{Now: time.Now()})
	must(t, err)
	defer s.Close()
	if err := do(s); err != nil {
		return err
	}
	return s.Commit()
}

func revoke(t *testing.T, c *sitetest.Cluster, what wire.Selection) (r *authority.Revocation, err error) {
	t.Helper()
	err = inStore(t, c, func(s *store.Store) (err error) {
		r, err = authority.Revoke(s, what)
		return err
	})
	return r, err
}

func says(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got %v, want %q", err, text)
		}
	}
}

func renameHost(c *sitetest.Cluster, old, name string) {
	for _, hosts := range c.Groups {
		if i := slices.Index(hosts, old); i >= 0 {
			hosts[i] = name
		}
	}
	c.HostVars[name] = c.HostVars[old]
}

func TestARenamedHostLosesAllItsCertificates(t *testing.T) {
	for _, certName := range []string{"b", "b.example"} {
		c := ready(t, "etcd")
		var serials []string
		held := func(host string) {
			for _, file := range []string{"server.crt", "peer.crt", "client.crt"} {
				serials = append(serials, pki.Serial(certOf(c, host, file)))
			}
		}
		held("b")
		c.HostVars["b"]["pki_key_type"] = "ecdsa-p384"
		c.Site()
		held("b")
		renameHost(c, "b", "b.example")
		c.HostVars["b.example"]["pki_name"] = certName
		c.Site()
		held("b.example")
		c.Vars["pki_retired_hosts"] = "b.example"
		c.Site()
		equal(t, listed(t, c, "a", "ca"), slices.Compact(slices.Sorted(slices.Values(serials)))...)
		c.Settled()
	}
}

func TestAMisspeltRetirementStops(t *testing.T) {
	c := ready(t, "etcd")
	c.Add("etcd", "etcd-three")
	c.Site()
	c.Groups["etcd"], c.Vars["pki_retired_hosts"] = []string{"a", "b"}, "etcd-tree"
	c.Refused(c.Job(), "etcd-tree", "etcd-three")
}

func TestRetiringTheCAHostSaysHowToMoveIt(t *testing.T) {
	c := ready(t, "etcd")
	c.Vars["pki_ca_host"], c.Vars["pki_retired_hosts"] = "b", "b"
	c.Site()
	sitetest.Warned(t, c.Settled(), "holds the CA keys", "certwright backup", "pki_ca_host")
}

func TestUsersAndHostsAreToldApart(t *testing.T) {
	c := ready(t, "kubeadm")
	r, err := revoke(t, c, wire.Selection{Users: []string{"c"}})
	must(t, err)
	equal(t, slices.Concat(r.Unknown, r.Mistaken), "c", "c is a host, so use --host")

	dest := t.TempDir() + "/c.crt"
	c.Vars["pki_user"], c.Vars["pki_user_dest"] = "c", dest
	_, err = sitetest.Try(site.UserKubeconfig, c.Job())
	must(t, err)
	for file, what := range map[string]wire.Selection{dest: {Users: []string{"c"}}, "kubelet.conf": {Hosts: []string{"c"}}} {
		if r, err = revoke(t, c, what); err != nil || len(r.Entries) != 1 || r.Entries[0].File != file {
			t.Errorf("%+v revoked %+v: %v", what, r, err)
		}
	}
}

func TestAHostsListLosesNoEntry(t *testing.T) {
	c := ready(t, "etcd")
	saved := t.TempDir()
	must(t, os.CopyFS(saved, os.DirFS(c.CADir)))
	first := pki.Serial(certOf(c, "c", "client.crt"))
	_, err := revoke(t, c, wire.Selection{Hosts: []string{"c"}})
	must(t, err)
	c.Site()

	// The copy's own revocation gives it the hosts' generation.
	must(t, errors.Join(os.RemoveAll(c.CADir), os.CopyFS(c.CADir, os.DirFS(saved))))
	second := certOf(c, "b", "client.crt")
	_, err = revoke(t, c, wire.Selection{Certs: []*x509.Certificate{second}})
	must(t, err)
	_, err = sitetest.Try(site.Site, c.Job())
	says(t, err, "older copy")
	c.Vars["pki_adopt"] = true
	c.Site()
	want := slices.Sorted(slices.Values([]string{first, pki.Serial(second)}))
	equal(t, listed(t, c, "a", "ca"), want...)

	must(t, os.Remove(filepath.Join(c.CADir, cadir.RevokedFile)))
	must(t, os.Remove(filepath.Join(c.CADir, "ca.crl")))
	c.Site()
	equal(t, listed(t, c, "a", "ca"), want...)
}

func TestALedgerThatLostLines(t *testing.T) {
	c := ready(t, "etcd")
	ledger := filepath.Join(c.CADir, cadir.LedgerFile)
	var sealed bytes.Buffer
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	good, err := backup.Take(c.CADir, time.Now())
	must(t, errors.Join(err, good.Seal(&sealed, identity.Recipient())))
	for _, recorded := range []bool{true, false} {
		if must(t, os.Truncate(ledger, 0)); !recorded {
			must(t, os.Remove(filepath.Join(c.CADir, cadir.ExtentFile)))
		}
		// Later lines do not hide it.
		c.Vars["pki_extra_sans"] = fmt.Sprintf("%v.%s.example", recorded, strings.Repeat("x", 60))
		sitetest.Warned(t, c.Site(), "has lost lines")
		_, err = backup.Take(c.CADir, time.Now())
		says(t, err, "has lost lines")
		c.Vars["pki_retired_hosts"] = "c"
		c.Refused(c.Job(), "no host is retired")
		delete(c.Vars, "pki_retired_hosts")

		saved, err := backup.Open(bytes.NewReader(sealed.Bytes()), identity)
		must(t, err)
		_, err = saved.Restore(c.CADir, false, time.Now(), cadir.Origin{})
		must(t, err)
		if said := warnings(c.Settled()); said != "" {
			t.Fatalf("after the restore: %s", said)
		}
		c.Sound()
	}
}

func TestManyRevocations(t *testing.T) {
	c := ready(t, "etcd")
	fill := func(host string, n int) {
		must(t, inStore(t, c, func(s *store.Store) error {
			for i := range n {
				s.Ledger.Record(cadir.Entry{Event: cadir.Issued, CA: "ca", Host: host, File: "client.crt", Key: fmt.Sprint(host, i), Serial: fmt.Sprintf("7%039x", n+i), NotAfter: s.Now.Add(time.Hour)})
			}
			return nil
		}))
	}
	sent := func() int64 {
		var size atomic.Int64
		c.Intercept = func(_, _ string, args []byte) ([]byte, error) {
			size.Add(int64(len(args)))
			return args, nil
		}
		equal(t, c.Changes(c.Site()))
		return size.Load()
	}
	before := sent()
	fill("gone", 28_000)
	_, err := revoke(t, c, wire.Selection{Hosts: []string{"gone"}})
	must(t, err)
	if c.Site(); len(c.Read("a", "ca.crl")) <= 1<<20 {
		t.Fatal("the list is not over 1 MiB")
	}
	if after := sent(); after > before+100 {
		t.Errorf("a run with no change sends %d bytes, and sent %d", after, before)
	}
	err = inStore(t, c, func(s *store.Store) error {
		more := make([]cadir.Entry, cadir.MaxRevoked-28_000+1)
		for i := range more {
			more[i] = cadir.Entry{CA: "ca", Serial: fmt.Sprint(i), NotAfter: s.Now.Add(time.Hour)}
		}
		_, err := s.Ledger.Revoke(more)
		return err
	})
	says(t, err, "the limit is 50000")
}

func TestAnotherClusterWithTheSameNames(t *testing.T) {
	production := ready(t, "etcd")
	staging := cluster(t, t.TempDir(), "etcd")
	for _, vars := range staging.HostVars {
		vars["ansible_host"] = strings.Replace(fmt.Sprint(vars["ansible_host"]), "127.0.1", "127.0.2", 1)
	}
	refused := func(limit ...string) {
		before := production.Snapshot()
		_, err := sitetest.Try(site.Site, staging.Job(limit...))
		says(t, err, "pki_cluster_name", "pki_confirm_ca_dir")
		equal(t, production.Differences(before))
	}
	empty := staging.Checkpoint()
	staging.Site()
	staging.Vars["pki_ca_dir"], staging.Vars["pki_adopt"] = production.CADir, true
	refused()
	empty()
	delete(staging.Vars, "pki_adopt")
	refused()
	refused("a")

	// One address is enough for a cluster that was rebuilt, whatever the limit.
	staging.HostVars["b"]["ansible_host"] = production.HostVars["b"]["ansible_host"]
	staging.Site("a")
}

func TestAKeyThatNoHostHadGoesToNone(t *testing.T) {
	c := ready(t, "kubeadm")
	keys := []string{"pki/ca.key", "pki/front-proxy-ca.key", "pki/etcd/ca.key"}
	safe := t.TempDir()
	must(t, errors.Join(os.CopyFS(safe, os.DirFS(c.Path("a", ""))), os.RemoveAll(c.CADir)))
	for _, key := range keys {
		must(t, errors.Join(os.Remove(c.Path("a", key)), os.Remove(c.Path("b", key))))
	}
	args, err := json.Marshal(map[string]string{"path": c.CADir, "layout": "kubeadm", "import_from": safe})
	must(t, err)
	_, err = c.Call(t.Context(), "localhost", "cluster_ca", args)
	must(t, err)
	c.Add("control_plane", "new")
	c.Site("new")
	c.Site()
	holders := func() (found []string) {
		for path := range c.Precious() {
			if strings.HasSuffix(path, "ca.key") && !strings.HasPrefix(path, c.CADir) {
				found = append(found, path)
			}
		}
		return found
	}
	equal(t, holders())
	c.Vars["pki_ca_keys_on_nodes"] = true
	if c.Site(); len(c.Read("new", keys[0])) == 0 {
		t.Error("the key was not sent on request")
	}
}

func TestGitTakesNoKey(t *testing.T) {
	for _, shared := range []bool{false, true} {
		c := cluster(t, t.TempDir(), "etcd")
		repo := t.TempDir()
		if c.Vars["pki_ca_dir"] = repo + "/ca"; shared {
			c.Vars["pki_ca_dir"] = repo
		}
		must(t, os.WriteFile(repo+"/hosts.ini", nil, 0o600))
		c.Site()
		out, err := exec.Command("sh", "-c", `cd "$0" && git init -q && git add -A && git ls-files`, repo).Output()
		if must(t, err); !strings.Contains(string(out), "hosts.ini") || strings.Contains(string(out), "ca.key") {
			t.Errorf("git has taken %s", out)
		}
	}
}

func TestGitTakesNoLaterKeyFromASharedFolder(t *testing.T) {
	for _, offline := range []bool{false, true} {
		c := cluster(t, t.TempDir(), "etcd")
		repo := t.TempDir()
		c.Vars["pki_ca_dir"], c.Vars["pki_ca_csr"] = repo, offline
		must(t, os.WriteFile(repo+"/hosts.ini", nil, 0o600))
		if offline {
			c.Refused(c.Job(), "has yet to sign")
		} else {
			c.Site()
			c.Vars["pki_cas"] = []map[string]any{{"name": "apps"}}
			c.Site()
		}
		must(t, os.Mkdir(repo+"/"+cadir.KubeconfigsDir, 0o700))
		for _, tarball := range []string{cadir.SecretsTarball, cadir.KubeconfigsDir + "/jo.tgz"} {
			must(t, os.WriteFile(repo+"/"+tarball, nil, 0o600))
		}
		out, err := exec.Command("sh", "-c", `cd "$0" && git init -q && git add -A && git ls-files`, repo).Output()
		taken := string(out)
		if must(t, err); !strings.Contains(taken, "hosts.ini") || strings.Contains(taken, ".key") || strings.Contains(taken, ".tgz") {
			t.Errorf("offline %v: git has taken %s", offline, taken)
		}
	}
}

func TestAShortListForGitIsExtendedAndTheUsersOwnIsNot(t *testing.T) {
	for list, extended := range map[string]bool{"/retired\n/rotation\n/requests\n/hosts\n/ca.key\n*.retry": true, "*.retry\n": false} {
		c := cluster(t, t.TempDir(), "etcd")
		c.Site()
		must(t, os.WriteFile(c.CADir+"/.gitignore", []byte(list), 0o600))
		c.Vars["pki_cas"] = []map[string]any{{"name": "apps"}}
		c.Site()
		has, err := os.ReadFile(c.CADir + "/.gitignore")
		if must(t, err); !strings.HasPrefix(string(has), list) || strings.Contains(string(has), "\n/cas/*.key\n") != extended {
			t.Errorf("%q has become %q", list, has)
		}
	}
}

func TestAFileTooLargeToKeepIsNotReplaced(t *testing.T) {
	for _, name := range []string{"server.key", "server.crt", "ca.crt"} {
		c := cluster(t, t.TempDir(), "etcd")
		c.Site()
		large := append(c.Read("a", name), make([]byte, pki.MaxFileSize)...)
		c.Write("a", name, large)
		if _, err := sitetest.Try(site.Site, c.Job()); err == nil || !strings.Contains(err.Error(), name+": it is larger than 1048576 bytes; move it out of the way") {
			t.Errorf("%s: %v", name, err)
		}
		if string(c.Read("a", name)) != string(large) {
			t.Errorf("%s was replaced", name)
		}
	}
}

func TestNoCAIsMadeInACIWorkspace(t *testing.T) {
	for _, variable := range []string{"CI_PROJECT_DIR", "GITHUB_WORKSPACE"} {
		c := cluster(t, t.TempDir(), "etcd")
		link := t.TempDir() + "/workspace"
		must(t, os.Symlink(c.Dir, link))
		t.Setenv(variable, link)
		c.Refused(c.Job(), variable, "pki_ca_dir_persistent")
		c.Vars["pki_ca_dir"] = t.TempDir()
		c.Site()
	}
}

func TestAReasonCannotHoldASecretOfTheRun(t *testing.T) {
	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a")
	for _, variable := range []string{"pki_vault_secret_id", "pki_vault_role_id", "token"} {
		c.Vars[variable], c.Vars["pki_reason"] = "5f0c-made-up-77e1\n", "logged in with 5f0c-made-up-77e1"
		c.Refused(c.Job(), "pki_reason", "holds a key, a token or a password")
		delete(c.Vars, variable)
	}
	err := c.Module("cluster_ca", sitetest.Vars{"path": c.CADir, "passphrase": "open sesame", "reason": "it is open sesame"})
	if err == nil || !strings.Contains(err.Error(), "holds a key, a token or a password") {
		t.Errorf("got %v", err)
	}
}
