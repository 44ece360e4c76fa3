package service

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	mt "github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/admission"
	"github.com/certwright/certwright/internal/sys/disk"
)

const manifest = "# Ours.\nspec:\n  containers:\n  - {name: kube-apiserver, command: [kube-apiserver]}\n"

// A node is a kubeadm folder whose restarts are lines in a file.
type node struct {
	*commanded
	wire.AdmissionWish
	manifest, admission, restarts string
}

func newNode(t *testing.T) *node {
	n := &node{commanded: newCommanded(t), AdmissionWish: wire.AdmissionWish{Service: layout.ServiceAPIServer, Default: wire.AdmissionDefault{Level: "baseline", Minor: 24}}}
	dir := n.Host.Root
	n.manifest, n.admission, n.restarts = dir+"/manifests/kube-apiserver.yaml", dir+"/certwright-admission/admission.yaml", n.dir+"/restarts"
	n.RestartCommand, n.HealthCommand, n.Timeout = "echo >>"+n.restarts, "true", time.Second
	if err := errors.Join(os.MkdirAll(filepath.Dir(n.manifest), 0o700), os.WriteFile(n.manifest, []byte(manifest), 0o640)); err != nil {
		t.Fatal(err)
	}
	return n
}

func (n *node) run(check bool) (changes int, err error) {
	if check {
		reply, err := send(n.commanded, wire.PlanAdmission{AdmissionWish: n.AdmissionWish})
		return len(reply.Answer.Changes), err
	}
	reply, err := send(n.commanded, wire.SetAdmission{AdmissionWish: n.AdmissionWish})
	return len(reply.Changes), err
}

func (n *node) expect(check bool, changes, restarts int) {
	n.t.Helper()
	if got, err := n.run(check); err != nil || got != changes || len(read(n.restarts)) != restarts {
		n.t.Fatalf("got %d changes and %v after %d restarts", got, err, len(read(n.restarts)))
	}
}

func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func TestOneRestartAndACopyOutsideTheManifests(t *testing.T) {
	n := newNode(t)
	if n.expect(true, 2, 0); disk.Exists(n.Host.StateDir) || read(n.manifest) != manifest {
		t.Error("check mode wrote")
	}
	n.expect(false, 2, 1)
	n.expect(false, 0, 1)
	copies, _ := filepath.Glob(n.Host.StateDir + "/pod-security/*/*kube-apiserver.yaml")
	manifests, _ := os.ReadDir(filepath.Dir(n.manifest))
	if info, _ := os.Stat(n.manifest); len(copies) != 1 || read(copies[0]) != manifest || len(manifests) != 1 || info.Mode() != 0o640 {
		t.Errorf("copies %q, manifests %v, mode %v", copies, manifests, info.Mode())
	}
}

func TestTheManifestIsTheOneThatTheKubeletReads(t *testing.T) {
	n := newNode(t)
	n.Host.ManifestDir = n.dir + "/pods"
	live := mt.Write(t, n.Host.ManifestDir+"/kube-apiserver.yaml", []byte(manifest))
	if n.expect(false, 2, 1); !strings.Contains(read(live), n.admission) || read(n.manifest) != manifest {
		t.Errorf("the kubelet reads\n%s\nand the usual folder has\n%s", read(live), read(n.manifest))
	}
}

func TestTheStateFolderMayBeInTheHomeFolder(t *testing.T) {
	n := newNode(t)
	t.Setenv("HOME", n.dir)
	t.Chdir(t.TempDir())
	n.Host.StateDir = "~/state"
	if n.expect(false, 2, 1); !disk.Exists(n.dir+"/state/pod-security") || disk.Exists("~") {
		t.Error("the old files are not kept in the state folder")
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
		j, err := admission.OpenJournal(n.Host.StateDir+"/pod-security", false)
		edits, planErr := admission.Plan(admission.ServerOf(layout.For(n.Host), ""), n.Default)
		if err := errors.Join(err, planErr, j.Write(edits, time.Now())); err != nil {
			t.Fatal(err)
		}
		j.Close()
		n.HealthCommand = health + " " + n.manifest
		if _, err := n.run(false); (err == nil) != want || (read(n.manifest) != manifest) != want || len(read(n.restarts)) == 0 || disk.Exists(j.Path()) {
			t.Errorf("with %q: %v\n%s", health, err, read(n.manifest))
		}
	}
}

func TestAStaticPodIsLeftToTheKubeletOnlyIfItsManifestChanges(t *testing.T) {
	n := newNode(t)
	n.RestartCommand = ""
	// A pod without a process is started by a restart of its kubelet, which shows here that it was asked for.
	t.Setenv("PATH", n.dir)
	if err := os.Chmod(mt.Write(t, n.dir+"/systemctl", []byte("#!/bin/sh\necho >>"+n.restarts+"; exit 1\n")), 0o700); err != nil {
		t.Fatal(err)
	}
	n.expect(false, 2, 0)
	before := read(n.manifest)
	n.Default.Level = "restricted"
	if _, err := n.run(false); err == nil || read(n.restarts) == "" || read(n.manifest) != before || strings.Contains(read(n.admission), "restricted") {
		t.Errorf("got %v after %d restarts, with\n%s", err, len(read(n.restarts)), read(n.manifest))
	}
}

func TestAServerWhoseHealthCannotBeAskedIsLeftAlone(t *testing.T) {
	n := newNode(t)
	n.HealthCommand = ""
	if _, err := n.run(false); err == nil || !strings.Contains(err.Error(), "set pki_health_command") || read(n.manifest) != manifest {
		t.Errorf("got %v", err)
	}
}
