package files_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
)

// served returns a cluster of the host a, and that host's state folder.
func served(t *testing.T, layout string) (*sitetest.Cluster, string) {
	c := sitetest.New(t, t.TempDir(), layout, "etcd:a", "control_plane:a")
	c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"], c.Vars["pki_endpoints"] = "ecdsa-p256", "ecdsa-p256", []string{}
	c.Site()
	return c, mt.Must(filepath.Glob(c.Dir + "/host1.state/*"))[0]
}

// rename has the host's server certificates replaced.
func rename(c *sitetest.Cluster, n int) {
	c.Vars["pki_extra_sans"] = fmt.Sprintf("n%d.example", n)
	c.Site()
}

func undo(t *testing.T, c *sitetest.Cluster) *site.Result {
	t.Helper()
	result, err := sitetest.Try(site.Undo, c.Job())
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestAStateThatCannotBeTrustedStopsTheHost(t *testing.T) {
	for want, spoil := range map[string]func(dir string) error{
		"format version 2": func(dir string) error {
			return os.WriteFile(dir+"/state.json", []byte(`{"version": 2, "pending": []}`), 0o600)
		},
		"state.json: unexpected end": func(dir string) error { return os.WriteFile(dir+"/state.json", []byte(`{"version": 1`), 0o600) },
		"only this user can write":   func(dir string) error { return os.Chmod(dir, 0o770) },
	} {
		c, state := served(t, "etcd")
		if err := spoil(state); err != nil {
			t.Fatal(err)
		}
		c.Vars["pki_extra_sans"] = "more.example"
		mt.Untouched(t, state, func() { c.Refused(c.Job(), want) })
	}
}

func TestWhichReplacedFilesStay(t *testing.T) {
	c, state := served(t, "kubeadm")
	// The first change replaces a key that may exist nowhere else.
	c.Write("a", "pki/sa.key", c.Read("a", "pki/apiserver.key"))
	c.Vars["pki_overwrite"] = true
	c.Site()
	stay := func() (numbers []int) {
		for _, entry := range mt.Must(os.ReadDir(state + "/replaced")) {
			numbers = append(numbers, mt.Must(strconv.Atoi(entry.Name())))
		}
		return slices.Sorted(slices.Values(numbers))
	}
	restarted := func() {
		mt.Write(t, state+"/state.json", fmt.Appendf(nil, `{"version": 1, "backup": %d}`, slices.Max(stay())))
	}
	for n := 2; n <= 12; n++ {
		restarted()
		rename(c, n)
	}
	if want := []int{1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}; !slices.Equal(stay(), want) {
		t.Fatalf("got %v, want the first and the last ten", stay())
	}
	// What a service may still be running with stays too.
	for n := 13; n <= 22; n++ {
		rename(c, n)
	}
	if got := stay(); len(got) != 12 || got[1] != 12 {
		t.Errorf("got %v, want the first and all since the restart", got)
	}
}

func TestALostStateFileCostsNoReplacedFile(t *testing.T) {
	c, state := served(t, "etcd")
	rename(c, 1)
	second := c.Read("a", "server.crt")
	if err := os.Remove(state + "/state.json"); err != nil {
		t.Fatal(err)
	}
	mt.Untouched(t, state+"/replaced/1", func() { rename(c, 2) })
	if undo(t, c); !bytes.Equal(c.Read("a", "server.crt"), second) {
		t.Error("undo did not put back what the last change replaced")
	}
}

func TestWhatUndoLeavesAsItIs(t *testing.T) {
	for why, change := range map[string]func(*sitetest.Cluster){
		"a revocation is not taken back": func(c *sitetest.Cluster) {
			c.Vars["pki_crl"] = true
			c.Write("a", "pki/etcd/ca.crl", []byte("an older list"))
		},
		"lacks a key that may be in use": func(c *sitetest.Cluster) {
			c.Vars["pki_overwrite"] = true
			c.Write("a", "pki/sa.key", c.Read("a", "pki/apiserver.key"))
		},
		"its old files were damaged": func(c *sitetest.Cluster) { c.Write("a", "pki/apiserver.key", c.Read("a", "pki/etcd/peer.key")) },
	} {
		c, _ := served(t, "kubeadm")
		change(c)
		c.Site()
		mt.Untouched(t, c.Path("a", ""), func() { sitetest.Warned(t, undo(t, c), why) })
	}
}

func TestUndoPutsBackNoDamagedKeyOrToken(t *testing.T) {
	for file, layout := range map[string]string{"pki/ca.key": "kubeadm", "tls/client-kubelet.key": "k3s", "token": "k3s"} {
		c, _ := served(t, layout)
		c.Vars["pki_overwrite"] = true
		c.Write("a", file, []byte("\n"))
		c.Site()
		mt.Untouched(t, c.Path("a", ""), func() { sitetest.Warned(t, undo(t, c), file+" stays as it is: its old files were damaged") })
	}
}

func TestUndoLeavesTheTokenWithWhichAServerHasStarted(t *testing.T) {
	c, _ := served(t, "k3s")
	c.Vars["pki_token"] = "the-second-password"
	c.Site()
	if err := os.Mkdir(c.Path("a", "db"), 0o700); err != nil {
		t.Fatal(err)
	}
	mt.Untouched(t, c.Path("a", ""), func() { sitetest.Warned(t, undo(t, c), "token stays as it is: k3s has started") })
}
