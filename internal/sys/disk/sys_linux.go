package disk

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func syncFileSystems(paths []string) error {
	seen := map[uint64]bool{}
	for _, dir := range parents(paths) {
		var st unix.Stat_t
		if err := unix.Stat(dir, &st); err != nil {
			return &os.PathError{Op: "stat", Path: dir, Err: err}
		}
		if seen[st.Dev] {
			continue
		}
		seen[st.Dev] = true
		if err := withFile(dir, func(f *os.File) error { return unix.Syncfs(int(f.Fd())) }); err != nil {
			return err
		}
	}
	return nil
}

// copyLabels gives a new file the extended attributes of the one that it replaces:
// the SELinux label and access lists that let a service read it.
func copyLabels(from string, to *os.File) error {
	size, err := unix.Listxattr(from, nil)
	if err != nil || size == 0 {
		return nil //nolint:nilerr // No old file, or a file system without attributes.
	}
	names, value := make([]byte, size), make([]byte, 64<<10)
	if size, err = unix.Listxattr(from, names); err != nil {
		return &os.PathError{Op: "list the labels of", Path: from, Err: err}
	}
	for name := range strings.SplitSeq(strings.TrimRight(string(names[:size]), "\x00"), "\x00") {
		if name == "security.ima" || name == "security.evm" {
			continue // These are digests of the old content.
		}
		n, err := unix.Getxattr(from, name, value)
		if err == nil {
			err = unix.Fsetxattr(int(to.Fd()), name, value[:n], 0)
		}
		if err != nil && !errors.Is(err, unix.ENOTSUP) {
			return &os.PathError{Op: "keep the label " + name + " of", Path: from, Err: err}
		}
	}
	return nil
}

// holder describes the process that has a lock on f, if it runs on this machine.
func holder(f *os.File) string {
	var st unix.Stat_t
	locks, err := os.ReadFile("/proc/locks")
	if err != nil || unix.Fstat(int(f.Fd()), &st) != nil {
		return unknownHolder
	}
	for line := range strings.Lines(string(locks)) {
		// 1: FLOCK ADVISORY WRITE <pid> <major>:<minor>:<inode> 0 EOF
		field := strings.Fields(line)
		if len(field) < 6 || field[1] != "FLOCK" || !strings.HasSuffix(field[5], fmt.Sprintf(":%d", st.Ino)) {
			continue
		}
		if name, err := os.ReadFile("/proc/" + field[4] + "/comm"); err == nil {
			return fmt.Sprintf("process %s (%s)", field[4], strings.TrimSpace(string(name)))
		}
	}
	return unknownHolder
}
