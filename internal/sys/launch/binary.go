package launch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
)

// Native is the platform that this process runs on.
const Native = runtime.GOOS + "-" + runtime.GOARCH

// The binaries that hosts are sent. Main can do all that Node does.
const (
	Main = "certwright"
	Node = "certwright-node"
)

const binDirVariable = "CERTWRIGHT_BIN_DIR"

// buildID names this build in the hosts' caches. The binaries for other platforms are
// built from the same sources, so they go by the same name.
var buildID = sync.OnceValues(func() (string, error) {
	self, err := ownBinary()
	if err != nil {
		return "", err
	}
	return contentHash(self)
})

func ownBinary() (string, error) {
	if dir := os.Getenv(binDirVariable); dir != "" {
		return filepath.Join(dir, Native, Main), nil
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(self)
}

// headSize is how much of a binary names it. Go's linker puts a hash of the whole program
// there, so that no run need read the other megabytes.
const headSize = 32 << 10

func contentHash(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	h := sha256.New()
	_, err = io.Copy(h, io.LimitReader(f, headSize))
	return hex.EncodeToString(h.Sum(nil)[:8]), err
}

// Binary returns the path of one of the collection's binaries for a platform such as
// "linux-arm64". They live in bin/<platform>/, or in $CERTWRIGHT_BIN_DIR/<platform>/ for
// a program that is not itself certwright. In a checkout they are built when out of date.
// Where there is no Node, as for macOS or beside a lone copy of certwright, Main stands in.
func Binary(ctx context.Context, name, platform string) (string, error) {
	if !slices.Contains([]string{Native, "linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"}, platform) {
		return "", fmt.Errorf("certwright does not run on %.40q", platform)
	}
	if dir := os.Getenv(binDirVariable); dir != "" {
		return filepath.Join(dir, platform, name), nil
	}
	self, err := ownBinary()
	if err != nil || name == Main && platform == Native {
		return self, err
	}

	here := filepath.Dir(self)
	for _, bin := range []string{here, filepath.Dir(here)} {
		if root := filepath.Dir(bin); filepath.Base(bin) == "bin" && exists(root, "go.mod") && exists(root, "internal/sys/launch/launch.sh") {
			return build(ctx, root, name, platform)
		}
		if exists(bin, platform, name) {
			return filepath.Join(bin, platform, name), nil
		}
	}
	if path := lent(filepath.Dir(here), name, platform); path != "" {
		return path, nil
	}
	// A Node that merely lies beside this binary may be left from another release.
	if platform == Native && name != Node && exists(here, name) {
		return filepath.Join(here, name), nil
	}
	if name == Node {
		return Binary(ctx, Main, platform)
	}
	return "", fmt.Errorf("there is no %s for %s; install all of this release's collections, or copy it from the release's bin/%[2]s to %s", name, platform, filepath.Join(here, platform))
}

// lent returns a binary of another collection of the same release, or "". On Galaxy, each
// platform is a collection of its own, and Ansible installs them side by side.
func lent(bin, name, platform string) string {
	ours, _ := os.ReadFile(filepath.Join(bin, "sources")) // Only an installed release has it.
	for _, collection := range []string{"kube", "kube_" + strings.ReplaceAll(platform, "-", "_")} {
		other := filepath.Join(bin, "../..", collection, "bin")
		if theirs, err := os.ReadFile(filepath.Join(other, "sources")); err == nil && bytes.Equal(ours, theirs) && exists(other, platform, name) {
			return filepath.Join(other, platform, name)
		}
	}
	return ""
}

func exists(path ...string) bool {
	_, err := os.Stat(filepath.Join(path...))
	return err == nil
}

func build(ctx context.Context, root, name, platform string) (string, error) {
	for _, target := range [][2]string{{Main, Native}, {name, platform}} {
		cmd := exec.CommandContext(ctx, "/bin/sh", filepath.Join(root, "scripts", "build.sh"), target[0], target[1])
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("cannot build %s for %s: %w: %s", target[0], target[1], err, bytes.TrimSpace(out))
		}
	}
	if name == Main || name == Node {
		// Another version must not enter a host's cache under this one's name.
		fresh, err := contentHash(filepath.Join(root, "bin", Native, Main))
		if id, _ := buildID(); err != nil || id != fresh {
			return "", fmt.Errorf("this binary is older than the sources in %s; run make build, then try again", root)
		}
	}
	return filepath.Join(root, "bin", platform, name), nil
}
