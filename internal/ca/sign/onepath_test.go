package sign_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A second signer would miss the revocations, the ledger, or a failure of a key that is in no file.
func TestNoOtherPackageSigns(t *testing.T) {
	signs := regexp.MustCompile(`\.(CrossSign|SignCRL)\(|pki\.New(Named)?CA\(|\b(ca|CA)\.(Issue|Renew)\(|x509\.Create(Certificate|RevocationList)\(`)
	repository := os.DirFS("../../..")
	var packages []string
	for _, top := range []string{"cmd", "internal", "modules"} {
		err := fs.WalkDir(repository, top, func(path string, _ fs.DirEntry, err error) error {
			if dir := filepath.Dir(path); err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") && !strings.HasSuffix(dir, "test") {
				var text []byte
				if text, err = fs.ReadFile(repository, path); signs.Match(text) && !slices.Contains(packages, dir) {
					packages = append(packages, dir)
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if want := []string{"internal/ca/sign", "internal/core/pki"}; !slices.Equal(packages, want) {
		t.Errorf("%q sign, and only %q may", packages, want)
	}
}
