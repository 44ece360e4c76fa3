package disk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// WriteFile replaces one file atomically, where no lock or journal is at hand.
func WriteFile(f File) error {
	f.Path = resolve(f.Path)
	sweep(f.Path, func(pid int) bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) })
	defer writing()()
	tmp := fmt.Sprintf("%s.%d", temp(f.Path), os.Getpid())
	err := create(tmp, f)
	if err == nil {
		err = syncAll([]string{tmp})
	}
	if err == nil {
		err = rename(tmp, f.Path)
	}
	if err != nil {
		_ = os.Remove(tmp)
		return err
	}
	return syncAll([]string{filepath.Dir(f.Path)})
}

// sweep removes what killed calls of WriteFile left of a file, and of those whose names
// extend its own, since that may hold keys. Ended says whether a writer is gone.
func sweep(path string, ended func(pid int) bool) {
	entries, _ := os.ReadDir(filepath.Dir(path)) // A folder that cannot be listed can still be written to.
	for _, e := range entries {
		name, writer, _ := strings.Cut(e.Name(), tempSuffix+".")
		if pid, err := strconv.Atoi(writer); err == nil && strings.HasPrefix(name+".", "."+filepath.Base(path)+".") && ended(pid) {
			_ = os.Remove(filepath.Join(filepath.Dir(path), e.Name()))
		}
	}
}
