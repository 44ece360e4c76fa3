package audit_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/sys/inspect"
)

func TestTheDynamicCertificateIsReadWhileTheServerIsDown(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"k3s", "rke2"} {
		c := served(t, program)
		secret := func(ca *pki.CA, issued time.Time, static string) []byte {
			key := must(pki.GenerateKey(pki.ECDSAP256))
			cert := must(ca.Issue(pki.Profile{CommonName: program, Groups: []string{program}, Usage: pki.ServerAuth, ValidFor: pki.Year}, key.Public(), issued))
			return must(json.Marshal(map[string]any{
				"metadata": map[string]any{"annotations": map[string]string{"listener.cattle.io/static": static}},
				"data":     map[string][]byte{"tls.crt": pki.EncodeCerts(cert, ca.Cert), "tls.key": must(pki.EncodeKey(key))},
			}))
		}
		inspected := func(at time.Time, want change.Reason) {
			t.Helper()
			r := must(inspect.Paths(t.Context(), []string{c.Path("a", "tls")}, judge.Limits{}, at))
			i := slices.IndexFunc(r.Findings, func(f finding.Finding) bool { return strings.HasSuffix(f.Path, layout.DynamicCert) })
			if (i >= 0) != (want != "") || (i >= 0 && r.Findings[i].Reason != want) {
				t.Errorf("%s: inspect finds %+v, want %q", program, r.Findings, want)
			}
		}
		own := c.ca("tls/server-ca")
		for _, sound := range [][]byte{nil, []byte("{}"), secret(newCA("a public CA"), time.Now(), "true"), secret(own, time.Now(), "")} {
			c.Write("a", layout.DynamicCert, sound)
			c.audit()
			inspected(time.Now(), "")
		}
		inspected(time.Now().Add(pki.Year+pki.Day), change.Expired)

		c.Write("a", layout.DynamicCert, secret(newCA("former"), time.Now(), ""))
		if fix := c.audit("critical issuer a dynamic-cert.json").Findings[0].Fix; !strings.Contains(fix, "renew") {
			t.Errorf("a bare restart keeps the certificate, and the fix is %s", fix)
		}
		c.Write("a", layout.DynamicCert, []byte(`{"data":`))
		c.audit("critical unreadable a dynamic-cert.json")
		inspected(time.Now(), change.Unreadable)
	}
}
