package files

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/disk"
)

const (
	markFile    = "mark"
	maxMarkSize = 64
)

// places names each folder of the host's certificates by the running kernel, and by the
// inode of the folder or of its nearest parent that exists. Machines that were cloned from
// a disk differ in that. Those that were cloned while running do not, so it is no proof.
func places(w *layout.Want) map[string]string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Without it, more hosts look alike.
	found := map[string]string{}
	for it := range w.All() {
		dir := filepath.Dir(it.Path)
		if it.Cert == nil || found[dir] != "" {
			continue
		}
		for at, rest := dir, ""; ; at, rest = filepath.Dir(at), filepath.Join(filepath.Base(at), rest) {
			var info syscall.Stat_t
			if err := syscall.Stat(at, &info); err == nil {
				found[dir] = pki.Sum(fmt.Appendln(nil, boot, info.Dev, info.Ino, rest))[:16]
				break
			} else if at == filepath.Dir(at) {
				break
			}
		}
	}
	return found
}

// mark leaves a text in the state folder, and returns its path.
func (s *state) mark(text string) (string, error) {
	if err := s.claim(); err != nil {
		return "", err
	}
	return s.path(markFile), disk.WriteFile(disk.File{Path: s.path(markFile), Data: []byte(text), Mode: 0o600})
}

// readMarks returns the digest of each mark that this host can see.
func readMarks(paths []string) (sums []string) {
	for _, path := range paths {
		if filepath.Base(path) != markFile {
			continue
		}
		if data, _, err := disk.Read(path, maxMarkSize); err == nil {
			sums = append(sums, pki.Sum(data))
		}
	}
	return sums
}
