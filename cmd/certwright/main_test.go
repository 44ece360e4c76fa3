package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/certwright/certwright/internal/ansible/dispatch"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"certwright": main})
}

// TestScripts runs testdata/*.txtar. One of them: go test ./cmd/certwright -run Scripts/usage
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}

func TestCollectionHasTheBinarysVersion(t *testing.T) {
	galaxy, err := os.ReadFile("../../galaxy.yml")
	if err != nil || !strings.Contains(string(galaxy), "\nversion: "+dispatch.Version+"\n") {
		t.Errorf("galaxy.yml does not have version %s (%v)", dispatch.Version, err)
	}
}
