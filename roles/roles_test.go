package roles

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	project = os.DirFS("..")
	// facts are what the roles set. Their descriptions name them, and no option does.
	facts = map[string]bool{"pki_changed": true, "pki_restart_needed": true, "pki_restart_services": true, "pki_discovery_hash": true, "pki_audit_status": true}
)

// declared returns the variables that have an entry of their own. A mention in another's is not enough.
func declared(t *testing.T) map[string]bool {
	names := map[string]bool{}
	for _, file := range must(fs.Glob(specs, "*/meta/argument_specs.yml")) {
		var role struct {
			Entries map[string]struct {
				Options map[string]struct{ Description any }
			} `yaml:"argument_specs"`
		}
		if err := yaml.Unmarshal(must(specs.ReadFile(file)), &role); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		for _, entry := range role.Entries {
			for name, option := range entry.Options {
				names[name] = names[name] || option.Description != nil
			}
		}
	}
	return names
}

// used returns, for each variable that the product's Go code spells as a string, a file that does.
func used(t *testing.T) map[string]string {
	files, literal := map[string]string{}, regexp.MustCompile(`"(pki_\w+)"`)
	for _, top := range []string{"cmd", "internal", "modules"} {
		err := fs.WalkDir(project, top, func(file string, _ fs.DirEntry, err error) error {
			if err == nil && path.Ext(file) == ".go" && !strings.HasSuffix(file, "_test.go") && !strings.HasSuffix(path.Dir(file), "test") {
				for _, match := range literal.FindAllStringSubmatch(string(must(fs.ReadFile(project, file))), -1) {
					files[match[1]] = file
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func TestTheCodeReadsJustTheVariablesThatAreDeclared(t *testing.T) {
	declared, used := declared(t), used(t)
	for name, file := range used {
		if !declared[name] && !facts[name] && name != "pki_hosts" { // That is a group.
			t.Errorf("%s uses %s, which no role's meta/argument_specs.yml declares and describes", file, name)
		}
	}
	for name := range declared {
		if strings.HasPrefix(name, "pki_") && used[name] == "" {
			t.Errorf("%s is declared, and no code reads it", name)
		}
	}
}
