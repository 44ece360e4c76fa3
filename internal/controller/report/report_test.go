package report

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/finding"
)

const hostile = "</script><b>\"\\{{data}}\n\x1b[2J\u202e"

func render(t *testing.T, r *finding.Report, format string) string {
	var out strings.Builder
	r.Finish()
	if err := Write(&out, r, format, Style{}); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestTableIsWorstFirst(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	r := &finding.Report{
		Time: now, Hosts: []finding.Host{{Name: "a", Answered: true}, {Name: "b"}},
		Findings: []finding.Finding{
			{Host: "a", Path: "/k", Severity: finding.Warning, Reason: "mode", Message: "loose", Fix: "mend"},
			{Host: "b", Path: "", Severity: finding.Unknown, Reason: finding.Unreachable, Message: "down", Fix: ""},
			{Host: "a", Path: "/x", Severity: finding.Critical, Reason: "expired", Message: "gone", Fix: "mend"},
		},
		Certificates: []finding.Certificate{
			{Host: "a", Path: "/ca", Status: finding.OK, Kind: finding.CA, Expires: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)},
			{Host: "a", Path: "/x", Status: finding.Critical, Kind: finding.Leaf, Expires: now.AddDate(0, 0, -3)},
		},
	}
	const want = `CRITICAL: 1 critical, 1 unknown, 1 warning; 2 certificates on 1 of 2 hosts; the first expired 3 days ago

SEVERITY  HOST  PATH  REASON       FIX  FINDING
critical  a     /x    expired      [1]  gone
unknown   b     -     unreachable  -    down
warning   a     /k    mode         [1]  loose

[1] mend

STATUS    HOST  CERTIFICATE  EXPIRES     LEFT        KIND  KEY  SUBJECT
critical  a     /x           2029-12-29  -3 days     leaf  -    -
ok        a     /ca          9999-01-01  7974 years  ca    -    -
`
	if got := render(t, r, "table"); got != want {
		t.Errorf("got\n%s", got)
	}
	if r.Status.ExitStatus() != 2 || r.Hosts[1].Status.ExitStatus() != 3 {
		t.Errorf("statuses %s and %s", r.Status, r.Hosts[1].Status)
	}
}

func TestTextStaysText(t *testing.T) {
	r := &finding.Report{
		Cluster: hostile, Basis: hostile, Hosts: []finding.Host{{Name: hostile}}, Certificates: []finding.Certificate{{Subject: hostile, Part: hostile}},
		Findings: []finding.Finding{{Host: hostile, Path: hostile, Severity: finding.Warning, Reason: "mode", Message: hostile, Fix: hostile}},
	}
	if table := render(t, r, "table"); strings.ContainsAny(table, "\x1b\u202e") || strings.Contains(table, "}}\n") {
		t.Errorf("table: %q", table)
	}
	if page := render(t, r, "html"); strings.Contains(page, "<b>") || strings.Count(page, "</script>") != 2 {
		t.Error("the page took a name for markup")
	}
	if page := render(t, r, "html"); !strings.Contains(page, "<script>"+pageJS+"</script>") || !strings.Contains(page, "<style>"+pageCSS+"</style>") {
		t.Error("the script or the style is not what the page's policy allows")
	}
	var back finding.Report
	if err := json.Unmarshal([]byte(render(t, r, "json")), &back); err != nil || back.Findings[0] != r.Findings[0] {
		t.Errorf("JSON: %v, %v", back.Findings, err)
	}
	if empty := render(t, &finding.Report{}, "json"); strings.Contains(empty, "null") {
		t.Errorf("an empty list is null: %s", empty)
	}
}
