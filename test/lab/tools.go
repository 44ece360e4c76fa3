package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Versions for [Lab.Tool] and [Lab.Ansible]. AnyVersion takes whichever is installed.
const (
	AnyVersion    = ""
	AnsibleOldest = "2.14"
	AnsibleNewest = "newest"
	KubeNewest    = "1.34"
	Kube124       = "1.24.3"
	Kube125       = "1.25.3"
)

var checkout = sync.OnceValues(func() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != "/"; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "scripts/tools.sh")) {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("run this inside certwright's checkout"), err)
})

// Checkout returns the absolute form of a path in the repository.
func (l *Lab) Checkout(path ...string) string {
	l.t.Helper()
	root, err := checkout()
	l.check(err)
	return filepath.Join(append([]string{root}, path...)...)
}

var tools sync.Map // name@version → func() (string, error)

// Tool returns the path of a program, which scripts/tools.sh installs if need be.
func (l *Lab) Tool(name string, version ...string) string {
	l.t.Helper()
	spec := strings.TrimSuffix(name+"@"+strings.Join(version, ""), "@")
	script := l.Checkout("scripts/tools.sh")
	find, _ := tools.LoadOrStore(spec, sync.OnceValues(func() (string, error) {
		cmd := exec.Command(script, spec)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		return strings.TrimSpace(string(out)), err
	}))
	path, err := find.(func() (string, error))()
	if err != nil {
		l.t.Fatalf("lab: no %s: %v", spec, err)
	}
	return path
}

var build = sync.OnceValue(func() error {
	root, err := checkout()
	if err != nil || os.Getenv("LAB_BUILT") != "" {
		return err
	}
	// go test runs packages side by side, and each gets here.
	cmd := exec.Command("flock", root, "make", "-s", "-C", root, "build")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make build: %w\n%s", err, out)
	}
	return nil
})

// Binary returns the path of bin/certwright. The first call runs "make build",
// unless LAB_BUILT says that this was done.
func (l *Lab) Binary() string {
	l.t.Helper()
	l.check(build())
	return l.Checkout("bin/certwright")
}
