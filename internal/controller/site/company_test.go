package site_test

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/pki"
)

func newCA(t *testing.T, name string, parent *pki.CA) *pki.CA {
	t.Helper()
	key, err := pki.GenerateKey(pki.ECDSAP256)
	must(t, err)
	ca, err := pki.NewCA(name, key, 20*pki.Year, parent, time.Now().Add(-pki.Year))
	must(t, err)
	return ca
}

// answer signs the waiting request for a CA, as edited.
func answer(c *sitetest.Cluster, name string, root *pki.CA, edit func(*x509.Certificate)) string {
	c.T.Helper()
	data, err := os.ReadFile(filepath.Join(c.CADir, "requests", name+".csr"))
	must(c.T, err)
	csr, err := pki.ParseCSR(data)
	must(c.T, err)
	template := &x509.Certificate{RawSubject: csr.RawSubject, ExtraExtensions: csr.Extensions, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(2 * pki.Year)}
	if edit != nil {
		edit(template)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, root.Cert, csr.PublicKey, root.Key)
	must(c.T, err)
	return string(pki.EncodeCerts(&x509.Certificate{Raw: der}))
}

func waits(c *sitetest.Cluster, request string) {
	c.T.Helper()
	if _, err := sitetest.Try(site.Site, c.Job()); err == nil || !strings.Contains(err.Error(), filepath.Join(c.CADir, "requests", request)) {
		c.T.Fatalf("site said %v", err)
	}
}

func subjects(c *sitetest.Cluster, host, file string) (names []string) {
	certs, err := pki.ParseCerts(c.Read(host, file))
	must(c.T, err)
	for _, cert := range certs {
		names = append(names, strings.Split(cert.Subject.CommonName, "@")[0])
	}
	return names
}

