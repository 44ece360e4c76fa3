package site_test

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/pki"
)

// forms are the ways in which editors and other tools save a PEM file.
var forms = []struct {
	name string
	// odd forms are those that Go's own reader does not take.
	odd  bool
	save func(string) string
}{
	{"CRLF", false, func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") }},
	{"no final newline", false, strings.TrimSpace},
	{"text before it", false, func(s string) string { return "Certificate:\n    Data: none\n" + s }},
	{"CR", true, func(s string) string { return strings.ReplaceAll(s, "\n", "\r") }},
	{"byte-order mark", true, func(s string) string { return "\ufeff" + s }},
	{"indented", true, func(s string) string { return "  " + strings.ReplaceAll(s, "\n", "\n  ") }},
	{"DER", true, func(s string) string { block, _ := pem.Decode([]byte(s)); return string(block.Bytes) }},
	{"UTF-16", true, func(s string) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
			out = append(out, byte(unit), byte(unit>>8))
		}
		return string(out)
	}},
}

func resave(t *testing.T, dir string, files []string, save func(string) string) {
	for _, file := range files {
		data, err := os.ReadFile(filepath.Join(dir, file))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, file), []byte(save(string(data))), 0o600))
	}
}

func TestPEMAsOtherToolsSaveIt(t *testing.T) {
	for layoutName, files := range map[string][]string{
		"kubeadm": {"pki/ca.crt", "pki/ca.key", "pki/sa.key", "pki/sa.pub"},
		"k3s":     {"tls/client-ca.crt", "tls/client-ca.key", "tls/service.key"},
	} {
		c := sitetest.New(t, t.TempDir(), layoutName, "control_plane:a")
		c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"] = "ecdsa-p256", "ecdsa-p256"
		c.Site()
		rewind, leaf := c.Checkpoint(), map[string]string{"kubeadm": "pki/apiserver", "k3s": "tls/client-admin"}[layoutName]
		for _, form := range forms {
			rewind()
			resave(t, c.CADir, files, form.save)
			resave(t, c.Path("a", ""), files, form.save)
			resave(t, c.Path("a", ""), []string{leaf + ".crt", leaf + ".key"}, form.save)
			serial := pki.Serial(certOf(c, "a", leaf+".crt"))
			if got := c.Changes(c.Site()); len(got) != map[bool]int{true: len(files) + 2}[form.odd] {
				t.Errorf("%s, %s: the changes are %q", layoutName, form.name, got)
			}
			c.Settled()
			if pair, err := tls.LoadX509KeyPair(c.Path("a", leaf+".crt"), c.Path("a", leaf+".key")); err != nil || pki.Serial(pair.Leaf) != serial {
				t.Errorf("%s, %s: the pair is another, or cannot be read: %v", layoutName, form.name, err)
			}
			for _, file := range files {
				must(t, os.Remove(c.Path("a", file)))
			}
			c.Site()
			for _, file := range files {
				if block, _ := pem.Decode(c.Read("a", file)); block == nil {
					t.Errorf("%s, %s: the host cannot read its %s", layoutName, form.name, file)
				}
			}
		}
	}
}

// foreignCA writes a CA directory as another tool might: one file with the root, the key and
// then the CA, which has neither a key identifier nor the right to sign revocation lists.
func foreignCA(t *testing.T, c *sitetest.Cluster, permitted ...string) {
	root, own := newCA(t, "root", nil), newCA(t, "own", nil)
	// Go gives every CA an identifier, unless the template is not known to be one.
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: own.Cert.Subject, NotBefore: own.Cert.NotBefore, NotAfter: own.Cert.NotAfter, KeyUsage: x509.KeyUsageCertSign, PermittedDNSDomains: permitted,
		ExtraExtensions: []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Critical: true, Value: []byte{0x30, 3, 1, 1, 0xff}}},
	}, root.Cert, own.Key.Public(), root.Key)
	must(t, err)
	key, err := pki.EncodeKey(own.Key)
	must(t, errors.Join(err, os.Mkdir(c.CADir, 0o700)))
	must(t, os.WriteFile(c.CADir+"/ca.crt", slices.Concat(pki.EncodeCerts(root.Cert), key, pki.EncodeCerts(&x509.Certificate{Raw: der})), 0o600))
}

func TestAnotherToolsCA(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	foreignCA(t, c)
	c.Site()
	c.Settled()
	equal(t, subjects(c, "a", "ca.crt"), "own")
	equal(t, subjects(c, "a", "peer.crt"), "a", "own")
	if ca := c.Read("a", "ca.crt"); strings.Contains(string(ca), "PRIVATE KEY") || certOf(c, "a", "ca.crt").SubjectKeyId != nil {
		t.Errorf("the host got the key, or the CA has an identifier")
	}
	c.Vars["pki_retired_hosts"] = "c"
	sitetest.Warned(t, c.Site(), "does not allow it to sign revocation lists")

	c = cluster(t, t.TempDir(), "etcd")
	foreignCA(t, c, "a", "b", "localhost")
	c.HostVars["b"]["pki_extra_sans"] = "etcd.example.com"
	c.Refused(c.Job(), "host b", `forbid "etcd.example.com"`)
}
