package config

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
)

// declaring reads a worker w with these entries, in YAML, beside a control-plane host at 192.0.2.1.
func declaring(t *testing.T, layoutName, cas, entries string) (layout.Host, error) {
	t.Helper()
	vars := func(text string) (values map[string]any) {
		var parsed map[string]any
		if err := yaml.Unmarshal([]byte("pki_layout: "+layoutName+"\npki_cas: "+cas+"\n"+text), &parsed); err != nil {
			t.Fatal(err)
		}
		data, _ := json.Marshal(parsed)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		_ = decoder.Decode(&values)
		return values
	}
	c, err := NewCluster(&inventory.Inventory{
		Groups: map[string][]string{"control_plane": {"cp"}, "workers": {"w"}},
		Hosts:  map[string]*inventory.Host{"cp": {Name: "cp", Vars: vars("ansible_host: 192.0.2.1")}, "w": {Name: "w", Vars: vars("pki_certificates: " + entries)}},
	})
	if err != nil {
		return layout.Host{}, err
	}
	return c.Host("w")
}

const pair = "cert: /x/a.crt, key: /x/a.key"

func TestACAsNameMeansTheRightOneForTheUsage(t *testing.T) {
	for given, want := range map[string]string{
		"etcd etcd client":             "ca ca",
		"openshift etcd both":          "ca ca",
		"kubeadm etcd client":          "etcd/ca etcd/ca",
		"kubeadm kubernetes both":      "ca ca",
		"kubeadm front-proxy server":   "front-proxy-ca front-proxy-ca",
		"kubespray etcd client":        "etcd-ca etcd-ca",
		"k3s etcd client":              "etcd/server-ca etcd/server-ca",
		"k3s kubernetes client":        "client-ca server-ca",
		"k3s-legacy kubernetes server": "server-ca client-ca",
		"rke2 front-proxy server":      "request-header-ca request-header-ca",
		"none apps both":               "apps apps",
	} {
		f := strings.Fields(given)
		h, err := declaring(t, f[0], "[{name: apps}]", "[{name: a, sans: a.example, ca_file: /x/ca.crt, "+pair+", ca: "+f[1]+", usage: "+f[2]+"}]")
		if err != nil {
			t.Errorf("%s: %v", given, err)
			continue
		}
		w := layout.For(h)
		if got := w.Item("declared/a/tls.crt").CA + " " + w.Item("declared/a/ca.crt").CA; got != want {
			t.Errorf("%s: signed by and trusting %q, want %q", given, got, want)
		}
	}
}

func TestWhatNeedsPrivileged(t *testing.T) {
	for entry, needs := range map[string]bool{
		"ca: kubernetes, usage: client, groups: [backup, 'system:monitoring']":        false,
		"ca: kubernetes, usage: client, groups: ['system:masters']":                   true,
		"ca: kubernetes, usage: client, groups: 'x, kubeadm:cluster-admins'":          true,
		"ca: kubernetes, usage: client, groups: ['system:nodes']":                     true,
		"ca: kubernetes, usage: client, common_name: 'system:node:w'":                 true,
		"ca: kubernetes, usage: client, common_name: kube-apiserver-kubelet-client":   true,
		"ca: front-proxy, usage: client":                                              true,
		"ca: front-proxy-ca, usage: both, sans: a.example":                            true,
		"ca: front-proxy, usage: server, sans: a.example":                             false,
		"ca: kubernetes, usage: server, sans: [hook.default.svc, 192.0.2.9]":          false,
		"ca: kubernetes, usage: server, sans: Kubernetes.Default":                     true,
		"ca: kubernetes, usage: server, sans: '*.default.svc'":                        true,
		"ca: kubernetes, usage: server, sans: kubernetes.default.svc.another.example": true,
		"ca: kubernetes, usage: server, sans: 10.96.0.1":                              true,
		"ca: kubernetes, usage: server, sans: 192.0.2.1":                              true,
		"ca: etcd, usage: server, sans: 192.0.2.1":                                    false,
	} {
		_, err := declaring(t, "kubeadm", "", "[{name: a, "+pair+", "+entry+"}]")
		if (err != nil) != needs || (needs && !strings.Contains(err.Error(), "privileged: true")) {
			t.Errorf("%s: %v", entry, err)
		}
		if _, err := declaring(t, "kubeadm", "", "[{name: a, privileged: true, "+pair+", "+entry+"}]"); err != nil {
			t.Errorf("%s, privileged: %v", entry, err)
		}
	}
}

