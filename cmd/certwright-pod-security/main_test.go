package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"certwright-pod-security": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", RequireExplicitExec: true})
}

func TestKubernetesLibrariesStayOutOfTheHostsBinary(t *testing.T) {
	for binary, want := range map[string]bool{".": true, "../certwright": false} {
		out, err := exec.Command("go", "list", "-deps", binary).Output()
		if got := strings.Contains(string(out), "k8s.io/"); err != nil || got != want {
			t.Errorf("%s links Kubernetes' libraries: %t (%v)", binary, got, err)
		}
	}
}
