package modules_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/stubs"
	"github.com/certwright/certwright/modules"
	"github.com/certwright/certwright/modules/podsecurity"
)

var update = flag.Bool("update", false, "rewrite the stubs and the routing")

func TestStubsAndRoutingMatchTheModules(t *testing.T) {
	files, err := stubs.Files(append(modules.All(), podsecurity.Module))
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir("..")
	for path, content := range files {
		if *update {
			err = os.WriteFile(path, []byte(content), 0o644)
		}
		if have, _ := os.ReadFile(path); err != nil || string(have) != content {
			t.Errorf("%s is out of date; run make docs (%v)", path, err)
		}
	}
	present, _ := filepath.Glob("plugins/modules/*.py")
	for _, path := range present {
		if have, _ := os.ReadFile(path); files[path] == "" && strings.HasPrefix(string(have), stubs.Notice) {
			t.Errorf("%s belongs to no module; remove it", path)
		}
	}
}
