package direct

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/launch/frame"
)

const (
	// startMark shows that the login scripts and sudo are done, and that the command runs.
	startMark  = "certwright-started"
	sudoPrompt = "certwright-sudo-password"
	// startPatience times the connect timeout is what login scripts, PAM and sudo may take.
	startPatience = 3
	// grace is how long a running command may go on after Ctrl-C.
	grace = 10 * time.Second
	// maxOutput leaves room for a CA's answer for tens of thousands of hosts.
	maxOutput = 512 << 20
)

// sudo says how to become another user.
type sudo struct {
	command        []string
	user, password string
}

func (tg *target) wrap(command string) string {
	command = "echo " + startMark + "; " + tg.exports + command
	if tg.sudo == nil && tg.shell == "/bin/sh" {
		return command
	}
	words := []string{tg.shell, "-c", command}
	if s := tg.sudo; s != nil {
		asking := []string{"-n"}
		if s.password != "" {
			asking = []string{"-S", "-p", sudoPrompt}
		}
		words = slices.Concat(s.command, asking, []string{"-u", s.user}, words)
	}
	return shellescape.QuoteCommand(words)
}

// A runner runs a command line until it ends or ctx does. Its exit status is no error.
type runner func(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error

func (t *Transport) exec(ctx context.Context, tg *target, command string, stdin []byte) (stdout, stderr []byte, err error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	if tg.link == nil {
		return tg.exec(ctx, runLocal, startPatience*defaultConnectTimeout, command, stdin)
	}
	for fresh := false; ; fresh = true {
		conn, err := tg.link.get(ctx, t)
		if err != nil {
			return nil, nil, unreachable{err}
		}
		stdout, stderr, err = tg.exec(ctx, conn.run, startPatience*conn.endpoint.connectTimeout, command, stdin)
		// A connection may have died while it was idle. Nothing has run, so trying again is safe.
		if fresh || !errors.Is(err, errNoSession) {
			return stdout, stderr, err
		}
	}
}

func (tg *target) exec(parent context.Context, run runner, startTimeout time.Duration, command string, stdin []byte) (stdout, stderr []byte, err error) {
	ctx, abort := context.WithCancelCause(context.WithoutCancel(parent))
	defer abort(nil)
	defer context.AfterFunc(parent, func() {
		if errors.Is(parent.Err(), context.Canceled) {
			clock.Sleep(ctx, grace)
		}
		abort(parent.Err())
	})()
	slow := time.AfterFunc(tg.callTimeout, func() {
		abort(unreachable{fmt.Errorf("a call timed out after %s; if it may rightly take longer, raise pki_call_timeout", tg.callTimeout)})
	})
	defer slow.Stop()
	stuck := time.AfterFunc(startTimeout, func() {
		abort(unreachable{fmt.Errorf("it let us log in, but timed out: no command started within %s; check its login scripts and sudo, or raise ansible_timeout", startTimeout)})
	})
	defer stuck.Stop()

	d := &dialogue{ctx: ctx, abort: abort, input: bytes.NewReader(stdin), started: make(chan struct{}), prompted: make(chan struct{}, 1)}
	d.onStart = func() { stuck.Stop() }
	if tg.sudo != nil && tg.sudo.password != "" {
		d.password = tg.sudo.password + "\n"
	}
	if err := run(ctx, tg.wrap(command), d, writerFunc(d.writeStdout), writerFunc(d.writeStderr)); err != nil {
		return nil, nil, err
	}
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	said := strings.ReplaceAll(d.stderr.text(), sudoPrompt, "")
	switch {
	case d.running:
		return d.stdout.Bytes(), []byte(said), nil
	case tg.sudo != nil:
		return nil, nil, tg.sudo.failure(said)
	}
	return nil, nil, fmt.Errorf("the login's shell did not run the command: %.500q", strings.TrimSpace(said+"\n"+string(d.greeting)))
}

func (s *sudo) failure(said string) error {
	advice := "check the sudoers rules, or ansible_become and ansible_become_user"
	switch {
	case strings.Contains(said, "password is required"):
		advice = "set ansible_become_password"
	case strings.Contains(said, "must have a tty"):
		advice = "requiretty is not supported by the direct transport; turn it off for this login, or use pki_transport: ansible"
	}
	return fmt.Errorf("cannot become %s with sudo (%.300q); %s", s.user, said, advice)
}

// A dialogue is a command's standard streams. With a sudo password it answers the
// prompt, and holds the input back until the command runs, so that sudo never takes the
// input for a password nor the module the password for its input.
type dialogue struct {
	ctx      context.Context
	abort    context.CancelCauseFunc
	onStart  func()
	input    io.Reader
	password string

	started, prompted chan struct{}
	running, asked    bool
	// greeting is the end of what came before the command started, and printed counts all output.
	greeting []byte
	printed  int
	stdout   frame.Sieve
	stderr   tail
}

func (d *dialogue) Read(p []byte) (int, error) {
	if d.password != "" {
		select {
		case <-d.prompted:
			return copy(p, d.password), nil
		case <-d.started:
		case <-d.ctx.Done():
			return 0, io.EOF
		}
	}
	return d.input.Read(p)
}

func (d *dialogue) writeStdout(p []byte) (int, error) {
	if d.printed += len(p); d.printed > maxOutput {
		d.abort(fmt.Errorf("it printed more than %d MB, such as %.100q; keep its login scripts quiet", maxOutput>>20, p))
		return len(p), nil
	}
	if d.running {
		return d.stdout.Write(p)
	}
	const kept = 400
	before, after, started := bytes.Cut(append(d.greeting, p...), []byte(startMark+"\n"))
	if d.greeting = bytes.Clone(before[max(0, len(before)-kept):]); started {
		d.running = true
		d.onStart()
		close(d.started)
		_, _ = d.stdout.Write(after)
	}
	return len(p), nil
}

func (d *dialogue) writeStderr(p []byte) (int, error) {
	_, _ = d.stderr.Write(p)
	switch prompts := strings.Count(d.stderr.text(), sudoPrompt); {
	case prompts > 1:
		d.abort(errors.New("sudo did not accept the password; correct ansible_become_password"))
	case prompts == 1 && !d.asked:
		d.asked = true
		d.prompted <- struct{}{}
	}
	return len(p), nil
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// A tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	kept []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const size = 8 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.kept = append(t.kept, p...)
	t.kept = t.kept[max(0, len(t.kept)-size):]
	return len(p), nil
}

func (t *tail) text() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.kept))
}
