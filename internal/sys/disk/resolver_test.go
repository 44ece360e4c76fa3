package disk

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAResolverAgreesWithReal(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "a/b"), 0o700); err != nil {
		t.Fatal(err)
	}
	for link, target := range map[string]string{"deep": "a/b", "a/b/up": "../..", "dangling": "a/none/file", "absolute": filepath.Join(dir, "deep")} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	links := Resolver{}
	for _, name := range []string{"", ".", "..", "../x", "a", "a/b/new", "deep", "deep/", "deep/new/file", "deep/..", "deep/up/a", "dangling", "dangling/below", "absolute/up/deep"} {
		for _, path := range []string{name, dir + "/" + name} {
			if got, want := links.Real(path), Real(path); got != want {
				t.Errorf("%q leads to %s, not to %s", path, want, got)
			}
		}
	}
}
