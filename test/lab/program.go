package lab

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Main lets a program use the lab as a test does. It runs body, then the clean-ups,
// and exits: with 1 after Fatalf, a panic or a signal.
func Main(body func(t TB)) {
	p := &program{failed: make(chan string, 1)}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	pipes := make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	go func() {
		// A write to a server that has just stopped raises this signal too.
		for sig := range pipes {
			if readerGone() {
				signals <- sig
			}
		}
	}()
	done := make(chan struct{})
	go func() {
		defer func() {
			if r := recover(); r != nil {
				p.failed <- fmt.Sprintf("panic: %v\n%s", r, debug.Stack())
			}
		}()
		body(p)
		close(done)
	}()
	status := 1
	select {
	case <-done:
		status = 0
	case why := <-p.failed:
		fmt.Fprintln(os.Stderr, why)
	case <-signals:
	}
	p.mu.Lock()
	for _, cleanup := range slices.Backward(p.cleanups) {
		cleanup()
	}
	os.Exit(status)
}

// readerGone reports whether standard output is a pipe that nobody reads any more.
func readerGone() bool {
	if info, err := os.Stdout.Stat(); err != nil || info.Mode()&os.ModeNamedPipe == 0 {
		return false
	}
	fds := []unix.PollFd{{Fd: 1}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0
}

type program struct {
	failed   chan string
	mu       sync.Mutex
	cleanups []func()
}

func (*program) Helper() {}

func (*program) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

func (p *program) Fatalf(format string, args ...any) {
	select {
	case p.failed <- fmt.Sprintf(format, args...):
	default:
	}
	runtime.Goexit()
}

func (p *program) Cleanup(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cleanups = append(p.cleanups, f)
}
