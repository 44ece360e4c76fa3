package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// A Process is a server that can be stopped and started again.
type Process struct {
	// Path and Args may be changed while it is stopped.
	Path string
	Args []string

	lab       *Lab
	name      string
	dir       string
	ready     func() error
	ownMounts bool
	// grace is how long it may take to leave after SIGTERM. Zero kills it outright.
	grace time.Duration

	mu      sync.Mutex
	pid     int
	exited  chan struct{}
	starts  int
	ended   bool
	watcher sync.Once
}

// Server starts any program as a server and waits until ready succeeds.
func (l *Lab) Server(name string, ready func() error, path string, args ...string) *Process {
	l.t.Helper()
	p := l.newProcess(name, ready, path, args)
	p.Start()
	return p
}

func (l *Lab) newProcess(name string, ready func() error, path string, args []string) *Process {
	l.t.Helper()
	l.check(os.MkdirAll(l.Path("run"), 0o755))
	dir, err := os.MkdirTemp(l.Path("run"), name+"-")
	l.check(err)
	// Whichever user a host's commands run as may ask for a restart.
	l.check(os.Chmod(dir, 0o777))
	p := &Process{Path: path, Args: args, lab: l.With(l.shared.owner), name: name, dir: dir, ready: ready}
	l.shared.mu.Lock()
	defer l.shared.mu.Unlock()
	if l.shared.closed {
		l.t.Fatalf("lab: %s was started after the lab ended", name)
	}
	l.shared.processes = append(l.shared.processes, p)
	return p
}

// Start starts the server, if it is not running, and waits until it is ready.
func (p *Process) Start() {
	p.lab.t.Helper()
	p.Launch()
	p.Wait()
}

// Launch starts the server, if it is not running, and does not wait.
func (p *Process) Launch() {
	p.lab.t.Helper()
	p.lab.check(p.launch())
}

func (p *Process) launch() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ended || p.running() {
		return nil
	}
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.lab.Command(p.Path, p.Args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, childAttributes(p.ownMounts)
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%s: %w", p.name, err)
	}
	exited := make(chan struct{})
	p.pid, p.exited = cmd.Process.Pid, exited
	p.starts++
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	return nil
}

// Wait waits until the server is ready, and fails with its log if it exits first.
func (p *Process) Wait() {
	p.lab.t.Helper()
	err := poll(func() error {
		if p.PID() == 0 {
			return nil
		}
		return p.ready()
	})
	if err == nil && p.PID() == 0 {
		err = errors.New("it exited")
	}
	if err != nil {
		lines := strings.Split(p.Log(), "\n")
		p.lab.t.Fatalf("lab: %s is not ready: %v\n%s", p.name, err, strings.Join(lines[max(0, len(lines)-30):], "\n"))
	}
}

// Stop ends the server and its children, and waits until it is gone.
func (p *Process) Stop() { p.stop(p.grace) }

// Restart stops the server and starts it again.
func (p *Process) Restart() {
	p.lab.t.Helper()
	p.Stop()
	p.Start()
}

func (p *Process) stop(grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if grace > 0 && p.running() {
		_ = syscall.Kill(p.pid, syscall.SIGTERM)
		select {
		case <-p.exited:
		case <-time.After(grace):
		}
	}
	if p.running() {
		killTree(p.pid)
		<-p.exited
	}
}

func (p *Process) end() {
	p.mu.Lock()
	p.ended = true
	p.mu.Unlock()
	p.stop(0)
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.exited != nil
	}
}

// PID returns the process id, or 0 if the server is not running.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.running() {
		return 0
	}
	return p.pid
}

// Starts returns how often the server was started, the first time included.
func (p *Process) Starts() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.starts
}

// Log returns all that the server has printed.
func (p *Process) Log() string {
	log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(log)
}

// RestartCommand returns a shell command for pki_restart_command. Like "systemctl restart",
// it starts a stopped server too, and returns when the new process exists, ready or not.
// This process does the work, so that the server stays its child.
func (p *Process) RestartCommand() string {
	request := filepath.Join(p.dir, "restart")
	p.watcher.Do(func() { go p.serveRestarts(request) })
	return fmt.Sprintf("touch %[1]s && while [ -e %[1]s ]; do sleep 0.05; done", Quote(request))
}

func (p *Process) serveRestarts(request string) {
	for range time.Tick(50 * time.Millisecond) {
		p.mu.Lock()
		ended := p.ended
		p.mu.Unlock()
		if ended {
			return
		}
		if exists(request) {
			p.Stop()
			if err := p.launch(); err != nil {
				fmt.Fprintln(os.Stderr, "lab:", err)
			}
			_ = os.Remove(request)
		}
	}
}
