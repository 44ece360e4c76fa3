package lab

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Command prepares a program to run as on the controller: in the lab's folder, with the
// lab's HOME and ansible.cfg, and with none of the user's Ansible, SSH, Vault, etcd or proxy settings.
func (l *Lab) Command(path string, args ...string) *exec.Cmd {
	words := slices.Concat(l.Enter, []string{path}, args)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = l.Dir
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc(foreignSettings, func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(entry), prefix) })
	})
	cmd.Env = append(cmd.Env, "HOME="+l.Home, "LC_ALL=C.UTF-8", "ANSIBLE_CONFIG="+l.Path("ansible.cfg"), "ETCDCTL_API=3")
	cmd.Env = append(cmd.Env, realHomeSettings()...)
	cmd.SysProcAttr = childAttributes(false)
	// A ControlPersist master may outlive the program and keep its output open.
	cmd.WaitDelay = 2 * time.Second
	return cmd
}

var foreignSettings = []string{"VAULT_", "SOFTHSM", "ANSIBLE_", "ETCD", "KUBE", "SSH_", "XDG_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"}

// realHomeSettings keeps Go's caches, the tools and a "pip install --user" Ansible in reach when HOME moves.
var realHomeSettings = sync.OnceValue(func() []string {
	var env []string
	names := []string{"GOCACHE", "GOMODCACHE", "GOENV"}
	if out, err := exec.Command("go", append([]string{"env"}, names...)...).Output(); err == nil {
		for i, value := range strings.SplitN(strings.TrimSpace(string(out)), "\n", len(names)) {
			env = append(env, names[i]+"="+value)
		}
	}
	if cache, err := os.UserCacheDir(); err == nil && os.Getenv("CERTWRIGHT_TOOLS") == "" {
		env = append(env, "CERTWRIGHT_TOOLS="+filepath.Join(cache, "certwright-tools"))
	}
	if home, err := os.UserHomeDir(); err == nil && os.Getenv("PYTHONUSERBASE") == "" {
		env = append(env, "PYTHONUSERBASE="+filepath.Join(home, ".local"))
	}
	return env
})

// A Result is how a program ended.
type Result struct {
	// Output is Stdout and Stderr as they were interleaved.
	Stdout, Stderr, Output string
	// Code is the exit status, or -1 after a signal.
	Code int

	t       TB
	command string
}

// Run runs a program to its end, whatever its exit status.
func (l *Lab) Run(path string, args ...string) *Result {
	l.t.Helper()
	return l.Exec(l.Command(path, args...))
}

// Certwright runs bin/certwright.
func (l *Lab) Certwright(args ...string) *Result {
	l.t.Helper()
	return l.Run(l.Binary(), args...)
}

// Exec runs a command from [Lab.Command]. If it has a Stdout, that gets a live copy of the output.
func (l *Lab) Exec(cmd *exec.Cmd) *Result {
	l.t.Helper()
	_, wait := l.Background(cmd)
	return wait()
}

// Background starts a command from [Lab.Command]. kill ends it and its children at once,
// as a crash would; wait must be called either way.
func (l *Lab) Background(cmd *exec.Cmd) (kill func(), wait func() *Result) {
	l.t.Helper()
	var stdout, stderr bytes.Buffer
	both := &transcript{live: cmd.Stdout}
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&stdout, both), io.MultiWriter(&stderr, both)
	l.check(cmd.Start())
	var err error
	done := make(chan struct{})
	go func() {
		err = cmd.Wait()
		close(done)
	}()
	kill = func() {
		select {
		case <-done:
		default:
			killTree(cmd.Process.Pid)
		}
	}
	l.t.Cleanup(kill)
	return kill, func() *Result {
		l.t.Helper()
		select {
		case <-done:
		case <-time.After(l.RunLimit):
			kill()
			<-done
			l.t.Fatalf("lab: %s had not ended after %v\n%s", cmd, l.RunLimit, both.text.String())
		}
		if _, exited := errors.AsType[*exec.ExitError](err); !exited && !errors.Is(err, exec.ErrWaitDelay) {
			l.check(err)
		}
		return &Result{
			Stdout: stdout.String(), Stderr: stderr.String(), Output: both.text.String(),
			Code: cmd.ProcessState.ExitCode(), t: l.t, command: cmd.String(),
		}
	}
}

// killTree kills a child, its process group, and the descendants that left the group,
// as sshd's sessions and Ansible's workers do.
func killTree(pid int) {
	for _, id := range append(descendants(pid), -pid) {
		_ = syscall.Kill(id, syscall.SIGKILL)
	}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
	live io.Writer
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.live != nil {
		_, _ = w.live.Write(p)
	}
	return w.text.Write(p)
}

// OK fails the test unless the program succeeded and printed each of texts.
func (r *Result) OK(texts ...string) *Result {
	r.t.Helper()
	if r.Code != 0 {
		r.t.Fatalf("%s: exit status %d\n%s", r.command, r.Code, r.Output)
	}
	return r.Says(texts...)
}

// Fails fails the test unless the program failed and printed each of texts.
func (r *Result) Fails(texts ...string) *Result {
	r.t.Helper()
	if r.Code == 0 {
		r.t.Fatalf("%s should have failed\n%s", r.command, r.Output)
	}
	return r.Says(texts...)
}

// Says fails the test unless the program printed each of texts.
func (r *Result) Says(texts ...string) *Result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.Output, text) {
			r.t.Fatalf("%s did not print %q\n%s", r.command, text, r.Output)
		}
	}
	return r
}

// Quote makes a string one word for a POSIX shell.
func Quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
