package kubeconfig

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/sys/disk"

	files "github.com/certwright/certwright/internal/core/kubeconfig"

	"github.com/certwright/certwright/internal/core/bundle"
)

func TestTheTarballFollowsTheFile(t *testing.T) {
	f := newFixture(t)
	delete(f.args, "tarball")
	for _, pairs := range [][]any{{}, {"force", true}, {"namespace", "dev"}} {
		members := mt.Must(bundle.UnpackPlain(mt.Must(os.ReadFile(fmt.Sprint(f.call(pairs...).OK().Values["tarball"])))))
		if len(members) != 1 || members[0].Name != "config" || !bytes.Equal(members[0].Data, f.read()) {
			t.Errorf("after %v the tarball has %d members, or other content", pairs, len(members))
		}
	}
	f.call().Did()
	if f.call("state", "absent", "server", nil).OK(); disk.Exists(f.dest) || len(mt.Must(os.ReadDir(f.dir+"/ca/kubeconfigs"))) > 0 {
		t.Error("the kubeconfig or its tarball is left")
	}
	f.call("state", "absent").Did()
}

func TestAKeyIsCopiedOnlyForATaskThatCanUseTheTarball(t *testing.T) {
	f := newFixture(t)
	delete(f.args, "tarball")
	unregistered := []any{"_ansible_certwright_registered", false}
	if r := f.call(unregistered...).OK(); r.Values["tarball"] != nil || disk.Exists(f.dir+"/ca/kubeconfigs") {
		t.Errorf("a task without register made a tarball: %s", r.Text)
	}
	tarball := fmt.Sprint(f.call("_ansible_certwright_registered", true).OK().Values["tarball"])
	if f.call(unregistered...).Did(); !disk.Exists(tarball) {
		t.Error("another task's tarball is gone")
	}
}

func TestRevokingLeavesOtherLoginsAlone(t *testing.T) {
	f := newFixture(t)
	mt.Write(t, f.dest, []byte(theirs))
	f.call("dest", f.dir+"/second").OK()
	f.args["merge"] = true
	f.call().OK()
	f.call("user", "al").OK()
	f.call("state", "revoked").Did("revoked.json:revoked", "ca.crl:missing").Warns("Kubernetes ignores")
	f.call("user", "al").Did()
	f.call("dest", f.dir+"/second").Did()
	f.call().Did("config:revoked")
	f.call("state", "absent").Did("revoked.json:revoked", "ca.crl:revoked", "config:revoked")
	if all := mt.Must(files.ParseAll(f.read())); len(all) != 2 || all[1].User != "al" || all[1].Server == "" || len(mt.Must(files.ParseEntries(f.read()))) != 4 {
		t.Errorf("%d contexts are left", len(all))
	}
	f.call("state", "absent", "user", "typo").Did().Warns("nothing is revoked")

	f = newFixture(t)
	f.call("embed", false).OK()
	if f.call("embed", false, "state", "absent").OK(); len(mt.Must(os.ReadDir(f.dir+"/home"))) > 0 {
		t.Errorf("%v is left", mt.Must(os.ReadDir(f.dir+"/home")))
	}
}

func TestRevokingWarnsOfALedgerThatLostLines(t *testing.T) {
	f := newFixture(t)
	f.call().OK()
	mt.Write(t, f.dir+"/ca/ledger.jsonl", nil)
	f.call("state", "revoked").OK().Warns("has lost lines")
}

func TestMergingAKubeconfig(t *testing.T) {
	f := newFixture(t)
	f.call("dest", f.dir+"/a/admin.conf", "embed", false).OK()
	f.call("dest", f.dir+"/b/admin.conf", "ca_path", newFixture(t).dir+"/ca", "server", "https://127.0.0.1:6443").OK()
	relative := strings.ReplaceAll(string(mt.Must(os.ReadFile(f.dir+"/a/admin.conf"))), f.dir+"/a/", "")
	mt.Write(t, f.dir+"/a/admin.conf", []byte(relative))
	f.args = mt.Args{"dest": f.dest}
	steps := [][]any{
		{"src", mt.Write(t, f.dir+"/theirs", []byte(theirs))},
		{"src", f.dir + "/a/admin.conf"},
		{"src", f.dir + "/b/admin.conf", "cluster_name", "edge", "server", "https://edge.example:6443"},
	}
	for _, step := range steps {
		if r := f.call(step...).OK(); !r.Changed || len(r.Warnings) > 0 {
			t.Errorf("%v gives %s", step, r.Text)
		}
	}
	for _, step := range steps {
		f.call(step...).Did()
	}
	all := mt.Must(files.ParseAll(f.read()))
	if len(all) != 3 || !bytes.Contains(f.read(), []byte("command: login")) || f.config().Context != "work" ||
		!bytes.Equal(all[1].Key.Data, mt.Must(os.ReadFile(f.dir+"/a/admin.conf.client.key"))) ||
		all[2].Context != "jo@edge" || all[2].User != "jo@edge" || all[2].Server != "https://edge.example:6443" {
		t.Errorf("%d contexts, the last is %s", len(all), all[len(all)-1].Context)
	}
	f.call("src", f.dir+"/b/admin.conf").Fails("another server and another CA", "cluster_name")
	f.call("src", f.dir+"/ca/ca.key").Fails("ca.key")
	f.keeps(f.dest, "src", mt.Write(t, f.dir+"/theirs", []byte(strings.Replace(theirs, "exec: {command: login}", "token: abc", 1))))
}

func TestANewFolderGetsTheOwner(t *testing.T) {
	f, owner := newFixture(t), disk.Owner{UID: os.Geteuid(), GID: os.Getegid()}
	if owner.UID == 0 {
		owner = disk.Owner{UID: 1234, GID: 2345}
	}
	f.call("owner", owner.UID, "group", owner.GID, "mode", "0640", "embed", false).OK()
	for path, mode := range map[string]fs.FileMode{f.dir + "/home": 0o750, f.dest: 0o640, f.dest + ".client.key": 0o640} {
		if info := mt.Must(os.Stat(path)); info.Mode().Perm() != mode || disk.OwnerOf(info) != owner {
			t.Errorf("%s has the mode %o and the owner %v", path, info.Mode().Perm(), disk.OwnerOf(info))
		}
	}
}

func TestMergedUsersShareTheFileOfTheirCA(t *testing.T) {
	for _, leaving := range []string{"jo", "al"} {
		f := newFixture(t)
		f.args = f.args.With("merge", true, "embed", false)
		f.call("user", "jo").OK()
		f.call("user", "al").OK()
		if f.call("user", "jo").Changed || f.call("user", "al").Changed {
			t.Error("the two tasks undo each other")
		}
		f.call("user", leaving, "state", "absent").OK()
		if rest := mt.Must(files.ParseAll(f.read())); len(rest) != 1 || !disk.Exists(rest[0].CA.Path) {
			t.Errorf("when %s leaves, the other user loses the CA", leaving)
		}
	}
}

func TestMergedLoginsKeepTheirFiles(t *testing.T) {
	f := newFixture(t)
	for login, want := range map[string]string{
		"tokenFile: token":           f.dir + "/a/token",
		"exec: {command: bin/login}": f.dir + "/a/bin/login",
	} {
		f.args = mt.Args{"dest": f.dest, "src": mt.Write(t, f.dir+"/a/config", []byte(strings.Replace(theirs, "exec: {command: login}", login, 1)))}
		if mt.Call(t, Module, f.args).OK(); !bytes.Contains(f.read(), []byte(want)) {
			t.Errorf("%s does not lead to %s", login, want)
		}
		f.call().Did()
	}
}