func TestBadEntriesNameTheHostTheEntryAndTheWayOut(t *testing.T) {
	const client = "{name: a, ca: etcd, usage: client, "
	for _, c := range []struct{ layout, entries, want string }{
		{"kubeadm", "{name: a}", "it is not a list"},
		{"kubeadm", "[a]", "entry 1: it has no name"},
		{"kubeadm", "[{name: ../a}]", "entry 1: \"../a\" cannot name an entry"},
		{"kubeadm", "[" + strings.Repeat("a,", MaxEntries+1) + "]", "the limit is 200"},
		{"kubeadm", "[" + client + pair + ", cafile: /x/ca}]", "entry a: \"cafile\" is not a key of an entry; did you mean ca_file?"},
		{"kubeadm", "[{name: a, usage: client, " + pair + "}]", "entry a: it names no ca; give one of [etcd, kubernetes"},
		{"kubeadm", "[{name: a, ca: apps, usage: client, " + pair + "}]", "entry a: there is no CA \"apps\""},
		{"etcd", "[{name: a, ca: kubernetes, usage: client, " + pair + "}]", "entry a: there is no CA \"kubernetes\""},
		{"kubeadm", "[{name: a, ca: etcd, " + pair + "}]", "entry a: it has no usage"},
		{"kubeadm", "[{name: a, ca: etcd, usage: peer, " + pair + "}]", "entry a: usage: \"peer\" is not a usage"},
		{"kubeadm", "[{name: a, ca: etcd, usage: server, " + pair + "}]", "entry a: a server needs names"},
		{"k3s", "[{name: a, ca: kubernetes, usage: both, sans: a, " + pair + "}]", "entry a: k3s has one CA for clients and another for servers"},
		{"kubeadm", "[" + client + "cert: /x/a.crt}]", "entry a: it has only one of cert and key"},
		{"kubeadm", "[" + client + "ca_file: /x/ca.crt}]", "entry a: it names no file"},
		{"kubeadm", "[" + client + "kubeconfig: /x/k}]", "entry a: a kubeconfig is for a client of Kubernetes"},
		{"kubeadm", "[" + client + "cert: a.crt, key: /x/a.key}]", "entry a: cert: \"a.crt\" is not an absolute path"},
		{"kubeadm", "[" + client + "cert: /x/a, key: /x/./a}]", "entry a: cert and key are both /x/a"},
		{"kubeadm", "[" + client + "cert: /x, key: /x/a.key}]", "entry a: /x is the folder of /x/a.key"},
		{"kubeadm", "[" + client + pair + ", mode: 640}]", "entry a: mode: "},
		{"kubeadm", "[" + client + pair + ", reload: yes, valid_for: 1d, renew_before: 2d}]", "entry a: renew_before is not less"},
		{"kubeadm", "[" + client + pair + ", reload: true}]", "entry a: reload: true is a yes-or-no value"},
		{"kubeadm", "[" + client + pair + "}, " + client + pair + "}]", "entry a: an earlier entry has that name"},
		{"kubeadm", "[" + client + pair + "}, {name: b, ca: etcd, usage: client, cert: /x/b.crt, key: /x//a.key}]", "entry b: /x/a.key is also a file of the entry a"},
		{"kubeadm", "[" + client + pair + ", ca_file: /etc/kubernetes/pki/ca.crt}]", "entry a: /etc/kubernetes/pki/ca.crt is a file of the layout kubeadm"},
		{"kubeadm", "[" + client + "cert: /var/lib/kubelet/pki/kubelet.crt, key: /x/k}]", "entry a: /var/lib/kubelet/pki/kubelet.crt is a file of the layout"},
	} {
		if _, err := declaring(t, c.layout, "", c.entries); err == nil || !strings.HasPrefix(err.Error(), "host w: pki_certificates: ") || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.120s:\n got %v\nwant %s", c.entries, err, c.want)
		}
	}
	for cas, want := range map[string]string{
		"[{name: etcd}]": "is taken", "[{name: ca}]": "is taken", "[{name: A.b}]": "cannot name a CA's files", "[{name: a}, {name: a}]": "earlier entry",
		"[{name: a, valid: 1y}]": "not a key", "[{name: a, key_type: dsa}]": "key_type", "apps": "not a list",
	} {
		if _, err := declaring(t, "kubeadm", cas, ""); err == nil || !strings.Contains(err.Error(), "pki_cas") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", cas, err, want)
		}
	}
}
