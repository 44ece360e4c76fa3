package rotate_test

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/rotate"
)

// supervise keeps a process of that name and argument running, as a kubelet would, and counts its starts.
func supervise(t *testing.T, name, argument string) *atomic.Int32 {
	var starts atomic.Int32
	ctx, cancel := context.WithCancel(context.Background())
	begun, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		for ctx.Err() == nil {
			cmd := exec.CommandContext(ctx, "/bin/sh", "-c", "read -r _", argument)
			cmd.Args[0] = name
			_ = must(cmd.StdinPipe())
			if cmd.Start() == nil && starts.Add(1) == 1 {
				close(begun)
			}
			_ = cmd.Wait()
		}
	}()
	t.Cleanup(func() {
		cancel()
		<-ended
	})
	<-begun
	return &starts
}

func TestAStaticPodIsRestartedWithItsManifestUntouched(t *testing.T) {
	bin := t.TempDir()
	if err := os.Chmod(moduletest.Write(t, filepath.Join(bin, "systemctl"), []byte("#!/bin/sh\necho no such unit; exit 5\n")), 0o700); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", bin)
	w := newWorld(t, "kubeadm", "control_plane:a,b")
	w.set(vars{"pki_external_etcd": true})
	w.Site()
	delete(w.HostVars["a"], "pki_restart_command")
	const manifest = "manifests/kube-controller-manager.yaml"
	w.Write("a", manifest, []byte(managerPod))
	starts := supervise(t, "kube-controller-manager", "--kubeconfig="+w.Path("a", "controller-manager.conf"))

	w.Write("a", "controller-manager.conf", nil)
	if w.fails(rotate.Renew, nil, "no kubelet runs that would start it again"); starts.Load() != 1 {
		t.Fatal("the pod was stopped although nothing would start it")
	}

	supervise(t, "kubelet", "--v=2")
	w.ok(rotate.Renew, nil, "a: restarted kube-controller-manager")
	if starts.Load() != 2 || !bytes.Equal(w.Read("a", manifest), []byte(managerPod)) {
		t.Fatalf("it has started %d times, and the manifest is\n%s", starts.Load(), w.Read("a", manifest))
	}
}
