package storedtest

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/sealing"
)

func TestMain(m *testing.M) {
	sitetest.InMemory()
	m.Run()
}

func cluster(t *testing.T, name, layout string, groups ...string) *sitetest.Cluster {
	c := sitetest.New(t, t.TempDir(), layout, groups...)
	Load(t, c, name)
	return c
}

func run(t *testing.T, c *sitetest.Cluster, op site.Operation, limit ...string) *site.Result {
	t.Helper()
	result, err := sitetest.Try(op, c.Job(limit...))
	must(t, err)
	return result
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func firstCert(data []byte) *x509.Certificate { return mt.Must(pki.ParseCerts(data))[0] }

// within reports whether all of one JSON value is in another, which may have more fields.
func within(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(part)), func(name string) bool { return !within(part[name], fields[name]) })
	case []any:
		items, _ := whole.([]any)
		return slices.EqualFunc(part, items, within)
	}
	return part == whole
}

// A field that is not read would be gone after the next write.
func TestEveryStoredFieldIsRead(t *testing.T) {
	for _, entry := range mt.Must(archives.ReadDir("testdata/format1")) {
		name := strings.TrimSuffix(entry.Name(), ".tgz")
		t.Run(name, func(t *testing.T) {
			dir := Unpack(t, name) + "/ca"
			files := Files(t, dir)
			s, err := store.Open(dir, store.Options{ReadOnly: true, Public: true})
			must(t, err)
			defer s.Close()
			var ledger []cadir.Entry
			for e, err := range s.Ledger.All() {
				must(t, err)
				ledger = append(ledger, e)
			}
			files["ledger.jsonl"] = "[" + strings.ReplaceAll(strings.TrimSpace(files["ledger.jsonl"]), "\n", ",") + "]"
			for file, value := range map[string]any{
				"certwright.json": s.State, "ledger.jsonl": ledger, "known-hosts.json": mt.Must(s.Hosts()), "revoked.json": mt.Must(s.Ledger.Revocations()), "lease.json": mt.Must(s.Lease()),
			} {
				if files[file] == "" {
					continue
				}
				var was, is any
				must(t, json.Unmarshal([]byte(files[file]), &was))
				if must(t, json.Unmarshal(mt.Must(json.Marshal(value)), &is)); !within(was, is) {
					t.Errorf("%s has\n%v\nand is read as\n%v", file, was, is)
				}
			}
		})
	}
}

func TestEveryLayoutGoesOn(t *testing.T) {
	etcd, kubernetes := []string{"etcd:a", "etcd_clients:n"}, []string{"etcd:a", "control_plane:a", "workers:n"}
	for layout, groups := range map[string][]string{
		"etcd": etcd, "openshift": etcd, "kubeadm": kubernetes, "kubespray": kubernetes, "k3s": kubernetes, "k3s-legacy": kubernetes, "rke2": kubernetes,
	} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			c := cluster(t, "layout-"+layout, layout, groups...)
			LosesNothing(t, c.CADir)
			c.Vars["pki_owner"] = os.Getuid()
			if layout == "kubespray" {
				// Without ip, a certificate would also name this machine's default route.
				c.HostVars["a"]["ip"] = c.HostVars["a"]["ansible_host"]
				// Kubespray makes a new CA if it finds no key on the first member.
				equal(t, "the changes", c.Changes(c.Site()), []string{"a ca-key.pem missing"})
			}
			precious := c.Precious()
			if layout == "k3s" {
				// A server that has not started is told to use its encryption key.
				equal(t, "the changes", c.Changes(c.Site()), []string{"a " + c.Dir + "/host1/etc/rancher/k3s/config.yaml.d/50-certwright.yaml content"})
			}
			c.Settled()

			// A rebuilt host gets the same CAs and secrets back.
			must(t, os.RemoveAll(c.Dir+"/host1"))
			must(t, os.RemoveAll(c.Dir+"/host1.state"))
			c.Site()
			c.Keeps(precious)

			c.Vars["pki_key_type"] = "ecdsa-p384"
			if len(c.Changes(c.Site())) == 0 {
				t.Error("nothing was reissued")
			}
			c.Keeps(precious)
			c.Sound()
		})
	}
}

func TestRevocationsStillHold(t *testing.T) {
	c := cluster(t, "revocations", "kubeadm", "control_plane:a")
	LosesNothing(t, c.CADir)
	sitetest.Warned(t, c.Settled(), "gone held the key of the CA ca,", "gone held the service-account key")

	// One user keeps a certificate, and the revoked one gets another, for another key.
	for user, stays := range map[string]bool{"stays": true, "left": false} {
		file := c.Dir + "/users/" + user + ".conf"
		cert := func() *x509.Certificate {
			return firstCert(mt.Must(kubeconfig.Parse(mt.Must(os.ReadFile(file)))).Cert.Data)
		}
		old := cert()
		maps.Copy(c.Vars, sitetest.Vars{"pki_user": user, "pki_user_groups": "developers", "pki_user_valid_for": Lifetime, "pki_user_dest": file})
		run(t, c, site.UserKubeconfig)
		equal(t, user+" has the same certificate", cert().Equal(old), stays)
		equal(t, user+" has the same key", pki.SameKey(cert().PublicKey, old.PublicKey), stays)
	}

	// The retired host comes back with its old files.
	c.Add("control_plane", "gone")
	peer := firstCert(c.Read("gone", "pki/etcd/peer.crt"))
	if changes := c.Changes(c.Site()); !slices.Contains(changes, "gone pki/etcd/peer.key revoked") {
		t.Errorf("the changes are %q", changes)
	}
	list := mt.Must(x509.ParseRevocationList(c.Read("gone", "pki/etcd/ca.crl")))
	if !slices.ContainsFunc(list.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(peer.SerialNumber) == 0 }) {
		t.Error("the revocation list lacks the retired host")
	}
}

