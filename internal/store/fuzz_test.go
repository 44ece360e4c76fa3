package store

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/disk"
)

func TestANewerDirectoryIsRefused(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/"+StateFile, []byte(`{"version": 2, "generation": "of another type"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Open(dir, Options{})
	if entries, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), "format version 2") || len(entries) != 1 {
		t.Fatalf("got %v, and the files %v", err, entries)
	}
}

// No content of the directory's own files may crash a reader.
func FuzzOwnFiles(f *testing.F) {
	f.Add(`{"version": 1, "layout": "k3s", "made": ["cred/passwd"]}`, `{"a": {"kept": {"x": {}}}}`, `[{"serial": "1"}]`)
	f.Add(`{"version": 1, "keyless": ["nothing"], "left_out": [""]}`, `{"a": null}`, `[null]`)
	f.Add(`{"version": 1}`, `null`, `{}`)
	f.Fuzz(func(t *testing.T, state, hosts, revoked string) {
		s, err := FromFiles("fuzz", map[string]disk.File{StateFile: {Data: []byte(state)}, HostsFile: {Data: []byte(hosts)}, RevokedFile: {Data: []byte(revoked)}})
		if err != nil {
			return
		}
		if view, err := s.View(nil); err == nil && !view.Valid() {
			t.Error("the view is not valid")
		}
		if known, err := s.Hosts(); err == nil {
			known["new"] = &Host{}
			for _, h := range known {
				for _, kept := range h.Kept {
					kept.Absent = true
				}
			}
		}
	})
}

// Whatever a crash leaves at the ledger's end, the next entry can be read.
func FuzzLedger(f *testing.F) {
	f.Add(`{"event":"issued","serial":"1"}` + "\n" + `{"event":"iss`)
	f.Add("\x00\x00\x00")
	f.Fuzz(func(t *testing.T, before string) {
		s, err := Open(t.TempDir(), Options{Now: time.Now()})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if err := os.WriteFile(s.Abs(LedgerFile), []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		s.Record(Entry{Event: Issued, Serial: "feed"})
		err = s.Commit()
		var last Entry
		for last = range s.Ledger() {
		}
		if err != nil || last.Serial != "feed" {
			t.Fatalf("the last entry is %v (%v)", last, err)
		}
	})
}
