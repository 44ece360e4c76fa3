// Package lab runs the real programs that certwright works with (sshd, Ansible, etcd
// and Kubernetes' control plane) on loopback addresses, for tests, demos and benchmarks.
//
// It never skips, never talks to another machine and never writes outside its temporary
// folder. Each server is a child of this process and is stopped by its process id.
package lab

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// TB is the part of testing.TB that the lab uses. [Main] gives a program one.
type TB interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// A Lab is a temporary folder, a block of loopback addresses, and what runs on them.
type Lab struct {
	// Dir is removed when the test ends, unless LAB_KEEP is set.
	Dir string
	// Home is the controller's HOME. CADir is for pki_ca_dir, and does not exist yet.
	Home, CADir string
	// ClientKey opens every host, and KnownHosts lists them all.
	ClientKey, KnownHosts string
	// Ansible is the version that runs playbooks: AnsibleNewest unless changed.
	Ansible string
	// RunLimit is how long a program may take before it counts as hung.
	RunLimit time.Duration
	// Enter, if set, goes before every command, to run it on another network.
	Enter []string

	t      TB
	shared *shared
}

type shared struct {
	owner   TB
	network string // "127.x.y."

	mu        sync.Mutex
	addresses int
	processes []*Process
	closed    bool
}

// patience bounds every wait. It is long because tests share small machines.
const patience = 3 * time.Minute

// New makes an empty lab, which is torn down when t ends.
func New(t TB) *Lab {
	t.Helper()
	// Not t.TempDir: its names are too long for sockets, and other users cannot enter it.
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		t.Fatalf("lab: %v", err)
	}
	l := &Lab{
		Dir: dir, Home: filepath.Join(dir, "home"), CADir: filepath.Join(dir, "ca"),
		ClientKey: filepath.Join(dir, "home/.ssh/id_ed25519"), KnownHosts: filepath.Join(dir, "home/.ssh/known_hosts"),
		Ansible: AnsibleNewest, RunLimit: 2 * patience, t: t, shared: &shared{owner: t},
	}
	l.claimNetwork()
	t.Cleanup(l.close)
	l.check(os.Chmod(dir, 0o755))
	l.writeSSHKey(l.ClientKey)
	l.WriteFile(l.KnownHosts, "")
	l.setUpAnsible()
	return l
}

// With returns the same lab, reporting failures to a subtest. Servers still live
// as long as the lab does.
func (l *Lab) With(t TB) *Lab {
	sub := *l
	sub.t = t
	return &sub
}

// claimNetwork picks a /24 that no other lab has, so that servers can use their usual
// ports. A listener is the claim, since it ends with the process.
func (l *Lab) claimNetwork() {
	var err error
	for range 50 {
		network := fmt.Sprintf("127.%d.%d.", 1+rand.IntN(250), rand.IntN(256))
		var claim net.Listener
		if claim, err = net.Listen("tcp", network+"254:22254"); err == nil {
			l.shared.network = network
			l.t.Cleanup(func() { _ = claim.Close() })
			return
		}
	}
	l.t.Fatalf("lab: cannot listen on 127.0.0.0/8, as Linux allows: %v", err)
}

// Address returns a loopback address that nothing else uses.
func (l *Lab) Address() string {
	l.t.Helper()
	l.shared.mu.Lock()
	defer l.shared.mu.Unlock()
	if l.shared.addresses++; l.shared.addresses > 253 {
		l.t.Fatalf("lab: a lab has only 253 addresses")
	}
	return fmt.Sprint(l.shared.network, l.shared.addresses)
}

func (l *Lab) close() {
	l.CloseConnections()
	l.shared.mu.Lock()
	processes := l.shared.processes
	l.shared.closed = true
	l.shared.mu.Unlock()
	for i := len(processes) - 1; i >= 0; i-- {
		processes[i].end()
	}
	if os.Getenv("LAB_KEEP") != "" {
		l.t.Logf("lab: kept %s", l.Dir)
	} else if err := os.RemoveAll(l.Dir); err != nil {
		l.t.Logf("lab: %v", err)
	}
}

// Path returns the absolute form of a path that may be relative to the lab's folder.
func (l *Lab) Path(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(l.Dir, path)
}

// WriteFile writes a private file, with its folders, and returns its [Lab.Path].
func (l *Lab) WriteFile(path, content string) string {
	l.t.Helper()
	path = l.Path(path)
	l.check(os.MkdirAll(filepath.Dir(path), 0o755))
	l.check(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// ReadFile returns the content of the file at [Lab.Path].
func (l *Lab) ReadFile(path string) string {
	l.t.Helper()
	content, err := os.ReadFile(l.Path(path))
	l.check(err)
	return string(content)
}

// Eventually waits until try succeeds, and otherwise fails with its last error.
func (l *Lab) Eventually(what string, try func() error) {
	l.t.Helper()
	if err := poll(try); err != nil {
		l.t.Fatalf("lab: waited %v for %s: %v", patience, what, err)
	}
}

func poll(try func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func (l *Lab) check(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatalf("lab: %v", err)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