func TestAnOfflineRoot(t *testing.T) {
	root := newCA(t, "root", nil)
	issuing := newCA(t, "issuing", root)
	chain := string(pki.EncodeCerts(root.Cert, issuing.Cert))
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_ca_csr"] = true
	waits(c, "pki/etcd/ca.csr")
	// Asking again changes no request, and leaving the variable out makes no self-signed CA.
	delete(c.Vars, "pki_ca_csr")
	c.Refused(c.Job(), "has yet to sign")

	others := answer(c, "pki/front-proxy-ca", issuing, nil) + answer(c, "pki/etcd/ca", issuing, nil)
	for want, text := range map[string]string{
		"pki/ca.csr":               chain,
		`add the certificate of "`: answer(c, "pki/ca", issuing, nil),
		"is not a CA":              chain + answer(c, "pki/ca", issuing, func(c *x509.Certificate) { c.ExtraExtensions = nil }),
		"has expired":              chain + answer(c, "pki/ca", issuing, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
		"would not verify":         chain + answer(c, "pki/ca", issuing, func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }),
		"cut short":                chain[:100],
	} {
		c.Vars["pki_ca_signed_certs"] = others + text
		c.Refused(c.Job(), want)
	}

	folder := t.TempDir()
	for name, text := range map[string]string{"chain.pem": chain, "others.crt": others, "ca.CER": answer(c, "pki/ca", issuing, nil), "notes.txt": "signed"} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	c.Vars["pki_ca_signed_certs"] = folder
	c.Site()
	c.Settled()
	equal(t, subjects(c, "a", "pki/etcd/ca.crt"), "etcd-ca")
	equal(t, subjects(c, "a", "pki/apiserver.crt"), "kube-apiserver", "kubernetes", "issuing")
	if left, _ := filepath.Glob(c.CADir + "/requests/pki/*.*"); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func TestAnOfflineRootRenewsTheSameKey(t *testing.T) {
	root := newCA(t, "root", nil)
	c := cluster(t, t.TempDir(), "etcd")
	c.Vars["pki_ca_csr"] = true
	waits(c, "ca.csr")
	c.Vars["pki_ca_signed_certs"] = string(pki.EncodeCerts(root.Cert)) + answer(c, "ca", root, nil)
	c.Site()
	leaf, precious := certOf(c, "a", "server.crt"), c.Precious()

	c.Vars["pki_renew_ca"] = true
	sitetest.Warned(t, c.Site(), "requests/ca.csr")
	c.Settled()
	longer := func(c *x509.Certificate) { c.NotAfter = time.Now().Add(10 * pki.Year) }
	c.Vars["pki_ca_signed_certs"] = answer(c, "ca", root, func(c *x509.Certificate) {
		longer(c)
		c.RawSubject, c.Subject.CommonName = nil, "renamed"
	})
	c.Refused(c.Job(), "changed its subject")
	c.Vars["pki_ca_signed_certs"] = answer(c, "ca", root, longer)
	c.Site()
	c.Keeps(precious)
	if w := warnings(c.Settled()); w != "" || !certOf(c, "a", "server.crt").Equal(leaf) || time.Until(certOf(c, "a", "ca.crt").NotAfter) < 9*pki.Year {
		t.Fatalf("the CA was not renewed under its leaves: %s", w)
	}
}

func TestRotatingToAnOfflineRoot(t *testing.T) {
	root, c := newCA(t, "root", nil), ready(t, "etcd")
	maps.Copy(c.Vars, sitetest.Vars{"pki_ca_csr": true, "pki_accept_dependents": "client", "pki_restart_command": "true", "pki_health_command": "true", "pki_endpoints": []string{}, "pki_accept_downtime": true})
	if _, err := sitetest.Try(rotate.CAs, c.Job()); err == nil || !strings.Contains(err.Error(), "requests/ca.csr") {
		t.Fatalf("the rotation said %v", err)
	}
	c.Settled()
	c.Vars["pki_ca_signed_certs"] = string(pki.EncodeCerts(root.Cert)) + answer(c, "ca", root, nil)
	_, err := sitetest.Try(rotate.CAs, c.Job())
	must(t, err)
	c.Settled()
	if equal(t, subjects(c, "a", "ca.crt"), "etcd-ca"); !pki.IssuedBy(certOf(c, "a", "ca.crt"), root.Cert) {
		t.Error("the new CA is not the root's")
	}
}

func TestAParent(t *testing.T) {
	root, dir := newCA(t, "root", nil), t.TempDir()
	issuing := newCA(t, "issuing", root)
	key, err := pki.EncodeKey(issuing.Key)
	must(t, err)
	must(t, os.WriteFile(dir+"/parent.pem", append(pki.EncodeCerts(root.Cert, issuing.Cert), key...), 0o600))
	c := cluster(t, t.TempDir(), "k3s")
	c.Vars["pki_parent_cert"], c.Vars["pki_accept_shared_root"] = dir+"/parent.pem", true
	c.Refused(c.Job(), "go together")
	c.Vars["pki_parent_key"] = dir + "/parent.pem"
	sitetest.Warned(t, c.Site(), "trusts the whole of each CA file")
	equal(t, subjects(c, "a", "tls/server-ca.crt"), "k3s-server-ca", "issuing", "root")
	for path, content := range c.Snapshot() {
		if strings.Contains(content, string(key)) {
			t.Errorf("%s has the parent's key", path)
		}
	}
	must(t, os.Remove(dir+"/parent.pem"))
	c.Settled()
}

func TestASharedRootNeedsConsent(t *testing.T) {
	const consent = "pki_accept_shared_root"
	// The parent's file lacks the root, which closes nothing.
	issuing, file := newCA(t, "issuing", newCA(t, "root", nil)), t.TempDir()+"/parent.pem"
	key, err := pki.EncodeKey(issuing.Key)
	must(t, err)
	must(t, os.WriteFile(file, append(pki.EncodeCerts(issuing.Cert), key...), 0o600))
	parent := sitetest.Vars{"pki_parent_cert": file, "pki_parent_key": file}
	for _, vars := range []sitetest.Vars{parent, {"pki_ca_csr": true}} {
		c := cluster(t, t.TempDir(), "rke2")
		maps.Copy(c.Vars, vars)
		c.Refused(c.Job(), consent, "open etcd")
	}

	c := cluster(t, t.TempDir(), "k3s")
	err = c.Module("cluster_ca", map[string]any{"path": c.CADir, "layout": "k3s", "parent_cert": file, "parent_key": file})
	must(t, err)
	c.Refused(c.Job("a"), consent)
	c.Vars[consent] = true
	c.Site()

	// A cluster that has such CAs is repaired and adopted without.
	delete(c.Vars, consent)
	must(t, os.Remove(c.Path("a", "tls/client-admin.crt")))
	sitetest.Warned(t, c.Site(), "trusts the whole of each CA file")
	must(t, os.RemoveAll(c.CADir))
	c.Vars["pki_adopt"] = true
	c.Site()

	precious := c.Precious()
	maps.Copy(c.Vars, parent)
	maps.Copy(c.Vars, sitetest.Vars{"pki_adopt": false, "pki_restart_command": "true", "pki_health_command": "true", "pki_endpoints": []string{}, "pki_accept_downtime": true})
	if _, err := sitetest.Try(rotate.CAs, c.Job()); err == nil || !strings.Contains(err.Error(), consent) {
		t.Fatalf("the rotation said %v", err)
	}
	c.Keeps(precious)
	c.Settled()
}

func TestPassphrases(t *testing.T) {
	c := ready(t, "etcd")
	path := filepath.Join(c.CADir, "ca.key")
	plain, err := os.ReadFile(path)
	must(t, err)
	must(t, os.MkdirAll(c.CADir+"/retired/earlier", 0o700))
	must(t, os.WriteFile(c.CADir+"/retired/earlier/ca.key", plain, 0o600))

	c.Vars["pki_ca_encrypt_keys"] = true
	c.Refused(c.Job(), "without a passphrase")
	c.Vars["pki_ca_encrypt_keys"], c.Vars["pki_ca_passphrase"] = false, "first phrase"
	c.Settled()
	delete(c.Vars, "pki_ca_encrypt_keys")
	equal(t, c.Changes(c.Site()))
	for path, content := range c.Snapshot() {
		if strings.Contains(content, string(plain)) {
			t.Errorf("%s is still plain", path)
		}
	}
	must(t, os.RemoveAll(c.CADir+"/retired"))

	delete(c.Vars, "pki_ca_encrypt_keys")
	delete(c.Vars, "pki_ca_passphrase")
	c.Refused(c.Job(), path, "no passphrase")
	c.Vars["pki_ca_passphrase"] = "second phrase"
	c.Refused(c.Job(), path, "does not open")
	c.Vars["pki_ca_old_passphrase"] = "first phrase"
	c.Site()
	if bytes.Contains(c.Output, []byte("st phrase")) || bytes.Contains(c.Output, []byte("nd phrase")) {
		t.Error("a passphrase was printed")
	}
	data, err := os.ReadFile(path)
	must(t, err)
	key, err := pki.ParseKey(data, "second phrase")
	if must(t, err); !pki.IsEncrypted(data) || !pki.SameKey(key.Public(), certOf(c, "a", "ca.crt").PublicKey) {
		t.Fatal("it is not the CA's key, encrypted")
	}
}
