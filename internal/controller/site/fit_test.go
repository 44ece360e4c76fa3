package site_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/audit"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/pki"
)

func TestASlipThatWouldExposeKeysCallsNoHost(t *testing.T) {
	c := cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_ca_passphase"] = "a long passphrase"
	c.Refused(c.Job(), "pki_ca_passphase", "pki_ca_passphrase")
	equal(t, c.Calls)
	_, err := audit.Examine(context.Background(), c.Job(), audit.Caller{})
	must(t, err)
}

func TestKubernetesHostsNeedALayout(t *testing.T) {
	c := sitetest.New(t, t.TempDir(), "etcd", "etcd:a", "control_plane:b", "workers:c")
	delete(c.Vars, "pki_layout")
	c.Refused(c.Job("a"), "pki_layout is not set", "b, c")
	c.Vars["pki_layout"] = "etcd"
	c.Site()
}

func TestAVariableThatCannotWorkSaysSo(t *testing.T) {
	c := cluster(t, t.TempDir(), "etcd")
	for variable, value := range map[string]any{"pki_api_sans": "api.example.com", "pki_encrypt_secrets": true} {
		c.Vars[variable] = value
		c.Refused(c.Job(), variable, "no effect")
		delete(c.Vars, variable)
	}
	c.Vars["pki_api_sans"], c.Vars["pki_encrypt_secrets"], c.Vars["pki_ca_keys_on_nodes"] = []string{}, "no", false
	if said := warnings(c.Site()); said != "" {
		t.Fatalf("variables that ask for nothing gave: %s", said)
	}
	c.Vars["pki_service_cidr"], c.Vars["pki_token"], c.Vars["pki_hardened"], c.HostVars["c"]["pki_extra_sans"] = "10.0.0.0/16", "password", true, "c.example.com"
	sitetest.Warned(t, c.Settled(), "pki_service_cidr has no effect", "pki_token has no effect", "pki_hardened has no effect", "pki_extra_sans has no effect on c")

	c = cluster(t, t.TempDir(), "kubeadm")
	c.Vars["pki_etcd_sans"], c.Vars["pki_external_etcd"] = "etcd.example.com", true
	c.Refused(c.Job(), "pki_etcd_sans", "pki_external_etcd")
}

func TestEtcdsNamesAreIssued(t *testing.T) {
	for name, files := range map[string][]string{
		"etcd": {"server.crt", "peer.crt"}, "openshift": {"server.crt", "peer.crt"}, "kubeadm": {"pki/etcd/server.crt", "pki/etcd/peer.crt"}, "kubespray": {"member-a.pem"},
	} {
		c := ready(t, name)
		c.Vars["pki_etcd_sans"] = "etcd.example.com"
		c.Site()
		for _, file := range files {
			if names := pki.NamesOf(certOf(c, "a", file)); !slices.Contains(names, "etcd.example.com") {
				t.Errorf("%s: %s has %q", name, file, names)
			}
		}
	}
}

func TestAShorterLifetimeReplacesLongCertificates(t *testing.T) {
	c := ready(t, "etcd")
	ca := c.Read("a", "ca.crt")
	c.Vars["pki_valid_for"] = "183d"
	c.Settled()
	c.Vars["pki_valid_for"] = "7d"
	equal(t, c.Changes(c.Site("c")), "c client.crt content", "c client.key content")
	c.Site()
	c.Settled()
	if cert := certOf(c, "a", "peer.crt"); cert.NotAfter.Sub(cert.NotBefore) > 8*pki.Day || !slices.Equal(ca, c.Read("a", "ca.crt")) {
		t.Fatalf("peer.crt ends on %s, or the CA changed", cert.NotAfter)
	}

	// Without a stated lifetime, any is right.
	c.Vars["pki_valid_for"], c.Vars["pki_key_type"] = "5y", "ecdsa-p384"
	c.Site()
	delete(c.Vars, "pki_valid_for")
	c.Settled()

	// k3s would answer with a year's certificate at each start.
	c = ready(t, "k3s")
	c.Vars["pki_valid_for"] = "7d"
	sitetest.Warned(t, c.Settled(), "raise pki_valid_for")
}

func TestKubeletServingSaysWhereItHasNoEffect(t *testing.T) {
	for _, name := range []string{"k3s", "rke2", "etcd", "openshift", "kubeadm"} {
		c := cluster(t, t.TempDir(), name)
		c.Vars["pki_kubelet_serving"] = true
		r, err := site.Start(c.Job())
		must(t, err)
		if said := warnings(r.Result); strings.Contains(said, "pki_kubelet_serving has no effect") == (name == "kubeadm") {
			t.Errorf("%s: the warnings are %q", name, said)
		}
	}
}
