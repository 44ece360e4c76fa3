package direct

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/sync/semaphore"

	"github.com/certwright/certwright/internal/sys/clock"
)

// maxHandshakes stays under sshd's MaxStartups, past which it drops connections at
// random. It matters when several inventory hosts are one server.
const maxHandshakes = 8

// A connection is a logged-in SSH client that watches its server.
type connection struct {
	*ssh.Client
	endpoint *endpoint
	// alive ends, with the cause, when the connection does.
	alive context.Context
	drop  context.CancelCauseFunc
}

// A refusal is a failure to connect that trying again would not cure.
type refusal struct{ error }

func (t *Transport) connect(ctx context.Context, e *endpoint) (*connection, error) {
	var via *connection
	if e.jump != nil {
		var err error
		if via, err = t.jumpHost(ctx, e.jump); err != nil {
			return nil, fmt.Errorf("jump host %s: %w", e.jump.address(), err)
		}
	}
	gate, _ := t.handshakes.get(e.route(), func() (*semaphore.Weighted, error) { return semaphore.NewWeighted(maxHandshakes), nil })
	if err := gate.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer gate.Release(1)
	for attempt := 1; ; attempt++ {
		c, err := t.handshake(ctx, e, via)
		if _, final := errors.AsType[refusal](err); err == nil || final || attempt >= e.attempts {
			return c, err
		}
		if !clock.Sleep(ctx, time.Second) {
			return nil, context.Cause(ctx)
		}
	}
}

// jumpHost returns the one connection that all hosts behind a jump host share.
func (t *Transport) jumpHost(ctx context.Context, e *endpoint) (*connection, error) {
	key := fmt.Sprint(e.user, "@", e.route(), e.trust.files, e.login.keyFiles)
	l, _ := t.jumps.get(key, func() (*link, error) { return newLink(e), nil })
	return l.get(ctx, t)
}

// retryAfter is how long a failure to connect is taken to last, so that hosts behind a
// dead jump host do not each wait for it in turn.
const retryAfter = 3 * time.Second

// A link is the connection to one endpoint, made again if it was lost.
type link struct {
	endpoint *endpoint
	lock     *semaphore.Weighted
	conn     *connection
	err      error
	failed   time.Time
	// untold is set while no call has heard of err. A login that was refused must not be tried twice.
	untold bool
}

func newLink(e *endpoint) *link { return &link{endpoint: e, lock: semaphore.NewWeighted(1)} }

// prepare connects ahead of the first call.
func (l *link) prepare(t *Transport) {
	if l.lock.Acquire(t.life, 1) != nil {
		return
	}
	defer l.lock.Release(1)
	if l.conn == nil && l.err == nil {
		l.conn, l.err = t.connect(t.life, l.endpoint)
		l.failed, l.untold = time.Now(), true
	}
}

func (l *link) get(ctx context.Context, t *Transport) (*connection, error) {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.lock.Release(1)
	if l.conn != nil && l.conn.alive.Err() == nil || l.err != nil && (l.untold || time.Since(l.failed) < retryAfter) {
		l.untold = false
		return l.conn, l.err
	}
	conn, err := t.connect(ctx, l.endpoint)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	l.conn, l.err, l.failed = conn, err, time.Now()
	return conn, err
}

func (t *Transport) handshake(ctx context.Context, e *endpoint, via *connection) (*connection, error) {
	v, err := t.verifier(e)
	if err != nil {
		return nil, refusal{err}
	}
	methods, tried := t.authMethods(&e.login)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := time.AfterFunc(e.connectTimeout, func() {
		cancel(fmt.Errorf("%s timed out: no SSH login within %s; check the host, or raise ansible_timeout", e.address(), e.connectTimeout))
	})
	defer limit.Stop()
	raw, err := e.dial(ctx, via)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	wire := &watchedConn{Conn: raw}
	conn, channels, requests, err := ssh.NewClientConn(wire, e.address(), &ssh.ClientConfig{
		Config: e.algorithms, User: e.user, Auth: methods, HostKeyAlgorithms: v.hostKeyAlgorithms(),
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if err := v.check(key); err != nil {
				return refusal{err}
			}
			// Logging in gets time of its own: PAM and agents can be slow.
			limit.Reset(max(e.connectTimeout, defaultConnectTimeout))
			return nil
		},
	})
	if !keep() || err != nil {
		_ = raw.Close()
		return nil, cmp.Or(context.Cause(ctx), e.explain(err, raw, tried))
	}
	c := &connection{Client: ssh.NewClient(conn, channels, requests), endpoint: e}
	c.alive, c.drop = context.WithCancelCause(t.life)
	t.watchers.Go(func() { c.watch(wire) })
	if e.login.forwardAgent && e.login.agentSocket != "" {
		// As with ssh, an agent that is not there is not an error until it is needed.
		_ = agent.ForwardToRemote(c.Client, e.login.agentSocket)
	}
	return c, nil
}

