package lab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// ordinary is a user and a group that no account has.
const ordinary = 61234

// Kubeadm runs kubeadm as [Lab.Unprivileged] does. Tests start it in no other way, since
// "kubeadm init" and "kubeadm join" could take over the machine if they ran as its root.
// With --dry-run it writes to the lab's folder dry-run.
func (l *Lab) Kubeadm(version string, args ...string) *Result {
	l.t.Helper()
	cmd := l.Command(l.Tool("kubeadm", version), args...)
	cmd.Env = append(cmd.Env, "KUBEADM_INIT_DRYRUN_DIR="+l.Path("dry-run"))
	return l.Unprivileged(cmd)
}

// Unprivileged runs a binary as the root of a user namespace, who is an ordinary user outside it.
// If the tests run as root, that user is lent the lab's files until it ends.
func (l *Lab) Unprivileged(cmd *exec.Cmd) *Result {
	l.t.Helper()
	// The binary may be in a folder that only root can enter.
	binary, err := os.Open(cmd.Path)
	l.check(err)
	defer binary.Close()
	words := []string{l.Tool("unshare"), "--user", "--map-root-user", "/proc/self/fd/3"}
	if os.Geteuid() == 0 {
		words = append([]string{l.Tool("setpriv"), fmt.Sprint("--reuid=", ordinary), fmt.Sprint("--regid=", ordinary), "--clear-groups"}, words...)
		l.handOver(0, ordinary)
		defer l.handOver(ordinary, 0)
	}
	cmd.Path, cmd.Args, cmd.ExtraFiles = words[0], slices.Concat(words, cmd.Args[1:]), []*os.File{binary}
	return l.Exec(cmd)
}

// handOver gives the lab's files that belong to one user and that user's group to another.
func (l *Lab) handOver(from, to int) {
	l.t.Helper()
	l.check(filepath.WalkDir(l.Dir, func(path string, _ fs.DirEntry, err error) error {
		var stat syscall.Stat_t
		if err == nil {
			err = syscall.Lstat(path, &stat)
		}
		if err == nil && int(stat.Uid) == from && int(stat.Gid) == from {
			err = os.Lchown(path, to, to)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // A running server has removed it.
		}
		return err
	}))
}
