package backup_test

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/sealing"
)

// testdata/v1 and its backup were written by format version 1, and must never be written
// again: a new format gets a folder of its own. They are of a made-up kubeadm cluster that
// was adopted with a name too many on the host a, retired the host gone, rotated
// front-proxy-ca, and paused a rotation of etcd/ca. Their clock stood at the year 2000, and all in
// them lasts for 150 years or more.
const (
	v1           = "testdata/v1"
	v1Passphrase = "format one"
)

func TestABackupOfFormat1(t *testing.T) {
	file, err := os.Open(v1 + ".tar.age")
	must(t, err)
	defer file.Close()
	identity, err := sealing.Identity(v1Passphrase)
	must(t, err)
	saved, err := backup.Open(file, identity)
	must(t, err)
	dir := t.TempDir()
	_, err = saved.Restore(dir, false, time.Now(), cadir.Origin{})
	must(t, err)
	want, err := backup.Read(v1)
	must(t, err)
	for name := range want.Contents() {
		old, err := os.ReadFile(v1 + "/" + name)
		must(t, err)
		got, err := os.ReadFile(dir + "/" + name)
		// The restore is an entry of the ledger, which makes the directory one of format 2.
		if name == cadir.LedgerFile {
			got, _, _ = bytes.Cut(got, []byte(`{"event":"restored"`))
		}
		if err != nil || !bytes.Equal(got, bytes.Replace(old, []byte(`"version": 1`), []byte(`"version": 2`), 1)) {
			t.Errorf("%s differs", name)
		}
	}
}

func TestADirectoryOfFormat1(t *testing.T) {
	c := sitetest.New(t, t.TempDir(), "kubeadm", "control_plane:a")
	c.Vars["pki_key_type"], c.Vars["pki_cluster_name"] = "ecdsa-p256", "v1"
	must(t, os.CopyFS(c.CADir, os.DirFS(v1)))

	s, err := store.Open(c.CADir, store.Options{ReadOnly: true, Public: true})
	must(t, err)
	hosts, err := s.Hosts()
	must(t, err)
	revoked, err := s.Ledger.Revocations()
	must(t, err)
	var ledger []cadir.Entry
	for e, err := range s.Ledger.All() {
		must(t, err)
		ledger = append(ledger, e)
	}
	s.Close()
	for name, value := range map[string]any{cadir.StateFile: s.State, cadir.HostsFile: hosts, cadir.RevokedFile: revoked, cadir.LedgerFile: ledger} {
		old, err := os.ReadFile(v1 + "/" + name)
		if must(t, err); name == cadir.LedgerFile {
			old = []byte("[" + strings.ReplaceAll(strings.TrimSpace(string(old)), "\n", ",") + "]")
		}
		now, err := json.Marshal(value)
		must(t, err)
		var was, is any
		if json.Unmarshal(old, &was) != nil || json.Unmarshal(now, &is) != nil || !within(was, is) {
			t.Errorf("reading %s loses something:\n%s", name, now)
		}
	}

	// A rebuilt host is served from the same CAs, and the rotation goes on where it paused.
	c.Vars["pki_ca_passphrase"] = v1Passphrase
	sitetest.Warned(t, c.Site(), "old.example.com", "gone")
	rotates(t, c, rotate.CAs, "")
	for file, from := range map[string]string{"pki/ca.crt": "pki/ca.crt", "pki/sa.key": "pki/sa.key", "pki/etcd/ca.crt": "rotation/pki/etcd/ca.crt"} {
		if want, err := os.ReadFile(v1 + "/" + from); err != nil || !bytes.Equal(c.Read("a", file), want) {
			t.Errorf("%s is not the directory's %s", file, from)
		}
	}
	certs, err := pki.ParseCerts(c.Read("a", "pki/apiserver.crt"))
	if must(t, err); !slices.Contains(certs[0].DNSNames, "old.example.com") {
		t.Error("the adopted name is lost")
	}
}

// within reports whether all of one JSON value is in another, which may have more fields.
func within(part, whole any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		for name, value := range part {
			if !within(value, fields[name]) {
				return false
			}
		}
		return true
	case []any:
		items, _ := whole.([]any)
		return slices.EqualFunc(part, items, within)
	}
	return reflect.DeepEqual(part, whole)
}
