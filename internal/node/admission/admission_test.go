package admission

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/wire"
)

// serverOf reads "PROGRAM DIR". A folder that ends like the usual one is part of a whole host.
func serverOf(ts *testscript.TestScript, args []string) Server {
	l, err := layout.Get(args[0])
	ts.Check(err)
	dir := ts.MkAbs(args[1])
	return ServerOf(layout.For(l.Resolve(layout.Host{Name: "a", Roles: layout.ControlPlane, Root: strings.TrimSuffix(dir, l.Config) + l.Root, Config: dir})), "")
}

// apply is the scripts' command "apply PROGRAM DIR MINOR LEVEL". It makes the edits and
// prints their paths, and checks that nothing is left to do afterwards.
func apply(ts *testscript.TestScript, negated bool, args []string) {
	minor, err := strconv.Atoi(args[2])
	ts.Check(err)
	server := serverOf(ts, args)
	wanted := wire.AdmissionDefault{Level: args[3], Minor: minor, Exempt: []string{"kube-system"}}
	edits, err := Plan(server, wanted)
	if negated != (err != nil) {
		ts.Fatalf("got error %v", err)
	}
	if err != nil {
		_, _ = ts.Stderr().Write([]byte(err.Error()))
		return
	}
	for _, e := range edits {
		ts.Check(os.MkdirAll(filepath.Dir(e.Path), 0o700))
		if ts.Check(os.WriteFile(e.Path, e.Data, 0o600)); e.Remove {
			ts.Check(os.Remove(e.Path))
		}
		_, _ = ts.Stdout().Write([]byte(e.Path + "\n"))
	}
	_, _ = ts.Stdout().Write(nil)
	if again, err := Plan(server, wanted); err != nil || len(again) > 0 {
		ts.Fatalf("a second plan has %d edits (%v)", len(again), err)
	}
}

// inspect is "inspect PROGRAM DIR", which prints the findings.
func inspect(ts *testscript.TestScript, _ bool, args []string) {
	findings, err := Inspect(serverOf(ts, args))
	ts.Check(err)
	ts.Check(json.NewEncoder(ts.Stdout()).Encode(findings))
}

// expand is "expand FILE", for files that name $WORK or, as ^M, a carriage return.
func expand(ts *testscript.TestScript, _ bool, args []string) {
	text := strings.NewReplacer("$WORK", ts.Getenv("WORK"), "^M", "\r", "^BOM", "\ufeff").Replace(ts.ReadFile(args[0]))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

func TestScripts(t *testing.T) {
	commands := map[string]func(*testscript.TestScript, bool, []string){"apply": apply, "expand": expand, "inspect": inspect}
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: commands})
}

func TestRancherChange(t *testing.T) {
	got := wire.AdmissionDefault{Level: "restricted", Minor: 24, Exempt: []string{"kube-system"}}.RancherChange("")
	for _, want := range []string{"\nconfiguration:\n  defaults:\n    enforce: restricted\n", "- kube-system\n", "TemplateName: certwright-default"} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in\n%s", want, got)
		}
	}
	got = wire.AdmissionDefault{Level: "restricted", Minor: 24}.RancherChange("/etc/site.yaml")
	if !strings.Contains(got, "/etc/site.yaml") || !strings.Contains(got, "name: PodSecurity") || strings.Contains(got, "TemplateName") {
		t.Errorf("with a file in use:\n%s", got)
	}
}

func TestTheExampleIsWhatAServerGets(t *testing.T) {
	for _, d := range []wire.AdmissionDefault{{Level: "baseline", Minor: 24, Exempt: []string{"kube-system"}}, {Level: "restricted", Minor: 25}} {
		edits, err := Plan(Server{Program: "k3s", Dir: t.TempDir()}, d)
		if err != nil {
			t.Fatal(err)
		}
		if got := string(edits[0].Data); got != d.Example()+"\n" {
			t.Errorf("a server gets\n%s\nand the example is\n%s", got, d.Example())
		}
	}
}
