package server

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/sys/disk"
)

const manifest = "# Ours.\nspec:\n  containers:\n  - {name: kube-apiserver, command: [kube-apiserver]}\n"

// A node is a kubeadm folder whose restarts are lines in a file.
type node struct {
	t *testing.T
	Request
	manifest, admission, restarts string
}

func newNode(t *testing.T) *node {
	dir := t.TempDir()
	n := &node{t: t, manifest: dir + "/manifests/kube-apiserver.yaml", admission: dir + "/certwright-admission/admission.yaml", restarts: dir + "/restarts"}
	n.Request = Request{
		Server: admission.Server{Dir: dir}, Default: podsecurity.Default{Level: "baseline", Minor: 24}, StateDir: dir + "/state",
		Service: Service{RestartCommand: "echo >>" + n.restarts, HealthCommand: "true", Timeout: "1s"},
	}
	if err := errors.Join(os.Mkdir(filepath.Dir(n.manifest), 0o700), os.WriteFile(n.manifest, []byte(manifest), 0o640)); err != nil {
		t.Fatal(err)
	}
	return n
}

func (n *node) run(check bool) (*Status, error) {
	return Run(&ansible.Context{Context: n.t.Context(), Check: check, Now: time.Now()}, new(n.Request))
}

func (n *node) expect(check bool, changes, restarts int) {
	n.t.Helper()
	if status, err := n.run(check); err != nil || len(status.Changes) != changes || len(read(n.restarts)) != restarts {
		n.t.Fatalf("got %+v, %v after %d restarts", status, err, len(read(n.restarts)))
	}
}

func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func TestOneRestartAndACopyOutsideTheManifests(t *testing.T) {
	n := newNode(t)
	if n.expect(true, 2, 0); disk.Exists(n.StateDir) || read(n.manifest) != manifest {
		t.Error("check mode wrote")
	}
	n.expect(false, 2, 1)
	n.expect(false, 0, 1)
	copies, _ := filepath.Glob(n.StateDir + "/pod-security/*/*kube-apiserver.yaml")
	manifests, _ := os.ReadDir(filepath.Dir(n.manifest))
	if info, _ := os.Stat(n.manifest); len(copies) != 1 || read(copies[0]) != manifest || len(manifests) != 1 || info.Mode() != 0o640 {
		t.Errorf("copies %q, manifests %v, mode %v", copies, manifests, info.Mode())
	}
}

func TestTheOldFilesComeBackIfTheServerDoesNot(t *testing.T) {
	n := newNode(t)
	n.HealthCommand = "! grep admission " + n.manifest
	_, err := n.run(false)
	if err == nil || !strings.Contains(err.Error(), "The old files are back and it is healthy again") {
		t.Errorf("got %v", err)
	}
	if read(n.manifest) != manifest || disk.Exists(n.admission) || len(read(n.restarts)) != 2 {
		t.Errorf("after %d restarts:\n%s", len(read(n.restarts)), read(n.manifest))
	}
}

func TestARunThatEndedBeforeTheRestartIsResumed(t *testing.T) {
	for health, want := range map[string]bool{"true": true, "! grep admission ": false} {
		n := newNode(t)
		j, err := openJournal(n.StateDir+"/pod-security", false)
		edits, planErr := admission.Plan(n.Server, n.Default)
		if err := errors.Join(err, planErr, j.write(edits, time.Now())); err != nil {
			t.Fatal(err)
		}
		j.lock.Release()
		n.HealthCommand = health + " " + n.manifest
		if _, err := n.run(false); (err == nil) != want || (read(n.manifest) != manifest) != want || len(read(n.restarts)) == 0 || disk.Exists(j.path()) {
			t.Errorf("with %q: %v\n%s", health, err, read(n.manifest))
		}
	}
}

func TestTheKubeletIsGivenAReasonToRestart(t *testing.T) {
	n := newNode(t)
	n.RestartCommand = ""
	n.expect(false, 2, 0)
	before := read(n.manifest)
	n.Default.Level = "restricted"
	if n.expect(false, 2, 0); read(n.manifest) == before {
		t.Error("the manifest did not change")
	}
}
