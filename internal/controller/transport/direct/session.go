package direct

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/pkg/sftp"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

var errNoSession = errors.New("no session")

// run is the runner for a host that is reached by SSH.
func (c *connection) run(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	done := make(chan error, 1)
	go func() { done <- c.session(ctx, command, stdin, stdout, stderr) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *connection) session(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	s, err := c.NewSession()
	if refused, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return unreachable{fmt.Errorf("%s refused a session (%w); check MaxSessions in its sshd_config", c.endpoint.address(), refused)}
	} else if err != nil {
		c.drop(err)
		return errors.Join(errNoSession, unreachable{context.Cause(c.alive)})
	}
	defer func() { _ = s.Close() }()
	defer context.AfterFunc(ctx, func() {
		_ = s.Signal(ssh.SIGTERM)
		_ = s.Close()
	})()
	// As with ssh, a server that does not allow these is no reason to stop.
	for _, entry := range c.endpoint.environment {
		name, value, _ := strings.Cut(entry, "=")
		_ = s.Setenv(name, value)
	}
	if c.endpoint.login.forwardAgent {
		_ = agent.RequestAgentForwarding(s)
	}
	s.Stdout, s.Stderr = stdout, stderr
	if err = feed(s.StdinPipe, stdin, func() error { return s.Start(command) }); err == nil {
		err = s.Wait()
	}
	if _, exited := errors.AsType[*ssh.ExitError](err); exited || err == nil {
		return nil
	}
	return unreachable{cmp.Or(context.Cause(c.alive), fmt.Errorf("the connection to %s was lost during a call (%w)", c.endpoint.address(), err))}
}

// feed starts a command and copies its input in the background. The command may well
// end without reading it.
func feed(pipe func() (io.WriteCloser, error), stdin io.Reader, start func() error) error {
	w, err := pipe()
	if err != nil {
		return err
	}
	if err := start(); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(w, stdin)
		_ = w.Close()
	}()
	return nil
}

// runLocal is the runner for the controller.
func runLocal(ctx context.Context, command string, stdin io.Reader, stdout, stderr io.Writer) error {
	cmd := ownGroup(exec.CommandContext(ctx, "/bin/sh", "-c", command))
	cmd.Stdout, cmd.Stderr = stdout, stderr
	if err := feed(cmd.StdinPipe, stdin, cmd.Start); err != nil {
		return err
	}
	if err := cmd.Wait(); ctx.Err() == nil && !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	return nil
}

// put uploads the binary to the login's home by SFTP. Unlike a pipe, that keeps
// megabytes out of sudo's input log and out of sshd's buffer.
func (t *Transport) put(ctx context.Context, tg *target, data []byte) (path string, done func(remove bool), err error) {
	conn, err := tg.link.get(ctx, t)
	if err != nil {
		return "", nil, err
	}
	s, err := conn.NewSession()
	if err != nil {
		return "", nil, err
	}
	opening, opened := context.WithTimeout(ctx, conn.endpoint.connectTimeout)
	defer opened()
	keep := context.AfterFunc(opening, func() { _ = s.Close() })
	client, err := startSFTP(s)
	if !keep() || err != nil {
		_ = s.Close()
		return "", nil, errors.Join(errors.New("no SFTP"), err)
	}
	ctx, cancel := context.WithTimeout(ctx, tg.callTimeout)
	defer cancel()
	done = func(remove bool) {
		if remove && path != "" {
			_ = client.Remove(path)
		}
		_ = s.Close()
	}
	home, err := client.Getwd()
	if err == nil {
		path = home + "/.certwright-upload-" + rand.Text()
		err = writeFile(ctx, client, path, data)
	}
	if err != nil {
		done(true)
	}
	return path, done, err
}

func startSFTP(s *ssh.Session) (*sftp.Client, error) {
	w, err := s.StdinPipe()
	if err != nil {
		return nil, err
	}
	r, err := s.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := s.RequestSubsystem("sftp"); err != nil {
		return nil, err
	}
	return sftp.NewClientPipe(r, w, sftp.UseConcurrentWrites(true))
}

func writeFile(ctx context.Context, client *sftp.Client, path string, data []byte) error {
	f, err := client.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	// Under a loose umask someone else may have opened it already, and root will run it.
	if info, err := f.Stat(); err != nil || info.Mode()&0o022 != 0 {
		return errors.Join(errors.New("others can write to the upload"), err)
	}
	// sshd copies its whole buffer each time that it grows. With the usual 64 writes of 32 kB
	// under way, that costs a busy host more than all the rest of an upload.
	const underWay = 16
	_, err = f.ReadFromWithConcurrency(untilDone{ctx, bytes.NewReader(data)}, underWay)
	return err
}

// untilDone is a reader that fails once its context has ended.
type untilDone struct {
	ctx context.Context
	io.Reader
}

func (r untilDone) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
