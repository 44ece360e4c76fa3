package backup_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/ca/backup"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/sealing"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/disk"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want %q", err, want)
	}
}

func served(t testing.TB, layout string) (*sitetest.Cluster, *backup.Snapshot) {
	c := sitetest.New(t, t.TempDir(), layout, "etcd:a", "control_plane:a")
	c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"] = "ecdsa-p256", "ecdsa-p256"
	c.Site()
	return c, take(t, c)
}

func take(t testing.TB, c *sitetest.Cluster) *backup.Snapshot {
	s, err := backup.Take(c.CADir, time.Now())
	must(t, err)
	// A test may cut the directory's ledger short in place.
	must(t, s.Detach())
	t.Cleanup(s.Close)
	return s
}

// restore returns the changes, after checking that check mode foretold them and that a second restore has none.
func restore(t *testing.T, s *backup.Snapshot, c *sitetest.Cluster) (changed []string) {
	t.Helper()
	before := c.Snapshot()
	preview, err := s.Restore(c.CADir, true, time.Now(), cadir.Origin{})
	if must(t, err); len(c.Differences(before)) > 0 {
		t.Fatal("check mode wrote")
	}
	done, err := s.Restore(c.CADir, false, time.Now(), cadir.Origin{})
	must(t, err)
	again, err := s.Restore(c.CADir, false, time.Now(), cadir.Origin{})
	if must(t, err); !slices.Equal(preview.Changes, done.Changes) || len(again.Changes) > 0 {
		t.Fatalf("preview %v, first %v, second %v", preview.Changes, done.Changes, again.Changes)
	}
	for _, change := range done.Changes {
		changed = append(changed, strings.TrimPrefix(change.Path, c.CADir+"/"))
	}
	return changed
}

func refused(t *testing.T, s *backup.Snapshot, c *sitetest.Cluster, want string) {
	t.Helper()
	before := c.Snapshot()
	_, err := s.Restore(c.CADir, false, time.Now(), cadir.Origin{})
	if says(t, err, want); len(c.Differences(before)) > 0 {
		t.Fatalf("a refused restore touched %q", c.Differences(before))
	}
}

func TestRestoreRepairsAnyOneFile(t *testing.T) {
	c, saved := served(t, "kubeadm")
	precious, rewind := c.Precious(), c.Checkpoint()
	for name, f := range saved.Contents() {
		if name == store.IgnoreFile {
			continue // It is the user's to edit.
		}
		path := filepath.Join(c.CADir, name)
		for _, damage := range []func() error{func() error { return os.Remove(path) }, func() error { return os.Truncate(path, int64(len(f.Data)/2)) }} {
			rewind()
			must(t, damage())
			if got := restore(t, saved, c); !slices.Equal(got, []string{name}) {
				t.Fatalf("%s: restored %q", name, got)
			}
			c.Keeps(precious)
			c.Settled()
			c.Sound()
		}
	}
}

func TestRestoreNeverOverwritesAnotherCA(t *testing.T) {
	c, own := served(t, "etcd")
	_, other := served(t, "etcd")
	_, kubeadm := served(t, "kubeadm")
	refused(t, other, c, "different CA")
	refused(t, kubeadm, c, "different CA")
	// Half of a CA is enough, and so is the record of one.
	for _, name := range []string{"ca.crt", "ca.key"} {
		must(t, os.Remove(filepath.Join(c.CADir, name)))
		refused(t, other, c, "restore into an empty folder")
	}
	restore(t, own, c)
	c.Settled()
	must(t, os.WriteFile(c.CADir+"/"+cadir.StateFile, []byte(`{"version": 3}`), 0o600))
	refused(t, own, c, "upgrade certwright")
}

func TestRestoreNeverGoesBackInTime(t *testing.T) {
	c, old := served(t, "kubeadm")
	early := c.Checkpoint()
	c.Vars["pki_encrypt_secrets"], c.Vars["pki_key_type"], c.Vars["pki_renew_ca"], c.Vars["pki_ca_valid_for"] = true, "ecdsa-p384", true, "40y"
	c.Site()
	recent := take(t, c)
	if got := restore(t, old, c); len(got) > 0 {
		t.Fatalf("restored %q", got)
	}
	must(t, os.Remove(c.CADir+"/pki/ca.key"))
	if got := restore(t, old, c); !slices.Equal(got, []string{"pki/ca.key"}) {
		t.Fatalf("restored %q", got)
	}
	c.Settled()
	c.Sound()
	must(t, os.Remove(c.CADir+"/pki/encryption-config.yaml"))
	refused(t, old, c, "encryption-config.yaml")

	// An older copy is brought forward.
	early()
	restore(t, recent, c)
	now := take(t, c)
	for name, f := range recent.Contents() {
		if name != cadir.ExtentFile && !bytes.Equal(now.Contents()[name].Data, f.Data) {
			t.Errorf("%s is not the backup's", name)
		}
	}
}

