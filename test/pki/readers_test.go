// Package pki_test checks keys, certificates and kubeconfigs against OpenSSL,
// zlint and kubectl, and the modules and playbooks that hand them out.
package pki_test

import (
	"crypto/x509"
	"errors"
	"strings"
	"testing"
	"time"

	zx509 "github.com/zmap/zcrypto/x509"
	"github.com/zmap/zlint/v3"
	"github.com/zmap/zlint/v3/lint"

	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/test/lab"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// openssl runs a command line without quoting, in the lab's folder.
func openssl(l *lab.Lab, line string, more ...string) *lab.Result {
	return l.Run(l.Tool("openssl"), append(strings.Fields(line), more...)...)
}

func loadCA(l *lab.Lab, cert, key string) *pki.CA {
	return must(pki.LoadCA(must(pki.ParseCerts([]byte(l.ReadFile(cert)))), must(pki.ParseKey([]byte(l.ReadFile(key)), ""))))
}

func writeCerts(l *lab.Lab, path string, certs ...*x509.Certificate) string {
	return l.WriteFile(path, string(pki.EncodeCerts(certs...)))
}

func memberProfile(name string) pki.Profile {
	return pki.Profile{
		CommonName: name, Names: []string{name, "10.0.0.1", "fd00::1"},
		Usage: pki.ServerAuth | pki.ClientAuth, ValidFor: pki.Year,
	}
}

func TestOpenSSLAndZLintAcceptWhatIsIssued(t *testing.T) {
	l := lab.New(t)
	rules := must(lint.GlobalRegistry().Filter(lint.FilterOptions{
		IncludeSources: lint.SourceList{lint.RFC5280, lint.RFC5480, lint.RFC3279, lint.RFC5891, lint.RFC8813},
	}))
	name := strings.Repeat("long.", 15) + "example"
	for _, kind := range []pki.KeyType{pki.ECDSAP256, pki.ECDSAP384, pki.RSA2048, pki.Ed25519} {
		root := must(pki.NewCA("root", must(pki.GenerateKey(kind)), 40*pki.Year, nil, time.Now()))
		ca := must(pki.NewCA("issuing", must(pki.GenerateKey(kind)), 10*pki.Year, root, time.Now()))
		leaf := must(ca.Issue(memberProfile(name), must(pki.GenerateKey(kind)).Public(), time.Now()))
		l.Verify(writeCerts(l, "root.crt", root.Cert), writeCerts(l, "leaf.crt", leaf),
			"-untrusted", writeCerts(l, "ca.crt", ca.Intermediates()...), "-purpose", "sslserver", "-verify_hostname", name)
		for _, cert := range []*x509.Certificate{root.Cert, ca.Cert, leaf} {
			for rule, result := range zlint.LintCertificateEx(must(zx509.ParseCertificate(cert.Raw)), rules).Results {
				if result.Status >= lint.Warn {
					t.Errorf("%s, %s: %s %s", kind, cert.Subject, rule, result.Details)
				}
			}
		}
	}
}

func TestKeysAsOpenSSLWritesThem(t *testing.T) {
	l := lab.New(t)
	const pass = " -passout pass:sesame"
	openssl(l, "ecparam -name prime256v1 -genkey -out ec.key").OK()
	openssl(l, "genrsa -out rsa.key 2048").OK()
	for _, line := range []string{
		"ec -in ec.key", "ec -in ec.key -text", "ec -in ec.key -outform DER", "ec -in ec.key -aes256" + pass,
		"rsa -in rsa.key -traditional", "rsa -in rsa.key -traditional -outform DER", "rsa -in rsa.key -traditional -des3" + pass,
		"pkcs8 -in ec.key -topk8 -nocrypt", "pkcs8 -in ec.key -topk8" + pass, "pkcs8 -in rsa.key -topk8 -outform DER" + pass,
		"pkcs8 -in rsa.key -topk8 -v2 des3 -v2prf hmacWithSHA1" + pass, "pkcs8 -in ec.key -topk8 -scrypt" + pass,
		"pkcs8 -in ec.key -topk8 -v2 aes256 -v2prf hmacWithSHA512" + pass, "pkcs8 -in ec.key -topk8 -v2 aes128 -v2prf hmacWithSHA384" + pass,
		"pkcs8 -in ec.key -topk8 -v2 aes192 -v2prf hmacWithSHA224" + pass,
	} {
		openssl(l, line+" -out converted").OK()
		file := []byte(l.ReadFile("converted"))
		want := must(pki.ParseKey([]byte(l.ReadFile(strings.Fields(line)[2])), ""))
		if got, err := pki.ParseKey(file, "sesame"); err != nil || !pki.SameKey(got.Public(), want.Public()) {
			t.Errorf("openssl %s: got another key, or %v", line, err)
		}
		_, err := pki.ParseKey(file, "wrong")
		if encrypted := strings.HasSuffix(line, pass); pki.IsEncrypted(file) != encrypted || errors.Is(err, pki.ErrWrongPassphrase) != encrypted {
			t.Errorf("openssl %s: a wrong passphrase gives %v", line, err)
		}
	}

	// The old schemes are refused with a command, which must work.
	for scheme, providers := range map[string]string{"PBE-SHA1-3DES": "", "PBE-MD5-DES": " -provider legacy -provider default"} {
		const convert = "pkcs8 -topk8 -v2 aes-256-cbc -in OLD.key -out NEW.key"
		openssl(l, "pkcs8 -in ec.key -topk8 -out OLD.key -v1 "+scheme+providers+pass).OK()
		if _, err := pki.ParseKey([]byte(l.ReadFile("OLD.key")), "sesame"); err == nil || !strings.Contains(err.Error(), convert) || !strings.Contains(err.Error(), providers) {
			t.Errorf("%s gives %v", scheme, err)
		}
		openssl(l, convert+providers+" -passin pass:sesame"+pass).OK()
		must(pki.ParseKey([]byte(l.ReadFile("NEW.key")), "sesame"))
	}

	key := must(pki.GenerateKey(pki.ECDSAP256))
	l.WriteFile("ours.key", string(must(pki.EncryptKey(key, "sésame"))))
	openssl(l, "pkey -in ours.key -passin pass:sésame -pubout").OK(string(must(pki.EncodePublicKeys(key.Public()))))
}

func TestOddCAs(t *testing.T) {
	l := lab.New(t)
	l.WriteFile("bare.cnf", "[req]\ndistinguished_name = dn\n[dn]\n")
	const newCA = "req -x509 -config bare.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=odd -keyout ca.key -out ca.crt "
	const isCA = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign "
	issue := func(flags string) *pki.CA {
		openssl(l, newCA+flags).OK()
		ca := loadCA(l, "ca.crt", "ca.key")
		writeCerts(l, "leaf.crt", must(ca.Issue(memberProfile("a.example"), must(pki.GenerateKey(pki.ECDSAP256)).Public(), time.Now())))
		openssl(l, "verify -CAfile ca.crt leaf.crt").OK()
		return ca
	}
	issue(isCA + "-set_serial -5")
	issue(isCA + "-sha1")
	issue("")

	// Strict OpenSSL faults a CA without a key identifier whatever the leaf
	// says. Renewal adds one, and the old leaf must then pass.
	ca := issue(isCA + "-addext subjectKeyIdentifier=none -addext authorityKeyIdentifier=none")
	if out := openssl(l, "verify -x509_strict -CAfile ca.crt leaf.crt").Output; strings.Contains(out, "0 depth") {
		t.Errorf("the leaf is at fault:\n%s", out)
	}
	l.Verify(writeCerts(l, "renewed.crt", must(ca.Renew(pki.Year, nil, time.Now())).Cert), l.Path("leaf.crt"))
}
