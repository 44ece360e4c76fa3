package store

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

func TestANewerDirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/"+cadir.StateFile, []byte(`{"version": 3, "generation": "of another type"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Open(dir, Options{})
	if entries, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "format version 3") || len(entries) != 1 {
		t.Fatalf("got %v, and the files %v", err, entries)
	}
}

// No content of the directory's own files may crash a reader, or hide or replace the CA beside them.
func FuzzOwnFiles(f *testing.F) {
	f.Add(`{"version": 1, "layout": "k3s", "made": ["cred/passwd"]}`, `{"a": {"kept": {"x": {}}}}`, `[{"serial": "1"}]`)
	f.Add(`{"version": 1, "keyless": ["nothing"], "left_out": [""]}`, `{"a": null}`, `[null]`)
	f.Add(`{"version": 1}`, `null`, `{}`)
	f.Add(`{"version": 1, "layout": "kubeadm", "keyless": ["ca"], "left_out": ["ca", "etcd/ca"]}`, `{}`, `[{"ca": "ca", "serial": "1"}]`)
	key, err := pki.GenerateKey(pki.ECDSAP256)
	if err != nil {
		f.Fatal(err)
	}
	ca, err := pki.NewCA("ca", key, pki.Year, nil, time.Now())
	if err != nil {
		f.Fatal(err)
	}
	cas := map[string]disk.File{}
	for _, l := range layout.All() {
		if len(l.CAs) > 0 {
			cas[l.CAs[0].Cert] = disk.File{Data: pki.EncodeCerts(ca.Cert)}
		}
	}
	f.Fuzz(func(t *testing.T, state, hosts, revoked string) {
		files := map[string]disk.File{cadir.StateFile: {Data: []byte(state)}, cadir.HostsFile: {Data: []byte(hosts)}, cadir.RevokedFile: {Data: []byte(revoked)}}
		maps.Copy(files, cas)
		s, err := FromFiles("fuzz", files)
		if err != nil {
			return
		}
		if view, err := s.View(nil); err == nil {
			name := s.Layout.CAs[0].Name
			if !view.Valid() || view.CAs[name] == nil || !view.CAs[name].Signer().Equal(ca.Cert) || slices.Contains(view.LeftOut, name) {
				t.Errorf("the view does not have the CA %s: %+v", name, view)
			}
		}
		if known, err := s.Hosts(); err == nil {
			known["new"] = &cadir.Host{}
			for _, h := range known {
				for _, kept := range h.Kept {
					kept.Absent = true
				}
			}
		}
	})
}

// Whatever a crash leaves at the ledger's end, the entries before and after it can be read.
// Zeros are what some file systems leave of a write that did not reach the disk.
func FuzzLedger(f *testing.F) {
	f.Add(`{"event":"issued","serial":"1","names":["a"],"time":"2030-01-01T00:00:00Z"}`+"\n"+`{"event":"iss`, uint8(0))
	f.Add("\x00\x00\x00", uint8(0))
	f.Add(`{"event":`, uint8(21))
	// A real disk's syncs would take nearly all of the time.
	dir, err := os.MkdirTemp("/dev/shm", "ledger")
	if err != nil {
		dir = f.TempDir()
	}
	f.Cleanup(func() { _ = os.RemoveAll(dir) })
	f.Fuzz(func(t *testing.T, debris string, zeroBits uint8) {
		_ = os.Remove(dir + "/" + cadir.ExtentFile)
		s, err := Open(dir, Options{Now: time.Now()})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if zeroBits <= 21 {
			debris += string(make([]byte, 1<<zeroBits-1))
		}
		if err := os.WriteFile(s.Abs(cadir.LedgerFile), []byte(`{"event":"issued","serial":"first"}`+"\n"+debris), 0o600); err != nil {
			t.Fatal(err)
		}
		s.Ledger.Record(cadir.Entry{Event: cadir.Issued, Serial: "last"})
		if err := s.Commit(); err != nil {
			t.Fatal(err)
		}
		var serials []string
		for e, err := range s.Ledger.All() {
			if serials = append(serials, e.Serial); err != nil {
				t.Fatal(err)
			}
		}
		if len(serials) < 2 || serials[0] != "first" || serials[len(serials)-1] != "last" {
			t.Fatalf("the ledger has %q", serials)
		}
	})
}
