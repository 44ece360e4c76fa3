//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// keep runs the lab's process 1 in a cgroup that belongs to its user, and prints the process id.
// The lab ends when standard input closes, which it does however the test ends. This process
// outlives the test, so as to remove the cgroup.
func keep(dir, user string, command []string) {
	uid, err := strconv.Atoi(user)
	must(err)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: dir + "/socket"})
	must(err)
	must(os.Chmod(dir+"/socket", 0o600))
	socket, err := listener.File()
	must(err)

	cgroup, err := os.MkdirTemp(ownCgroup(), "certwright-nodes-")
	if err != nil {
		must(fmt.Errorf("%w\nnodes need a cgroup of their own: run the command under \"systemd-run --user --scope -p Delegate=yes\", or as root", err))
	}
	err = os.Chmod(cgroup, 0o755)
	for _, name := range []string{"", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"} {
		err = errors.Join(err, os.Chown(filepath.Join(cgroup, name), uid, -1))
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = os.Stdin, os.Stderr, []*os.File{socket}, &syscall.SysProcAttr{}
	if err == nil {
		err = startIn(cgroup, cmd)
	}
	if err == nil {
		fmt.Println(cmd.Process.Pid)
		err = cmd.Wait()
	}
	must(errors.Join(err, removeCgroup(cgroup)))
}

func ownCgroup() string {
	mounts, _ := os.ReadFile("/proc/self/mounts")
	groups, _ := os.ReadFile("/proc/self/cgroup")
	mount := regexp.MustCompile(`(?m)^\S+ (\S+) cgroup2 `).FindSubmatch(mounts)
	group := regexp.MustCompile(`(?m)^0::(.*)`).FindSubmatch(groups)
	if mount == nil || group == nil {
		must(errors.New("nodes need cgroup2, which is not mounted"))
	}
	return filepath.Join(string(mount[1]), string(group[1]))
}

func startIn(cgroup string, cmd *exec.Cmd) error {
	folder, err := os.Open(cgroup)
	if err != nil {
		return err
	}
	defer folder.Close()
	cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(folder.Fd())
	return cmd.Start()
}

// removeCgroup waits for the last processes to leave.
func removeCgroup(cgroup string) (err error) {
	for range 300 {
		var folders []string
		_ = filepath.WalkDir(cgroup, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				folders = append(folders, path)
			}
			return nil
		})
		for _, folder := range slices.Backward(folders) {
			err = syscall.Rmdir(folder)
		}
		if err == nil {
			return nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	return fmt.Errorf("removing %s: %w", cgroup, err)
}
