package recovery

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/certwright/certwright/test/lab"
)

// typing runs a shell command on a terminal of its own, where age asks for passphrases.
func typing(t *testing.T, l *lab.Lab, text, command string) *lab.Result {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	defer keyboard.Close()
	must(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", n), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	defer terminal.Close()
	_, err = keyboard.WriteString(text)
	must(t, err)
	cmd := l.Command("/bin/sh", "-c", command)
	cmd.Stdin, cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = terminal, true, true
	cmd.SysProcAttr.Setpgid = false // A session's leader has a group of its own already.
	return l.Exec(cmd)
}

func TestStockAgeAndTarOpenABackup(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	age := lab.Quote(l.Tool("age"))
	module(t, l, "cluster_ca", lab.Vars{"path": l.CADir, "layout": "k3s"}).OK()
	module(t, l, "cluster_secrets", lab.Vars{"ca_path": l.CADir}).OK()
	original := l.Snapshot(l.CADir)
	passphrase := l.WriteFile("passphrase", "\ufeffgrüne Wiese\r\n")
	l.Certwright("backup", "--ca-dir", l.CADir, "--out", "ca.tar.age", "--passphrase-file", passphrase).OK("layout k3s")

	typing(t, l, "grüne Wiese\n", "mkdir -m 700 opened && "+age+" -d ca.tar.age | tar -xC opened").OK()
	if diff := original.Diff(l.Snapshot(l.Path("opened"))); !slices.Equal(diff, []string{".lock: removed", "certwright-backup.json: added"}) {
		t.Errorf("age and tar gave %q", diff)
	}

	// The other way round, as when someone has changed the passphrase with age.
	typing(t, l, "grüne Wiese\ngrüne Wiese\n", "tar -cC opened . | "+age+" -p -a -o again.age").OK()
	l.Certwright("restore", "--ca-dir", "restored", "--in", "again.age", "--passphrase-file", passphrase).OK()
	if diff := original.Diff(l.Snapshot(l.Path("restored"))); len(diff) != 2 || !strings.HasPrefix(diff[0], "ledger") || !strings.HasPrefix(diff[1], "ledger") {
		t.Errorf("restore gave %q", diff)
	}

	keygen := l.Tool("age") + "-keygen"
	l.Run(keygen, "-o", "key.txt").OK()
	l.Certwright("backup", "--ca-dir", l.CADir, "--out", "ca.tar.age", "--recipient", strings.TrimSpace(l.Run(keygen, "-y", "key.txt").OK().Stdout)).OK()
	l.Run("/bin/sh", "-c", age+" -d -i key.txt ca.tar.age | tar -t").OK("tls/server-ca.key")
	l.Certwright("restore", "--ca-dir", "restored", "--in", "ca.tar.age", "--identity", "key.txt").OK("No changes")
}
