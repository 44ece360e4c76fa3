package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// LockName is the lock file in a locked folder. It is a file, not the folder itself,
// because only that excludes other machines on NFS.
const LockName = ".lock"

const unknownHolder = "another process, perhaps on another machine"

// LockTimeout is how long a run waits for another to finish with a folder.
var LockTimeout = 5 * time.Minute

// A Lock is held on a folder until Release.
type Lock struct {
	// file is the lock file. The folder is locked as well, since a reader that finds no
	// lock file may not make one.
	file, folder *os.File
	// made lists what taking the lock created, so that a run that writes nothing leaves nothing.
	made   []string
	absent bool
}

// Acquire locks a folder to read it, or else to write it. For that it also finishes an interrupted transaction.
func Acquire(dir string, readOnly bool) (*Lock, error) {
	if readOnly {
		return Shared(dir)
	}
	l, err := Exclusive(dir)
	if err != nil {
		return nil, err
	}
	if err := Recover(dir); err != nil {
		l.Release()
		return nil, err
	}
	return l, nil
}

// Exclusive locks a folder for writing, and makes it (private) if it is absent.
func Exclusive(dir string) (*Lock, error) {
	l := &Lock{}
	err := l.takeIn(dir, filepath.Join(dir, LockName))
	if err == nil {
		err = l.takeFolder(dir, syscall.LOCK_EX)
	}
	if err != nil {
		l.Release()
		return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
	}
	return l, nil
}

// ExclusiveFile locks one file, by whichever path it is reached, and clears away what
// killed writers left of it. Release leaves no lock file.
func ExclusiveFile(path string) (*Lock, error) {
	target := Real(path)
	name := temp(target) + LockName
	l := &Lock{}
	switch err := l.takeIn(filepath.Dir(target), name); {
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		return l, nil // Such a folder can still serve a run with no change.
	case err != nil:
		l.Release()
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	}
	// The lock file goes even if a killed holder made it, and only once: the next may be another's.
	if !slices.Contains(l.made, name) {
		l.made = append(l.made, name)
	}
	sweep(target, func(int) bool { return true })
	return l, nil
}

// takeIn makes dir if it is absent, and takes the lock file there.
func (l *Lock) takeIn(dir, path string) error {
	for try := 0; ; try++ {
		made, err := mkdirs(dir, 0o700, nil)
		if l.made = append(l.made, made...); err == nil {
			err = l.take(path)
		}
		// A holder that wrote nothing takes its lock file or folder away, and we start again.
		if !errors.Is(err, fs.ErrNotExist) || try == 1000 {
			return err
		}
	}
}

func (l *Lock) take(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	created := err == nil
	if errors.Is(err, fs.ErrExist) {
		if f, err = os.OpenFile(path, os.O_RDWR, 0); err != nil {
			f, err = os.Open(path) // A read-only folder can still serve a run with no change.
		}
	}
	if err != nil {
		return err
	}
	if err := wait(f, syscall.LOCK_EX); err != nil {
		return err
	}
	held, err := f.Stat()
	if named, statErr := os.Stat(path); err != nil || statErr != nil || !os.SameFile(held, named) {
		Unlock(f)
		return fs.ErrNotExist
	}
	if l.file = f; created {
		l.made = append(l.made, path)
	}
	return nil
}

func (l *Lock) takeFolder(dir string, how int) error {
	f, err := os.Open(dir)
	if err != nil {
		return nil //nolint:nilerr // A folder may be closed to listing, and then the lock file must do.
	}
	err = wait(f, how)
	if _, refused := errors.AsType[syscall.Errno](err); refused {
		return nil // So must it on NFS, which locks only files.
	}
	if err == nil {
		l.folder = f
	}
	return err
}

// Shared waits until no writer has the folder, and keeps writers out. It creates nothing.
func Shared(dir string) (*Lock, error) {
	l := &Lock{}
	_, err := os.Stat(dir)
	if l.absent = errors.Is(err, fs.ErrNotExist); l.absent {
		return l, nil
	}
	f, err := os.Open(filepath.Join(dir, LockName))
	if err == nil {
		err = wait(f, syscall.LOCK_SH)
		l.file = f
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = l.takeFolder(dir, syscall.LOCK_SH)
	}
	if err != nil {
		l.Release()
		return nil, fmt.Errorf("cannot lock %s: %w", dir, err)
	}
	return l, nil
}

// Absent reports whether there was no folder to lock. Whatever is there by now may be half written.
func (l *Lock) Absent() bool { return l.absent }

// wait takes the lock on f, or closes f and says why not.
func wait(f *os.File, how int) error {
	got, fd := make(chan error, 1), int(f.Fd())
	go func() {
		err := syscall.Flock(fd, how)
		for errors.Is(err, syscall.EINTR) {
			err = syscall.Flock(fd, how)
		}
		got <- err
	}()
	select {
	case err := <-got:
		if err != nil {
			_ = f.Close()
		}
		return err
	case <-time.After(LockTimeout):
		err := fmt.Errorf("it is still held after %s by %s; let that finish, or end it, and run again", LockTimeout, holder(f))
		go func() { <-got; Unlock(f) }()
		return err
	}
}

// Keep makes the folder and its lock file permanent. Call it before writing there.
func (l *Lock) Keep() error {
	made := l.made
	l.made = nil
	return syncAll(parents(made))
}

// Release gives the lock up. Without Keep, it also removes what taking the lock created.
func (l *Lock) Release() {
	for _, path := range slices.Backward(l.made) {
		_ = os.Remove(path) // This fails, rightly, on a folder that another run has filled.
	}
	Unlock(l.folder)
	Unlock(l.file)
	*l = Lock{}
}

// Unlock ends the lock on f, which may be nil, and closes it. Closing alone is not enough:
// a child process that is just starting has a copy of every descriptor, and with it the lock.
func Unlock(f *os.File) {
	if f != nil {
		_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
		_ = f.Close()
	}
}
