package disk

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// SELinux keeps its labels in extended attributes too, but only a user's own can be set anywhere.
func TestAReplacedFileKeepsItsLabelsAndLinks(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(os.WriteFile(dir+"/real", nil, 0o600), os.Symlink("real", dir+"/link"), unix.Setxattr(dir+"/real", "user.label", []byte("cert_t"), 0)))
	tx := Begin(dir)
	tx.Add(File{Path: dir + "/link", Data: []byte("new"), Mode: 0o600})
	must(t, tx.Commit())
	label := make([]byte, 6)
	_, err := unix.Getxattr(dir+"/real", "user.label", label)
	if data, _ := os.ReadFile(dir + "/real"); err != nil || string(label) != "cert_t" || string(data) != "new" {
		t.Errorf("the file holds %q, with the label %q (%v)", data, label, err)
	}
}

func TestAFolderInAFilesPlaceStopsAllOfThem(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/cert", 0o700))
	tx := Begin(dir)
	tx.Add(File{Path: dir + "/key", Mode: 0o600})
	tx.Add(File{Path: dir + "/cert", Mode: 0o600})
	if err := tx.Commit(); err == nil || Exists(dir+"/key") || NeedsRecovery(dir) {
		t.Errorf("the transaction began: %v", err)
	}
}

func TestAFailedTransactionLeavesNoFolder(t *testing.T) {
	dir := t.TempDir()
	Fault = func(op, _ string) error { return map[string]error{"rename": syscall.EIO}[op] }
	defer func() { Fault = nil }()
	tx := Begin(dir)
	tx.Add(File{Path: dir + "/a/b/file", Mode: 0o600})
	if err := tx.Commit(); err == nil || Exists(dir+"/a") {
		t.Errorf("the folder stayed: %v", err)
	}
}

func TestAReaderKeepsTheFirstWriterOut(t *testing.T) {
	defer func(old time.Duration) { LockTimeout = old }(LockTimeout)
	dir := t.TempDir()
	reader, err := Shared(dir)
	must(t, err)
	defer reader.Release()
	LockTimeout = 200 * time.Millisecond
	if _, err := Exclusive(dir); err == nil || !strings.Contains(err.Error(), fmt.Sprint("process ", os.Getpid())) {
		t.Errorf("the writer said %v", err)
	}
}
