package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The accounts that exist only inside a private host.
const (
	SudoUser       = "deploy"
	SudoUserID     = 61000
	FirstAccountID = 61001
)

// makePrivate starts the host's sshd in a mount namespace of its own, where what is
// written to /etc and /var/lib lands in the host's folder.
func (l *Lab) makePrivate(h *Host, o HostOptions) {
	l.t.Helper()
	if os.Geteuid() != 0 {
		l.t.Fatalf("lab: host %s needs its own /etc, which only root can mount: run this test as root", h.Name)
	}
	var script strings.Builder
	for _, folder := range []string{"/etc", "/var/lib"} {
		work := filepath.Join(h.Dir, "overlay-work", folder)
		l.check(os.MkdirAll(work, 0o755))
		l.check(os.MkdirAll(h.Outside(folder), 0o755))
		fmt.Fprintf(&script, "mount -t overlay -o %s overlay %s && ",
			Quote("lowerdir="+folder+",upperdir="+h.Outside(folder)+",workdir="+work), folder)
	}
	h.ownMounts = true
	h.Path, h.Args = "/bin/sh", append([]string{"-c", script.String() + `exec "$@"`, "sh", h.Path}, h.Args...)

	files := map[string]string{"/etc/shadow": "root:*:19000:0:::::\n", "/etc/hosts": l.ReadFile("/etc/hosts")}
	// An account of the real machine with one of these names comes later in the file, and loses.
	addAccount := func(name string, id int, hash string) {
		files["/etc/passwd"] += fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh\n", name, id, id, h.Home)
		files["/etc/group"] += fmt.Sprintf("%s:x:%d:\n", name, id)
		files["/etc/shadow"] += fmt.Sprintf("%s:%s:19000:0:::::\n", name, hash)
	}
	for i, name := range o.Accounts {
		addAccount(name, FirstAccountID+i, "*")
	}
	if o.Sudo {
		l.Tool("sudo")
		hash, tag := "*", "NOPASSWD:"
		if o.SudoPassword != "" {
			hash, tag = strings.TrimSpace(l.Run(l.Tool("openssl"), "passwd", "-6", o.SudoPassword).OK().Stdout), ""
		}
		h.User = SudoUser
		addAccount(SudoUser, SudoUserID, hash)
		files["/etc/sudoers"] = fmt.Sprintf("Defaults !fqdn, !lecture, timestamp_timeout=0\nroot ALL=(ALL:ALL) ALL\n%s ALL=(ALL:ALL) %sALL\n", SudoUser, tag)
		// sudo looks up the machine's own name, and must not ask a name server for it.
		hostname, err := os.Hostname()
		l.check(err)
		files["/etc/hosts"] += "\n127.0.0.1 " + hostname + "\n"
		l.check(os.Chown(h.Home, SudoUserID, SudoUserID))
		l.check(os.Chown(h.Temp, SudoUserID, SudoUserID))
	}
	files["/etc/passwd"] += l.ReadFile("/etc/passwd")
	files["/etc/group"] += l.ReadFile("/etc/group")
	for path, content := range files {
		l.check(os.Chmod(l.WriteFile(h.Outside(path), content), 0o644))
	}
}

// Outside returns where the test finds what a private host wrote under /etc or /var/lib.
// Read there; change such files through [Lab.SSH], since the host may not see other changes.
func (h *Host) Outside(path string) string { return filepath.Join(h.Dir, "overlay", path) }
