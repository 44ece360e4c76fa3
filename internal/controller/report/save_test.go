package report

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/pki"
)

func TestSaveReplacesEveryFormatAndKeepsLinkAndMode(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "new", "audit.prom"), filepath.Join(dir, "link")
	mt.Must(Save(file, nil, time.Now()))
	if os.Chmod(file, 0o640) != nil || os.Symlink(file, link) != nil {
		t.Fatal("the set-up failed")
	}
	for _, format := range append(Formats(), "table") {
		text := render(t, &finding.Report{Cluster: hostile}, format)
		notice := mt.Must(Save(link, []byte(text), time.Now()))
		entries := mt.Must(os.ReadDir(filepath.Dir(file)))
		if mode := mt.Must(os.Stat(file)).Mode(); string(mt.Must(os.ReadFile(file))) != text || mode != 0o640 || len(entries) != 1 || notice != "" {
			t.Errorf("%s: mode %v, folder %v, notice %q", format, mode, entries, notice)
		}
	}
}

func TestSaveLosesNothing(t *testing.T) {
	dir := t.TempDir()
	mt.WriteCA(t, dir+"/ca", pki.Year, nil)
	mt.Untouched(t, dir, func() {
		if _, err := Save(dir+"/ca.key", []byte("report"), time.Now()); err == nil {
			t.Error("a report may replace a key")
		}
	})
	notice := mt.Must(Save(mt.Write(t, dir+"/hosts.ini", []byte("[etcd]")), []byte("report"), time.Now()))
	if copies := mt.Must(filepath.Glob(dir + "/hosts.ini.before-*")); notice == "" || len(copies) != 1 {
		t.Errorf("the notice is %q, and the copies are %q", notice, copies)
	}
}