func TestRestoreBringsBackAKeyThatWasGivenUp(t *testing.T) {
	c, saved := served(t, "etcd")
	must(t, os.RemoveAll(c.CADir))
	c.Vars["pki_adopt"], c.Vars["pki_ca_key_lost"] = true, true
	c.Site()
	if got := restore(t, saved, c); !slices.Equal(got, []string{"ca.key", cadir.LedgerFile}) {
		t.Fatalf("restored %q", got)
	}
	c.Add("etcd", "b")
	c.Site()
	c.Sound()
}

func TestRestoreLeavesTheUsersOwnFiles(t *testing.T) {
	c, _ := served(t, "etcd")
	rewind := c.Checkpoint()
	rotates(t, c, rotate.CAs, "trust")
	newer := take(t, c)
	rewind()
	notes := c.CADir + "/rotation-notes.txt"
	must(t, os.WriteFile(notes, []byte("mine"), 0o600))
	if got := restore(t, newer, c); !slices.Contains(got, "rotation/ca.key") || !disk.Exists(notes) {
		t.Fatalf("restored %q", got)
	}
}

func TestCheckModeFinishesNoInterruptedWrite(t *testing.T) {
	c, _ := served(t, "etcd")
	must(t, os.WriteFile(c.CADir+"/.journal", []byte("[]"), 0o600))
	_, err := backup.Save(wire.Call{Check: true, Now: time.Now()}, &wire.Backup{CASettings: wire.CASettings{Path: c.CADir}, Secret: "a long passphrase"})
	if says(t, err, "interrupted"); !disk.Interrupted(c.CADir) {
		t.Fatal("check mode wrote")
	}
}

func TestTakeRefusesADamagedDirectory(t *testing.T) {
	c, _ := served(t, "etcd")
	key := filepath.Join(t.TempDir(), "ca.key")
	must(t, errors.Join(os.Rename(c.CADir+"/ca.key", key), os.Symlink(key, c.CADir+"/ca.key"), os.Symlink(".", c.CADir+"/loop")))
	if !bytes.Contains(take(t, c).Contents()["ca.key"].Data, []byte("PRIVATE KEY")) {
		t.Error("a linked key was left out")
	}
	must(t, os.Truncate(key, 50))
	_, err := backup.Take(c.CADir, time.Now())
	says(t, err, "ca.key")
	_, err = backup.Take(t.TempDir(), time.Now())
	says(t, err, "there is no CA")
}

func TestTakeLeavesOutCopiesOfUsersKeys(t *testing.T) {
	c, before := served(t, "etcd")
	for _, name := range []string{"jo.conf-1.tgz", "admin.conf"} {
		moduletest.Write(t, filepath.Join(c.CADir, cadir.KubeconfigsDir, name), []byte("key"))
	}
	files := take(t, c).Contents()
	if _, kept := files["kubeconfigs/admin.conf"]; !kept || len(files) != len(before.Contents())+1 {
		t.Errorf("the backup has %q", slices.Sorted(maps.Keys(files)))
	}
}

func TestTakeWaitsForAWriter(t *testing.T) {
	c, _ := served(t, "etcd")
	lock, err := disk.Exclusive(c.CADir)
	must(t, err)
	defer lock.Release()
	defer func(old time.Duration) { disk.LockTimeout = old }(disk.LockTimeout)
	disk.LockTimeout = 10 * time.Millisecond
	_, err = backup.Take(c.CADir, time.Now())
	says(t, err, "still held")
}

func TestOpenVerifiesEverything(t *testing.T) {
	_, good := served(t, "etcd")
	_, other := served(t, "etcd")
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	sealed := func(edit func(*backup.Snapshot)) []byte {
		s := *good
		s.CloneContents()
		edit(&s)
		var out bytes.Buffer
		must(t, s.Seal(&out, identity.Recipient()))
		return out.Bytes()
	}
	with := func(name string) []byte {
		return sealed(func(s *backup.Snapshot) { s.Contents()[name] = disk.File{}; s.Files++ })
	}
	whole := sealed(func(*backup.Snapshot) {})
	flipped := slices.Clone(whole)
	flipped[len(flipped)-600] ^= 1
	for _, tt := range []struct {
		want string
		file []byte
	}{
		{"not an age-encrypted file", nil},
		{"damaged", whole[:len(whole)-1]},
		{"damaged", flipped},
		{"outside the directory", with("../escape")},
		{"outside the directory", with("/etc/escape")},
		{"reserved name", with(".journal")},
		{"format version 2", sealed(func(s *backup.Snapshot) { s.Version = 2 })},
		{"format version 3", sealed(func(s *backup.Snapshot) { s.Contents()[cadir.StateFile] = disk.File{Data: []byte(`{"version": 3}`)} })},
		{"files of", sealed(func(s *backup.Snapshot) { delete(s.Contents(), cadir.LedgerFile) })},
		{"does not match", sealed(func(s *backup.Snapshot) { s.Contents()["ca.key"] = other.Contents()["ca.key"] })},
	} {
		_, err := backup.Open(bytes.NewReader(tt.file), identity)
		says(t, err, tt.want)
	}
	_, err = backup.Open(bytes.NewReader(whole), identity)
	must(t, err)

	// The file chooses scrypt's cost, here a terabyte.
	passphrase, err := sealing.Identity("x")
	must(t, err)
	base64 := strings.Repeat("A", 43)
	_, err = backup.Open(strings.NewReader("age-encryption.org/v1\n-> scrypt "+base64[:22]+" 30\n"+base64+"\n--- "+base64+"\n"), passphrase)
	says(t, err, "work factor too large")
}

