package site_test

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/ca/store"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/wire"
)

// listed returns the serials in a host's revocation list, which its CA must have signed.
func listed(t *testing.T, c *sitetest.Cluster, host, base string) []string {
	t.Helper()
	crl, err := x509.ParseRevocationList(c.Read(host, base+".crl"))
	must(t, err)
	must(t, crl.CheckSignatureFrom(certOf(c, host, base+".crt")))
	var serials []string
	for _, e := range crl.RevokedCertificateEntries {
		serials = append(serials, e.SerialNumber.Text(16))
	}
	return slices.Sorted(slices.Values(serials))
}

func TestARevokedLeafGetsANewKey(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	c.Vars["pki_crl"] = true
	c.Site()
	equal(t, listed(t, c, "b", "ca"))
	first := certOf(c, "a", "server.crt")
	c.HostVars["a"]["pki_extra_sans"] = "more.example"
	c.Site()
	second := certOf(c, "a", "server.crt")

	s, err := store.Open(c.CADir, store.Options{Now: time.Now()})
	must(t, err)
	_, err = authority.Revoke(s, wire.Selection{Serials: []string{"0x00" + strings.ToUpper(pki.Serial(first))}})
	must(t, err)
	must(t, s.Commit())
	s.Close()

	equal(t, c.Changes(c.Site()), "a ca.crl revoked", "a server.crt revoked", "a server.key revoked", "b ca.crl revoked", "c ca.crl revoked")
	equal(t, listed(t, c, "b", "ca"), slices.Sorted(slices.Values([]string{pki.Serial(first), pki.Serial(second)}))...)
	if pki.SameKey(certOf(c, "a", "server.crt").PublicKey, first.PublicKey) {
		t.Error("the revoked key is still in use")
	}
	c.Settled()
}

func TestRetiringAHost(t *testing.T) {
	c := ready(t, "kubeadm")
	peer := certOf(c, "b", "pki/etcd/peer.crt")
	c.Down["b"], c.Vars["pki_retired_hosts"] = true, "b, typo"
	r := c.Site()
	equal(t, c.Changes(r), "a pki/etcd/ca.crl missing")
	if got := listed(t, c, "a", "pki/etcd/ca"); len(got) != 4 || !slices.Contains(got, pki.Serial(peer)) {
		t.Errorf("the list holds %q", got)
	}
	for _, text := range []string{"--client-crl-file", "Kubernetes ignores", "no certificate of typo"} {
		if !strings.Contains(warnings(r), text) {
			t.Errorf("no warning says %q: %s", text, warnings(r))
		}
	}

	// What the host held is named until it is replaced.
	delete(c.Vars, "pki_retired_hosts")
	c.Groups["control_plane"] = []string{"a"}
	w := warnings(c.Settled())
	for _, text := range []string{"b held the key of the CA ca,", "rotate_ca -e pki_rotate_cas=etcd/ca", "b held the service-account key"} {
		if !strings.Contains(w, text) {
			t.Errorf("no warning says %q: %s", text, w)
		}
	}
	if strings.Contains(w, "encrypts") {
		t.Errorf("b never had an encryption key: %s", w)
	}
}
