package report

import (
	"errors"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/change"
)

const odd = `<b>"z"\`

func renderRun(t *testing.T, format string, result *site.Result, err error) string {
	t.Helper()
	job := &site.Job{Diff: true, Inventory: &inventory.Inventory{Groups: map[string][]string{"all": {odd, "b", "a", "c"}}}}
	var out strings.Builder
	if err := NewRun(job, result, err).Write(&out, format, Style{}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func mixed() *site.Result {
	return &site.Result{Warnings: []string{"careful"}, Hosts: map[string]*site.HostResult{
		odd: {Failed: true, Msg: "disk\x1b[2J full"},
		"a": {Unreachable: true, Msg: "a is unreachable: timed out"},
		"b": {Changed: true, Facts: map[string]any{"pki_restart_needed": true, "pki_restart_services": []string{"etcd"}}, Changes: []change.Change{
			{Path: "/p/server.crt", Action: change.Replace, Reason: change.Names, Detail: "+lb", Before: "old\n", After: "new\n"},
			{Path: "/p/a.key", Action: change.Chmod, Reason: change.Mode},
		}},
		"c": {Facts: map[string]any{"pki_restart_needed": false}},
	}}
}

func TestTableOfARun(t *testing.T) {
	want := odd + `
  failed: disk\x1b[2J full

b
  replace  /p/server.crt  names, +lb
           - old
           + new
  chmod    /p/a.key       mode

a
  unreachable: timed out

warning: careful
Done: 1 host changed, 1 unchanged, 1 failed, 1 unreachable.
Failed: ` + odd + `
Unreachable: a
b needs etcd restarted: run certwright renew
`
	if got := renderRun(t, "table", mixed(), nil); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestNamesStayText(t *testing.T) {
	for format, want := range map[string]string{
		"html":       `<h2>&lt;b&gt;&#34;z&#34;\</h2>`,
		"prometheus": `certwright_run_host_success{host="<b>\"z\"\\"} 0`,
		"json":       `"<b>\"z\"\\": {`,
	} {
		if got := renderRun(t, format, mixed(), nil); !strings.Contains(got, want) {
			t.Errorf("%s lacks %s:\n%s", format, want, got)
		}
	}
}

func TestAStoppedRunNeverLooksFine(t *testing.T) {
	for format, want := range map[string]string{"html": "no CA", "prometheus": "certwright_run_success 0", "json": `"failed": true`, "table": ""} {
		if got := renderRun(t, format, nil, errors.New("no CA")); !strings.Contains(got, want) || strings.Contains(got, "No changes") {
			t.Errorf("%s:\n%s", format, got)
		}
	}
}
