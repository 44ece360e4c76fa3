package direct

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/certwright/certwright/test/lab"
)

func TestATerminalGetsAPromptAndAProgressLine(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const password = "s3cret {{ not a template }}"
	h := l.Host("etcd1", lab.HostOptions{Sudo: true, SudoPassword: password})
	delete(h.Vars, "ansible_become_password")
	inventory := l.Inventory(lab.Groups{"etcd": {h, alias(h, "etcd2", nil)}}, nil)

	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	defer screen.Close()
	fd := int(screen.Fd())
	must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)

	cmd := l.Command(l.Binary(), "apply", "-i", inventory, "-K")
	cmd.Env = append(cmd.Env, "TERM=xterm")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	must(cmd.Start())
	must(terminal.Close())
	l.Eventually("echo to be off", func() error {
		if modes, err := unix.IoctlGetTermios(fd, unix.TCGETS); err != nil || modes.Lflag&unix.ECHO == 0 {
			return err
		}
		return os.ErrInvalid
	})
	_, err = screen.WriteString(password + "\n")
	must(err)
	// Reading ends in an error when the program has left.
	shown, _ := io.ReadAll(screen)
	if err := cmd.Wait(); err != nil || strings.Contains(string(shown), "s3cret") {
		t.Fatalf("%v, or the password shows: %q", err, shown)
	}
	for _, want := range []string{"sudo password: ", "\r\x1b[Ksurvey 1/2", "\r\x1b[KCA directory\r\n", "Done: 2 hosts changed"} {
		if !strings.Contains(string(shown), want) {
			t.Errorf("the terminal lacks %q: %q", want, shown)
		}
	}
}
