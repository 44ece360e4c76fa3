package launch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// The binary of these tests is a script that reports its platform and its arguments.
func TestMain(m *testing.M) {
	bin, err := os.MkdirTemp("", "launch")
	for _, platform := range []string{Native, "linux-amd64", "linux-arm64"} {
		for name, kind := range map[string]string{Main: "", Node: "node-"} {
			script := fmt.Sprintf("#!/bin/sh\n[ $1 = version ] || echo \"${CERTWRIGHT_FRAME:+certwright-launch: result }{\\\"%s\\\":$(cat)}\"\n", kind+platform)
			err = errors.Join(err, os.MkdirAll(filepath.Join(bin, platform), 0o700), os.WriteFile(filepath.Join(bin, platform, name), []byte(script), 0o700))
		}
	}
	if err = errors.Join(err, os.Setenv(binDirVariable, bin)); err != nil {
		panic(err)
	}
	status := m.Run()
	_ = os.RemoveAll(bin)
	os.Exit(status)
}

// A shell is a host. Its login script greets, and its tools may be replaced.
type shell struct {
	t          *testing.T
	cache, bin string
	path       string
	mu         sync.Mutex
	commands   int
}

func newShell(t *testing.T) *shell {
	return &shell{t: t, cache: filepath.Join(t.TempDir(), `it's a "$cache"`), bin: t.TempDir()}
}

func (s *shell) exec(ctx context.Context, command string, stdin []byte) ([]byte, []byte, error) {
	s.mu.Lock()
	s.commands++
	s.mu.Unlock()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", `printf 'Welcome {"to":\nthis host'; `+command+`; echo '{"event":"logout"}'`)
	cmd.Env = []string{"PATH=" + cmp.Or(s.path, s.bin+":"+os.Getenv("PATH"))}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(stdin), &stdout, &stderr
	_ = cmd.Run()
	return stdout.Bytes(), stderr.Bytes(), nil
}

func (s *shell) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shell) tool(name, script string) {
	s.must(os.WriteFile(filepath.Join(s.bin, name), []byte("#!/bin/sh\n"+script), 0o700))
}

func (s *shell) expect(want string) {
	s.t.Helper()
	s.expectOf("module", want)
}

func (s *shell) expectOf(module, want string) {
	s.t.Helper()
	out, err := Host{Exec: s.exec, CacheDir: s.cache}.Call(s.t.Context(), module, []byte("7"))
	if got := fmt.Sprint(string(out), err); !strings.Contains(got, want) {
		s.t.Errorf("got %s, want %s", got, want)
	}
}

func (s *shell) cached() []string {
	entries, err := os.ReadDir(s.cache)
	s.must(err)
	paths := make([]string, len(entries))
	for i, entry := range entries {
		paths[i] = filepath.Join(s.cache, entry.Name())
	}
	return paths
}

const ran = `{"` + Native + `":7}`

func TestAWarmCacheTakesOneCommand(t *testing.T) {
	s := newShell(t)
	for _, want := range []int{3, 4} {
		if s.expect(ran); s.commands != want {
			t.Errorf("%d commands so far, want %d", s.commands, want)
		}
	}
}

func TestAHostGetsOnlyTheBinaryThatItNeeds(t *testing.T) {
	const ranNode = `{"node-` + Native + `":7}`
	member, caHost := newShell(t), newShell(t)
	member.expectOf("node.survey", ranNode)
	caHost.expectOf("ca.describe", ran)
	caHost.expectOf("node.survey", ran)
	if len(member.cached()) != 1 || len(caHost.cached()) != 1 {
		t.Errorf("the caches hold %q and %q", member.cached(), caHost.cached())
	}
	member.expectOf("ca.describe", ran)

	// A node's binary never takes the name of a damaged whole one.
	caHost.must(os.WriteFile(caHost.cached()[0], []byte("\x7fELF\x00\x00"), 0o700))
	caHost.expectOf("node.survey", ranNode)
	caHost.expectOf("ca.describe", ran)
}

