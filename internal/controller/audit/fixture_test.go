package audit

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/report"
	"github.com/certwright/certwright/internal/core/finding"
	"github.com/certwright/certwright/internal/core/judge"
	"github.com/certwright/certwright/internal/core/pki"
)

var (
	now   = time.Date(2030, 6, 1, 12, 0, 0, 0, time.UTC)
	usual = judge.Limits{Warning: 30 * pki.Day, Critical: 7 * pki.Day}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A pair is made as another tool would make it, with nothing to stop a leaf outliving its CA.
type pair struct {
	cert *x509.Certificate
	key  crypto.Signer
}

func newKey() crypto.Signer { return must(pki.GenerateKey(pki.ECDSAP256)) }

func mint(name string, days int, issuer *pair, key crypto.Signer, edits ...func(*x509.Certificate)) *pair {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-pki.Year), NotAfter: now.AddDate(0, 0, days),
		BasicConstraintsValid: true, IsCA: issuer == nil,
	}
	for _, edit := range edits {
		edit(template)
	}
	if issuer == nil {
		issuer = &pair{template, key}
	}
	return &pair{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, issuer.cert, key.Public(), issuer.key)))), key}
}

func (p *pair) certPEM() []byte { return pki.EncodeCerts(p.cert) }

func (p *pair) keyPEM() []byte { return must(pki.EncodeKey(p.key)) }

// WeakCA returns a CA certificate with a short key.
func WeakCA() []byte {
	return mint("weak", 3650, nil, must(rsa.GenerateKey(rand.Reader, 1024))).certPEM()
}

// CheckFixes fails unless each finding has a command that a shell can parse.
func CheckFixes(t *testing.T, r *finding.Report) {
	t.Helper()
	var script string
	for _, f := range r.Findings {
		if script += f.Fix + "\n"; f.Fix == "" || strings.Contains(f.Fix, " # ") {
			t.Errorf("%+v has no fix that can be pasted", f)
		}
	}
	if out, err := exec.Command("sh", "-n", "-c", script).CombinedOutput(); err != nil {
		t.Errorf("%s in\n%s", out, script)
	}
}

// expect compares the findings with lines of "severity reason [host:]file".
func expect(t *testing.T, r *finding.Report, want ...string) {
	t.Helper()
	CheckFixes(t, r)
	var got []string
	for _, f := range r.Findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Reason, " ", strings.TrimPrefix(f.Host+":"+filepath.Base(f.Path), ":")))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		var table strings.Builder
		_ = report.Write(&table, r, "table", report.Style{})
		t.Errorf("findings are %q, want %q\n%s", got, want, &table)
	}
}
