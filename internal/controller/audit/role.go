package audit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/sys/clock"
	"github.com/certwright/certwright/internal/sys/disk"
)

// shownFindings keeps a playbook's output short. The reports have them all.
const shownFindings = 40

// Audit is Examine for the role: it writes the reports on the controller, and then fails if told to.
func Audit(ctx context.Context, job *site.Job) (*site.Result, error) {
	refused := func(err error) (*site.Result, error) {
		return &site.Result{Document: finding.Refused(err, clock.Now(ctx))}, err
	}
	c, err := newCluster(job, Caller{Playbook: true})
	if err != nil {
		return refused(err)
	}
	v := c.Vars()
	dir, failOn := cmp.Or(config.ReadText(v, disk.ExpandHome, "pki_audit_dir"), "pki-audit"), cmp.Or(config.Read(v, parseFailOn, "pki_audit_fail_on"), finding.Unknown)
	sources, _ := v.Raw("pki_audit_inventory")
	list, _ := sources.([]any)
	for _, source := range list {
		c.Caller.Inventories = append(c.Caller.Inventories, fmt.Sprint(source))
	}
	if dir, err = filepath.Abs(dir); cmp.Or(v.Err, err) != nil {
		return refused(cmp.Or(v.Err, err))
	}
	r, err := c.examine(ctx, job)
	if err != nil {
		return refused(err)
	}

	result := &site.Result{Hosts: map[string]*site.HostResult{}, Report: report.Brief(r, shownFindings), Document: r}
	for _, h := range r.Hosts {
		result.Hosts[h.Name] = &site.HostResult{Facts: map[string]any{"pki_audit_status": h.Status}}
	}
	where := "check mode writes no reports"
	if !job.Check {
		if err := saveReports(r, dir, result); err != nil {
			return result, fmt.Errorf("%w; set pki_audit_dir", err)
		}
		where = "the reports are in " + dir
	}
	if failOn != never && r.Status.Compare(failOn) >= 0 {
		return result, fmt.Errorf("%s; %s. To go on regardless, set pki_audit_fail_on: never", r.Summary(), where)
	}
	result.Report = append(result.Report, "", strings.ToUpper(where[:1])+where[1:])
	return result, nil
}

const never finding.Severity = "never"

func parseFailOn(raw any) (finding.Severity, error) {
	s := finding.Severity(strings.ToLower(strings.TrimSpace(fmt.Sprint(raw))))
	if s == "false" {
		return never, nil
	}
	if !slices.Contains([]finding.Severity{finding.Warning, finding.Unknown, finding.Critical, never}, s) {
		return "", fmt.Errorf("%q is not one of warning, unknown, critical and never", s)
	}
	return s, nil
}

func saveReports(r *finding.Report, dir string, result *site.Result) error {
	for name, format := range map[string]string{"audit.json": "json", "audit.prom": "prometheus", "audit.html": "html"} {
		var text bytes.Buffer
		if err := report.Write(&text, r, format, report.Style{}); err != nil {
			return err
		}
		notice, err := report.Save(filepath.Join(dir, name), text.Bytes(), r.Time)
		if err != nil {
			return err
		}
		if notice != "" {
			result.Warnings = append(result.Warnings, notice)
		}
	}
	return nil
}
