package disk

import (
	"os"
	"syscall"
	"testing"
	"time"
)

// Between fork and exec a child has a copy of every descriptor, as dup makes one.
func TestReleaseEndsALockWhoseDescriptorsWereCopied(t *testing.T) {
	defer func(limit time.Duration) { LockTimeout = limit }(LockTimeout)
	LockTimeout = 5 * time.Second
	dir := t.TempDir()
	for _, take := range []func(string) (*Lock, error){Exclusive, Shared, Exclusive} {
		lock, err := take(dir)
		if err != nil {
			t.Fatal(err)
		}
		if err := lock.Keep(); err != nil {
			t.Fatal(err)
		}
		for _, f := range []*os.File{lock.file, lock.folder} {
			inherited, err := syscall.Dup(int(f.Fd()))
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = syscall.Close(inherited) })
		}
		lock.Release()
	}
}
