package roles

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEveryVariableThatTheCodeReadsIsDocumented(t *testing.T) {
	sources, _ := filepath.Glob("../internal/*/*.go")
	// The playbook user_kubeconfig has no role, so its page lists its variables.
	page, err := os.ReadFile("../docs/user-kubeconfig.md")
	if err != nil {
		t.Fatal(err)
	}
	documented := append(Variables(), regexp.MustCompile(`pki_user\w*`).FindAllString(string(page), -1)...)
	literal, found := regexp.MustCompile(`"(pki_\w+)"`), 0
	for _, source := range slices.DeleteFunc(sources, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		text, err := os.ReadFile(source)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range literal.FindAllStringSubmatch(string(text), -1) {
			if found++; !slices.Contains(documented, match[1]) {
				t.Errorf("%s uses %s, which no role's meta/argument_specs.yml names", source, match[1])
			}
		}
	}
	if found == 0 {
		t.Error("the sources were not found")
	}
}