func TestEncryptedKeysOpenAndStayEncrypted(t *testing.T) {
	c := cluster(t, "encrypted", "kubeadm", "control_plane:a")
	precious := c.Precious()
	c.Vars["pki_ca_passphrase"] = "another"
	c.Refused(c.Job(), "passphrase")
	c.Vars["pki_ca_passphrase"] = "format one"
	c.Settled()
	must(t, os.RemoveAll(c.Dir+"/host1"))
	c.Site()
	c.Keeps(precious)
	c.Sound()
}

func TestABackupRestores(t *testing.T) {
	c := cluster(t, "encrypted", "kubeadm", "control_plane:a")
	want := Files(t, c.CADir)
	must(t, os.RemoveAll(c.CADir))
	identity, err := sealing.Identity("backup of format one")
	must(t, err)
	saved, err := backup.Open(bytes.NewReader(mt.Must(os.ReadFile(c.Dir+"/backup.tar.age"))), identity)
	must(t, err)
	_, err = saved.Restore(c.CADir, false, time.Now(), cadir.Origin{})
	must(t, err)
	got := Files(t, c.CADir)
	for name, content := range want {
		if name != ".lock" && !restored(name, content, got[name]) {
			t.Errorf("%s differs", name)
		}
	}
	c.Vars["pki_ca_passphrase"] = "format one"
	c.Settled()
}

// restored reports whether a file of format 1 came back whole from a backup. The restore is
// an entry of the ledger, which makes the directory one of format 2.
func restored(name, saved, got string) bool {
	switch name {
	case "ledger.jsonl":
		added, whole := strings.CutPrefix(got, saved)
		return whole && strings.HasPrefix(added, `{"event":"restored"`) && strings.Count(added, "\n") == 1
	case "ledger-size.json":
		return got != "" && !strings.Contains(got, "lost")
	case "certwright.json":
		return got == strings.Replace(saved, `"version": 1`, `"version": 2`, 1)
	}
	return got == saved
}

// changedHosts have gone from ecdsa-p384 to ecdsa-p256, and a has gained a name. b is on its way back.
func changedHosts(t *testing.T) (c *sitetest.Cluster, state func(host, pattern string) []string) {
	c = cluster(t, "host-state", "etcd", "etcd:a,b")
	c.HostVars["a"]["pki_extra_sans"] = "added.example"
	return c, func(host, pattern string) []string {
		dir, _ := c.HostVars[host]["pki_state_dir"].(string)
		return mt.Must(filepath.Glob(dir + "/*/" + pattern))
	}
}

func TestAPendingRestartIsRemembered(t *testing.T) {
	c, state := changedHosts(t)
	// The restart was called for before this machine booted, which would count as one.
	file := state("a", "state.json")[0]
	mt.Write(t, file, bytes.ReplaceAll(mt.Must(os.ReadFile(file)), []byte(`"etcd":"2020-`), []byte(`"etcd":"2120-`)))
	hosts := c.Settled().Hosts
	equal[any](t, "a's restarts", hosts["a"].Facts["pki_restart_services"], []string{"etcd"})
	equal[any](t, "the restarts of b, which has booted since", hosts["b"].Facts["pki_restart_services"], []string{})
}

func TestUndoPutsStoredFilesBack(t *testing.T) {
	c, state := changedHosts(t)
	replaced, present := state("a", "replaced/1/?-*"), c.Read("a", "server.key")
	equal(t, "the files that are put back", len(c.Changes(run(t, c, site.Undo, "a"))), 6)
	equal(t, "the files that were replaced", len(replaced), 6)
	for _, file := range replaced {
		if name := filepath.Base(file)[2:]; !bytes.Equal(c.Read("a", name), mt.Must(os.ReadFile(file))) {
			t.Errorf("%s is not the old one", name)
		}
	}
	if kept := state("a", "replaced/2/?-server.key"); len(kept) != 1 || !bytes.Equal(mt.Must(os.ReadFile(kept[0])), present) {
		t.Error("the key that undo took out is not kept")
	}
	delete(c.HostVars["a"], "pki_extra_sans")
	c.HostVars["a"]["pki_key_type"] = "ecdsa-p384"
	c.Settled()
}

func TestAStagedKeyIsUsed(t *testing.T) {
	c, state := changedHosts(t)
	var staged []string
	for _, file := range state("b", "staged/*.key") {
		staged = append(staged, string(mt.Must(os.ReadFile(file))))
	}
	c.HostVars["b"]["pki_key_type"] = "ecdsa-p384"
	c.Site()
	if !slices.Contains(staged, string(c.Read("b", "peer.key"))) || len(state("b", "staged/*")) > 0 {
		t.Errorf("the %d keys that waited were not taken", len(staged))
	}
}

func TestAHostKnowsItsDirectorysGeneration(t *testing.T) {
	c, _ := changedHosts(t)
	file := c.CADir + "/certwright.json"
	mt.Write(t, file, bytes.Replace(mt.Must(os.ReadFile(file)), []byte(`"generation": 1`), []byte(`"generation": 0`), 1))
	c.Refused(c.Job(), "older copy")
}
