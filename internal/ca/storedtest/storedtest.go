// Package storedtest unpacks what the first release stored, so that tests can show that it
// still opens whole. testdata/README.md says what there is. Only tests import it.
package storedtest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/certwright/certwright/internal/controller/site/sitetest"
)

//go:embed testdata/format1
var archives embed.FS

// In the archives, these stand for what differs between tests.
const (
	storedDir      = "/stored"
	storedEndpoint = "127.0.0.1:7443"
	storedOwner    = `"owner":{"uid":0,"gid":0}`
)

// Lifetime is that of the stored leaves.
const Lifetime = "54750d"

// Vars are the variables with which the stored clusters were made, but for their endpoint.
func Vars() sitetest.Vars {
	return sitetest.Vars{"pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256", "pki_valid_for": Lifetime, "pki_ca_valid_for": "73000d", "pki_endpoints": []any{}}
}

// Load gives a cluster the archive's CA directory and hosts, and the variables to go with them.
func Load(t *testing.T, c *sitetest.Cluster, name string) {
	t.Helper()
	maps.Copy(c.Vars, Vars())
	endpoint := closedPort(t)
	c.Vars["pki_api_endpoint"] = endpoint
	unpack(t, name, c.Dir, storedEndpoint, endpoint)
}

// Unpack writes an archive into a new folder, which it returns.
func Unpack(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	unpack(t, name, dir)
	return dir
}

func unpack(t *testing.T, name, dir string, replacements ...string) {
	t.Helper()
	members := read(t, name)
	replacements = append(replacements, storedDir+"/", dir+"/", storedOwner, fmt.Sprintf(`"owner":{"uid":%d,"gid":%d}`, os.Getuid(), os.Getgid()))
	for _, m := range members {
		var state struct{ Root string }
		if path.Base(m.Name) == "state.json" && json.Unmarshal(m.data, &state) == nil {
			replacements = append(replacements, stateFolder(state.Root), stateFolder(dir+strings.TrimPrefix(state.Root, storedDir)))
		}
	}
	moved := strings.NewReplacer(replacements...).Replace
	for _, m := range members {
		to, mode := filepath.Join(dir, moved(m.Name)), m.FileInfo().Mode().Perm()
		switch m.Typeflag {
		case tar.TypeSymlink:
			must(t, os.Symlink(moved(m.Linkname), to))
		case tar.TypeDir:
			must(t, errors.Join(os.MkdirAll(to, mode), os.Chmod(to, mode)))
		default:
			must(t, errors.Join(os.WriteFile(to, []byte(moved(string(m.data))), mode), os.Chmod(to, mode)))
		}
	}
}

// stateFolder is the name under which format 1 keeps a host's state for one root.
func stateFolder(root string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(root)))[:16] }

type member struct {
	*tar.Header
	data []byte
}

func read(t *testing.T, name string) (members []member) {
	t.Helper()
	packed, err := archives.ReadFile("testdata/format1/" + name + ".tgz")
	must(t, err)
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	must(t, err)
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return members
		}
		must(t, err)
		data, err := io.ReadAll(archive)
		must(t, err)
		members = append(members, member{header, data})
	}
}

// closedPort returns an address that the test holds and that refuses connections.
func closedPort(t *testing.T) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	must(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(fd)
	must(t, err)
	bound, _ := address.(*syscall.SockaddrInet4)
	return fmt.Sprint("127.0.0.1:", bound.Port)
}

// Files returns the content of every regular file below dir, by relative path.
func Files(t *testing.T, dir string) map[string]string {
	t.Helper()
	files, tree := map[string]string{}, os.DirFS(dir)
	must(t, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		files[name] = string(data)
		return err
	}))
	return files
}

// LosesNothing fails the test unless, at its end, the CA directory has each private key and encryption
// configuration that it has now, in place or retired, and a ledger that begins with today's. The pairs
// that etcd_cert keeps for hosts do not count.
func LosesNothing(t *testing.T, caDir string) {
	t.Helper()
	before := Files(t, caDir)
	if before["ledger.jsonl"] == "" {
		t.Fatalf("%s has no ledger", caDir)
	}
	t.Cleanup(func() {
		after := Files(t, caDir)
		if !strings.HasPrefix(after["ledger.jsonl"], before["ledger.jsonl"]) {
			t.Error("the ledger has lost lines")
		}
		held := slices.Collect(maps.Values(after))
		for name, content := range before {
			secret := strings.Contains(content, "PRIVATE KEY") || strings.Contains(content, "EncryptionConfiguration")
			if secret && !strings.Contains(name, "hosts/") && !slices.Contains(held, content) {
				t.Errorf("what %s held is lost", name)
			}
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
