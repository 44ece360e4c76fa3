package audit_test

import (
	"testing"

	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/finding"
)

func TestARoleThatCannotStartReportsAsTheCommandDoes(t *testing.T) {
	for _, variable := range []string{"pki_layout", "pki_audit_warning", "pki_audit_fail_on", "pki_audit_timeout"} {
		c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a")
		c.Vars[variable], c.Vars["pki_endpoints"] = "nonsense", []string{}
		result, err := audit.Audit(t.Context(), c.Job())
		if err == nil || result == nil {
			t.Fatalf("%s: got %v, %v", variable, result, err)
		}
		if r := result.Document.(*finding.Report); r.Status != finding.Unknown || r.Findings[0].Message != err.Error() {
			t.Errorf("%s: the report is %+v", variable, r)
		}
	}
}