func TestHostsMayFillOneCacheAtOnce(t *testing.T) {
	s := newShell(t)
	var hosts sync.WaitGroup
	for range 12 {
		hosts.Go(func() { s.expect(ran) })
	}
	if hosts.Wait(); len(s.cached()) != 1 {
		t.Errorf("the cache holds %q", s.cached())
	}
}

func TestEachMachineGetsItsOwnBinary(t *testing.T) {
	s := newShell(t)
	for machine, want := range map[string]string{
		"Linux x86_64": `{"linux-amd64":7}`, "Linux aarch64": `{"linux-arm64":7}`, "Linux riscv64": "this host is Linux riscv64",
	} {
		s.tool("uname", "echo "+machine)
		s.expect(want)
	}
}

func TestADamagedBinaryIsReplaced(t *testing.T) {
	s := newShell(t)
	s.expect(ran)
	for _, damaged := range []string{"", "\x7fELF\x00\x00"} {
		s.must(os.WriteFile(s.cached()[0], []byte(damaged), 0o700))
		s.expect(ran)
	}
}

func TestACutUploadLeavesNothing(t *testing.T) {
	s := newShell(t)
	s.tool("zstd", "echo '#!/bin/sh'")
	if s.expect("is incomplete"); len(s.cached()) != 0 {
		t.Errorf("the cache holds %q", s.cached())
	}
}

// The real zstd unpacks an upload in test/direct.
func TestAnUploadIsPackedForTheToolsThatAHostHas(t *testing.T) {
	for _, unpacker := range []string{"gzip", "cat"} {
		s := newShell(t)
		s.path = s.bin
		for _, name := range []string{"uname", "mkdir", "find", "mktemp", "rm", "wc", "chmod", "mv", "ls", "tail", "cat", unpacker} {
			path, err := exec.LookPath(name)
			s.must(err)
			s.tool(name, fmt.Sprintf(`echo %s >>'%s/ran'; exec %s "$@"`, name, s.bin, path))
		}
		s.expect(ran)
		if used, _ := os.ReadFile(s.bin + "/ran"); !strings.Contains(string(used), "mktemp\n"+unpacker+"\n") {
			t.Errorf("a host with %s ran %q", unpacker, used)
		}
	}
}

func TestOnlyOldVersionsAndOldUploadsArePruned(t *testing.T) {
	s := newShell(t)
	s.must(os.Mkdir(s.cache, 0o700))
	version := func(n int) string { return fmt.Sprintf("certwright-%016d-%s", n, Native) }
	stays := map[string]bool{version(1): true, version(2): true, version(3): false, "upload.12345678": false, "notes-of-an-operator": true}
	for i, name := range []string{version(1), version(2), version(3), "upload.12345678", "notes-of-an-operator"} {
		then := time.Now().Add(-time.Duration(i+1) * time.Hour)
		s.must(errors.Join(os.WriteFile(filepath.Join(s.cache, name), nil, 0o600), os.Chtimes(filepath.Join(s.cache, name), then, then)))
	}
	s.expect(ran)
	for name, want := range stays {
		if exists(s.cache, name) != want {
			t.Errorf("%s: kept is %v", name, !want)
		}
	}
}

func TestWhatOthersCouldWriteIsNeverRun(t *testing.T) {
	link := func(path string) error {
		return errors.Join(os.Rename(path, path+".real"), os.Symlink(path+".real", path))
	}
	for name, c := range map[string]struct {
		spoil func(path string) error
		want  string
	}{
		"a link":           {link, "symbolic link"},
		"open to a group":  {func(path string) error { return os.Chmod(path, 0o770) }, "written by other users"},
		"open to everyone": {func(path string) error { return os.Chmod(path, 0o707) }, "written by other users"},
	} {
		t.Run(name, func(t *testing.T) {
			folder, binary := newShell(t), newShell(t)
			folder.expect(ran)
			binary.expect(ran)
			folder.must(errors.Join(c.spoil(folder.cache), c.spoil(binary.cached()[0])))
			folder.expect(c.want)
			binary.expect(c.want)
		})
	}
	relative := newShell(t)
	relative.cache = "cache"
	relative.expect("is not an absolute path")
}
