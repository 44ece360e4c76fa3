package pki

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"math/big"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %s", err, part)
	}
}

func newRoot(name string) *CA { return newSub(name, 10*Year, nil) }

func newSub(name string, validFor time.Duration, parent *CA) *CA {
	return must(NewCA(name, must(GenerateKey(ECDSAP256)), validFor, parent, now))
}

// foreignRoot makes a CA with features that NewCA never sets.
func foreignRoot(edit func(*x509.Certificate)) *CA {
	key := must(GenerateKey(ECDSAP256))
	template := caTemplate()
	template.Subject, template.NotBefore, template.NotAfter = pkix.Name{CommonName: "foreign"}, now.Add(-Day), now.Add(Year)
	edit(template)
	certs := must(ParseCerts(must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))))
	return must(LoadCA(certs, key))
}

func server(names ...string) Profile {
	return Profile{CommonName: "host", Names: names, Usage: ServerAuth | ClientAuth, ValidFor: Year}
}

func verify(leaf *x509.Certificate, ca *CA, at time.Time) error {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: at}
	options.Roots.AddCert(ca.Path()[len(ca.Chain)])
	options.Intermediates.AppendCertsFromPEM(EncodeCerts(ca.Intermediates()...))
	_, err := leaf.Verify(options)
	return err
}

func TestIssue(t *testing.T) {
	ca := newSub("issuing", 10*Year, newSub("middle", 30*Day, newRoot("root")))
	p := server("10.0.0.1", "a.example")
	p.Groups, p.Serial = []string{"ops"}, big.NewInt(0x2a)
	leaf := must(ca.Issue(p, must(GenerateKey(Ed25519)).Public(), now))
	if err := verify(leaf, ca, now.Add(-5*time.Minute)); err != nil {
		t.Error(err)
	}
	want := `subject: CN=host,O=ops
issuer: CN=issuing
names: 10.0.0.1, a.example
usage: server, client
key type: ed25519
not before: 2029-12-31T23:50:00Z
not after: 2030-01-31T00:00:00Z
`
	if got := Describe(leaf); got != want || Serial(leaf) != "2a" {
		t.Errorf("got serial %s and\n%s", Serial(leaf), got)
	}
	if !IssuedBy(leaf, ca.Cert) || IssuedBy(leaf, newRoot("issuing").Cert) {
		t.Error("IssuedBy does not go by the signature")
	}
	if _, err := ca.Issue(p, leaf.PublicKey, now.Add(31*Day)); !errors.Is(err, ErrExpired) {
		t.Errorf("an expired CA gave %v", err)
	}
}

func TestIdentitiesAreNotShortened(t *testing.T) {
	ca, p := newRoot("root"), server()
	p.CommonName = "system:node:" + strings.Repeat("n", 60)
	for _, p.ExactName = range []bool{true, false} {
		if got := must(ca.Issue(p, ca.Key.Public(), now)).Subject.CommonName; (got == p.CommonName) != p.ExactName {
			t.Errorf("ExactName %v gives %q", p.ExactName, got)
		}
	}
}

func TestLoadCATakesAnyOrder(t *testing.T) {
	root := newRoot("root")
	middle := newSub("middle", 5*Year, root)
	older := newSub("issuing", Year, middle)
	signer := must(older.Renew(2*Year, middle, now))
	certs := []*x509.Certificate{root.Cert, older.Cert, middle.Cert, signer.Cert, root.Cert}
	for range certs {
		certs = append(certs[1:], certs[0])
		for _, ca := range []*CA{must(LoadCA(certs, signer.Key)), must(LoadCA(certs, nil))} {
			if !slices.Equal(ca.Path(), signer.Path()) || !slices.Equal(ca.Others, []*x509.Certificate{older.Cert}) {
				t.Errorf("got %s with %d above and %d others", ca.Cert.Subject, len(ca.Chain), len(ca.Others))
			}
		}
	}
	if _, err := LoadCA(certs, newRoot("other").Key); !errors.Is(err, ErrKeyMismatch) {
		t.Errorf("another key gave %v", err)
	}
	_, err := LoadCA([]*x509.Certificate{must(root.Issue(server(), signer.Key.Public(), now))}, signer.Key)
	wantError(t, err, "is not a CA")
}

func TestPathLength(t *testing.T) {
	middle := newSub("middle", Year, foreignRoot(func(c *x509.Certificate) { c.MaxPathLen = 1 }))
	for _, parent := range []*CA{middle, foreignRoot(func(c *x509.Certificate) { c.MaxPathLen, c.MaxPathLenZero = 0, true })} {
		_, err := NewCA("too deep", middle.Key, Year, parent, now)
		wantError(t, err, "path length")
	}
}

func TestConstraintsAgreeWithTheVerifier(t *testing.T) {
	ca := newSub("issuing", Year, foreignRoot(func(c *x509.Certificate) {
		c.PermittedDNSDomains, c.ExcludedDNSDomains = []string{"Corp.example", ".lab.example"}, []string{"hr.corp.example"}
		c.PermittedIPRanges = []*net.IPNet{{IP: net.IP{10, 0, 0, 0}, Mask: net.CIDRMask(8, 32)}}
	}))
	unaware := &CA{Cert: ca.Cert, Key: ca.Key}
	for name, allowed := range map[string]bool{
		"corp.example": true, "a.corp.example": true, "*.lab.example": true, "10.1.1.1": true,
		"lab.example": false, "xcorp.example": false, "a.hr.corp.example": false, "*.corp.example": false, "11.0.0.1": false, "fd00::1": false,
	} {
		_, err := ca.Issue(server(name), ca.Key.Public(), now)
		verdict := verify(must(unaware.Issue(server(name), ca.Key.Public(), now)), ca, now)
		if (err == nil) != allowed || (verdict == nil) != allowed {
			t.Errorf("%s: Issue says %v and Go's verifier %v", name, err, verdict)
		}
	}
	wantError(t, ca.Allows(Profile{CommonName: "a.other.example", Usage: ClientAuth}), `"a.other.example"`)

	serversOnly := foreignRoot(func(c *x509.Certificate) { c.ExtKeyUsage = ServerAuth.extended() })
	wantError(t, serversOnly.Allows(server()), "limited to the usage")
}

func TestRenewKeepsOldLeavesValid(t *testing.T) {
	ca := foreignRoot(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example"} })
	leaf := must(ca.Issue(server("a.example"), must(GenerateKey(ECDSAP256)).Public(), now))
	later := now.Add(2 * Year)
	renewed := must(ca.Renew(Year, nil, later))
	if err := verify(leaf, renewed, now); err != nil {
		t.Error(err)
	}
	if !renewed.NotAfter().Equal(later.Add(Year)) || Serial(renewed.Cert) != Serial(ca.Cert) ||
		!bytes.Equal(renewed.Cert.SubjectKeyId, ca.Cert.SubjectKeyId) || renewed.Permits([]string{"other"}) == nil {
		t.Errorf("the renewed CA differs in more than its end:\n%s", Describe(renewed.Cert))
	}
	_, err := newSub("issuing", Year, ca).Renew(Year, nil, now)
	wantError(t, err, "parent")
}