func (e *endpoint) explain(err error, raw net.Conn, tried []string) error {
	if r, ok := errors.AsType[refusal](err); ok || err == nil {
		return r
	}
	if text := err.Error(); strings.Contains(text, "unable to authenticate") || strings.Contains(text, "authentication failures") {
		if len(tried) == 0 {
			tried = []string{"nothing, since there is no key file and no agent"}
		}
		return refusal{fmt.Errorf("%s refused the login of %s (permission denied; tried %s); check ansible_user and ansible_ssh_private_key_file",
			e.address(), e.user, strings.Join(tried, "; "))}
	}
	if proxy, ok := raw.(*proxyConn); ok {
		return fmt.Errorf("%s through ProxyCommand: %w: %s", e.address(), err, proxy.stderr.text())
	}
	return fmt.Errorf("%s: %w", e.address(), err)
}

func (e *endpoint) dial(ctx context.Context, via *connection) (net.Conn, error) {
	switch {
	case via != nil:
		conn, err := via.DialContext(ctx, "tcp", e.address())
		if err != nil {
			return nil, fmt.Errorf("the jump host %s cannot reach %s: %w", e.jump.address(), e.address(), err)
		}
		return detach(conn), nil
	case e.proxyCommand != "":
		return startProxy(e.proxyCommand)
	}
	var dialer net.Dialer
	if e.bind != "" {
		local, err := net.ResolveTCPAddr(e.network, net.JoinHostPort(e.bind, "0"))
		if err != nil {
			return nil, fmt.Errorf("BindAddress: %w", err)
		}
		dialer.LocalAddr = local
	}
	return dialer.DialContext(ctx, e.network, e.address())
}

// detach returns a connection whose Close ends reads at once. That of a tunnel waits
// for the other side, which may be what has stalled.
func detach(tunnel net.Conn) net.Conn {
	near, far := net.Pipe()
	go func() {
		_, _ = io.Copy(far, tunnel)
		_ = far.Close()
	}()
	go func() {
		_, _ = io.Copy(tunnel, far)
		_ = tunnel.Close()
	}()
	return near
}

// A proxyConn is the standard input and output of a ProxyCommand.
type proxyConn struct {
	net.Conn
	stderr *tail
	stop   func()
}

func (p *proxyConn) Close() error {
	p.stop()
	return p.Conn.Close()
}

func startProxy(command string) (net.Conn, error) {
	ctx, stop := context.WithCancel(context.Background())
	cmd := ownGroup(exec.CommandContext(ctx, "/bin/sh", "-c", "exec "+command))
	near, far := net.Pipe()
	p := &proxyConn{Conn: near, stderr: new(tail), stop: stop}
	cmd.Stdout, cmd.Stderr = far, p.stderr
	if err := feed(cmd.StdinPipe, far, cmd.Start); err != nil {
		stop()
		return nil, fmt.Errorf("ProxyCommand: %w", err)
	}
	go func() {
		_ = cmd.Wait()
		_ = far.Close()
	}()
	return p, nil
}

// ownGroup keeps the terminal's Ctrl-C from a child, which must be able to finish
// what it has begun.
func ownGroup(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	// Output that is still unread by then is lost, and a busy controller can be seconds behind.
	cmd.WaitDelay = time.Minute
	return cmd
}

// A watchedConn notes that something has arrived.
type watchedConn struct {
	net.Conn
	heard atomic.Bool
}

func (w *watchedConn) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if n > 0 {
		w.heard.Store(true)
	}
	return n, err
}

// watch tells a stalled host from a slow call: sshd answers keepalives however long a
// command takes. It returns when the connection is closed.
func (c *connection) watch(wire *watchedConn) {
	defer func() { _ = wire.Close() }()
	e := c.endpoint
	go func() { c.drop(fmt.Errorf("the connection to %s was lost (%w)", e.address(), c.Wait())) }()
	ticker := time.NewTicker(e.aliveInterval)
	defer ticker.Stop()
	var asking atomic.Bool
	for silent := 0; silent < e.aliveCount; {
		select {
		case <-c.alive.Done():
			return
		case <-ticker.C:
		}
		if silent++; wire.heard.Swap(false) {
			silent = 0
		}
		if !asking.Swap(true) {
			go func() {
				_, _, _ = c.SendRequest("keepalive@openssh.com", true, nil)
				asking.Store(false)
			}()
		}
	}
	c.drop(fmt.Errorf("%s stopped answering and timed out after %s (ServerAliveInterval times ServerAliveCountMax)",
		e.address(), e.aliveInterval*time.Duration(e.aliveCount)))
}
