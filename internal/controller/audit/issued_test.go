package audit_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

func TestWhatAModuleIssuedIsInTheReport(t *testing.T) {
	t.Parallel()
	c := served(t, "etcd")
	args := must(json.Marshal(moduletest.Args{"ca_path": c.CADir, "name": "outsider", "profiles": []string{"client"}, "valid_for": "20d"}))
	must(c.Call(t.Context(), "localhost", "etcd_cert", args))
	c.audit()
	c.Vars["pki_audit_warning"] = "21d"
	c.audit("warning expiring localhost client.crt")
}

func TestOnlyWhatShouldBeRenewedIsAFinding(t *testing.T) {
	now, dir := time.Now(), &wire.Overview{View: &plan.View{}}
	add := func(file string, user bool, life, left time.Duration) {
		dir.Issued = append(dir.Issued, cadir.Entry{Host: "x", File: "/" + file + ".crt", User: user, Time: now.Add(left - life), NotAfter: now.Add(left)})
	}
	add("fresh", false, pki.Year, 300*pki.Day)
	add("daily", false, pki.Day, 20*time.Hour)
	add("due", false, pki.Year, 20*pki.Day)
	add("ended", false, pki.Year, -pki.Day)
	add("forgotten", false, pki.Year, -90*pki.Day)
	add("shift", true, 8*time.Hour, time.Minute)
	add("robot", true, pki.Year, 3*pki.Day)
	add("left", true, pki.Year, -pki.Day)
	r := audit.Judge(&audit.Cluster{Cluster: &config.Cluster{Layout: layout.All()[0], CAHost: "ca"}, Directory: dir, Now: now, Limits: judge.Limits{Warning: 30 * pki.Day, Critical: 7 * pki.Day}})
	var got []string
	for _, c := range r.Certificates {
		found := slices.ContainsFunc(r.Findings, func(f finding.Finding) bool { return f.Path == c.Path })
		got = append(got, fmt.Sprint(filepath.Base(c.Path), " ", c.Status, " ", found))
	}
	slices.Sort(got)
	if want := []string{"daily.crt ok false", "due.crt warning true", "ended.crt critical true", "fresh.crt ok false", "robot.crt critical true", "shift.crt ok false"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
