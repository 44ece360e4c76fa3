package site_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/controller/site/sitetest"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
)

func TestBadHostVariablesWriteNothing(t *testing.T) {
	for _, tc := range []struct {
		name  string
		value any
		shown string
	}{
		{"pki_addresses", true, "true"},
		{"pki_addresses", "None", "None"},
		{"pki_addresses", "{{ ip }}", "{{ ip }}"},
		{"pki_addresses", "10.0.0.1 10.0.0.2x", "10.0.0.2x"},
		{"pki_addresses", "10.0.0.300", "10.0.0.300"},
		{"pki_extra_sans", []any{"010.0.0.1"}, "010.0.0.1"},
		{"pki_extra_sans", "10.0.0.0/24", "10.0.0.0/24"},
		{"ansible_host", "10.0.0.256", "pki_addresses"},
		{"pki_name", "../x", "../x"},
		{"pki_name", "a\nb", `a\nb`},
		{"pki_name", true, "true"},
		{"pki_name", "None", "None"},
		{"pki_name", "{{ name }}", "{{ name }}"},
		{"pki_name", "10.0.0.300", "10.0.0.300"},
		{"pki_root", "etc/pki", "etc/pki"},
		{"pki_owner", "etcd:etcd", "etcd:etcd"},
		{"pki_valid_for", "soon", "soon"},
		{"pki_key_type", "rsa-1024", "rsa-1024"},
		{"pki_key_type", "ed25519", "kubeadm"},
	} {
		c := cluster(t, t.TempDir(), "kubeadm")
		c.Add("workers", "the-host")
		c.HostVars["the-host"][tc.name] = tc.value
		c.Refused(c.Job(), "the-host", tc.name, tc.shown)
		equal(t, c.Calls)
	}
}

func TestBadClusterVariablesWriteNothing(t *testing.T) {
	for _, tc := range []struct {
		name  string
		value any
		shown string
	}{
		{"pki_layout", "k8s", "kubeadm"},
		{"pki_ca_host", "", "no default"},
		{"pki_ca_host", "nowhere", "not in the inventory"},
		{"pki_ca_dir", "ca", "absolute"},
		{"pki_service_cidr", "10.43.0.0", "10.43.0.0"},
		{"pki_service_cidr", "10.43.0.0/33", "10.43.0.0/33"},
		{"pki_service_cidr", "10.43.0.0/16,10.44.0.0/16", "one IPv4 and one IPv6"},
		{"pki_api_endpoint", "http://api:6443", "http://api:6443"},
		{"pki_api_endpoint", "https://api:99999", "99999"},
		{"pki_api_endpoint", "https://fd00::1:6443", "brackets"},
		{"pki_cluster_domain", "cluster local", "cluster local"},
		{"pki_kubernetes_version", 1.30, "quotes"},
		{"pki_adopt", "maybe", "true or false"},
		{"pki_ca_keys_on_nodes", false, "k3s"},
		{"pki_token", "abcdef.0123456789abcdef", "bootstrap token"},
		{"pki_token", "K10abc::server:", "K10"},
		{"pki_agent_token", "two\nlines", "one line"},
	} {
		c := cluster(t, t.TempDir(), "k3s")
		c.Vars[tc.name] = tc.value
		c.Refused(c.Job(), tc.name, tc.shown)
		if _, err := sitetest.Try(site.Site, c.Job()); strings.HasSuffix(tc.name, "token") && strings.Contains(err.Error(), tc.value.(string)) {
			t.Errorf("the error shows the token: %v", err)
		}
	}
	c := cluster(t, t.TempDir(), "k3s")
	c.HostVars["c"]["pki_ca_dir"] = "/elsewhere"
	c.Refused(c.Job(), "pki_ca_dir differs", "a and c")
}

func TestNamesAsPeopleTypeThem(t *testing.T) {
	long := strings.Repeat("n", 60) + ".example.com"
	c := sitetest.New(t, t.TempDir(), "kubeadm", "control_plane:Node-1.Example.COM", "workers:"+long)
	c.Vars["pki_key_type"], c.Vars["pki_ca_key_type"] = "ecdsa-p256", "ecdsa-p256"
	c.Vars["pki_service_cidr"], c.Vars["pki_cluster_domain"] = []any{"fd00:43::/112", " 10.43.7.9/16"}, "Edge.Local."
	c.HostVars["Node-1.Example.COM"]["pki_addresses"] = "[FD00:0:0::1], IP:10.0.0.1"
	c.HostVars["Node-1.Example.COM"]["pki_extra_sans"] = []any{"bücher.example", []any{"*.apps.example", nil}}
	c.Site()
	equal(t, pki.NamesOf(certOf(c, "Node-1.Example.COM", "pki/apiserver.crt")), slices.Sorted(slices.Values([]string{
		"*.apps.example", "10.0.0.1", "10.43.0.1", "fd00::1", "fd00:43::1", "node-1.example.com", "xn--bcher-kva.example",
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.edge.local",
	}))...)
	config, err := kubeconfig.Parse(c.Read(long, "kubelet.conf"))
	must(t, err)
	if config.Server != "https://[fd00::1]:6443" || config.User != "system:node:"+long {
		t.Errorf("server %s, user %s", config.Server, config.User)
	}
	c.Settled()
}
