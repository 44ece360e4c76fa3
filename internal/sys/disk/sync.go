package disk

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sync/errgroup"
)

const (
	// manyFiles is the count from which one sync of the file system is cheaper than one per file.
	manyFiles = 200
	// ioWorkers lets the file system fold several syncs into one commit.
	ioWorkers = 8
)

// each runs do for 0..n-1 on a few goroutines and returns the first error.
func each(n int, do func(i int) error) error {
	var g errgroup.Group
	for w := range min(n, ioWorkers) {
		g.Go(func() error {
			for i := w * n / min(n, ioWorkers); i < (w+1)*n/min(n, ioWorkers); i++ {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}

func parents(paths []string) []string {
	dirs := make([]string, len(paths))
	for i, p := range paths {
		dirs[i] = filepath.Dir(p)
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// syncAll makes the files or folders durable.
func syncAll(paths []string) error {
	if len(paths) >= manyFiles && runtime.GOOS == "linux" {
		return syncFileSystems(paths)
	}
	return each(len(paths), func(i int) error { return withFile(paths[i], (*os.File).Sync) })
}

func withFile(path string, sync func(*os.File) error) error {
	return step("sync", path, func() error {
		f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // As in createNew.
		if err != nil {
			return err
		}
		defer f.Close()
		return sync(f)
	})
}