func header(t testing.TB, h *tar.Header) []byte {
	var out bytes.Buffer
	must(t, tar.NewWriter(&out).WriteHeader(h))
	return out.Bytes()
}

func TestUnpackRefusesLinksAndGiants(t *testing.T) {
	_, err := backup.Unpack(bytes.NewReader(header(t, &tar.Header{Name: "ca.key", Typeflag: tar.TypeSymlink, Linkname: "/elsewhere"})))
	says(t, err, "not a regular file")
	// Nothing follows the header, so the limit is not found by reading up to it.
	_, err = backup.Unpack(bytes.NewReader(header(t, &tar.Header{Name: "big", Size: backup.MaxSize + 1})))
	says(t, err, "limit")
}

func FuzzUnpack(f *testing.F) {
	_, s := served(f, "etcd")
	var whole bytes.Buffer
	must(f, s.Pack(&whole))
	f.Add(whole.Bytes())
	var small bytes.Buffer
	must(f, backup.Small().Pack(&small))
	f.Add(bytes.TrimSuffix(small.Bytes(), make([]byte, 1024)))
	f.Add(header(f, &tar.Header{Name: "a/../../b"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := backup.Unpack(bytes.NewReader(moduletest.MendTar(data)))
		if err != nil {
			return
		}
		for _, name := range append(slices.Collect(maps.Keys(s.Contents())), s.Folders()...) {
			if !filepath.IsLocal(name) {
				t.Fatalf("%q was accepted", name)
			}
		}
		_ = s.Verify()
		_ = s.Pack(io.Discard)
	})
}

func TestABackupSupersedesOnlyItsOwnPast(t *testing.T) {
	c, early := served(t, "etcd")
	_, other := served(t, "etcd")
	c.Add("etcd", "b")
	c.Site()
	c.Vars["pki_retired_hosts"] = "b"
	c.Site()
	late := take(t, c)
	identity, err := age.GenerateHybridIdentity()
	must(t, err)
	recipients, err := sealing.Recipients("x", nil)
	must(t, err)
	passphrase, err := sealing.Identity("x")
	must(t, err)
	recipient := recipients[0]
	recipient.(*age.ScryptRecipient).SetWorkFactor(2)
	for to, with := range map[age.Recipient][]age.Identity{identity.Recipient(): nil, recipient: {passphrase}} {
		for saved, want := range map[*backup.Snapshot]bool{early: true, late: false, other: false} {
			var sealed bytes.Buffer
			path := filepath.Join(t.TempDir(), "backup.age")
			must(t, errors.Join(saved.Seal(&sealed, to), os.WriteFile(path, sealed.Bytes(), 0o600)))
			if _, err := backup.Open(&sealed, identity, passphrase); err != nil || early.Supersedes(backup.LineageOf(path, with...)) != want {
				t.Errorf("generation %d for %T: want %v; %v", saved.Generation, to, want, err)
			}
		}
	}
}

func TestABackupWithLinesThatWereLostIsNotSuperseded(t *testing.T) {
	c, early := served(t, "etcd")
	ledger := filepath.Join(c.CADir, cadir.LedgerFile)
	rewind := c.Checkpoint()
	c.Add("etcd_clients", "b")
	c.Site()
	full := take(t, c)
	must(t, os.Truncate(ledger, 0))
	c.Vars["pki_adopt"] = true
	c.Site()
	adopted := take(t, c)
	c.Add("etcd_clients", "c")
	c.Site()
	grown := take(t, c)
	rewind()
	identity, err := age.GenerateX25519Identity()
	must(t, err)
	for i, test := range []struct {
		saved, next *backup.Snapshot
		want        bool
	}{{early, full, true}, {full, take(t, c), false}, {full, adopted, false}, {full, grown, false}, {adopted, grown, true}} {
		var sealed bytes.Buffer
		path := filepath.Join(t.TempDir(), "backup.age")
		must(t, errors.Join(test.saved.Seal(&sealed, identity.Recipient()), os.WriteFile(path, sealed.Bytes(), 0o600)))
		if byTag, opened := test.next.Supersedes(backup.LineageOf(path)), test.next.Supersedes(backup.LineageOf(path, identity)); byTag != test.want || opened != test.want {
			t.Errorf("case %d: %v by the tag and %v when opened, want %v", i, byTag, opened, test.want)
		}
	}
}
