package rotate_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/kubeconfig"
)

func TestCAKeysLeaveTheNodes(t *testing.T) {
	w := kubeadmWorld(t)
	const manifest = "manifests/kube-controller-manager.yaml"
	w.Write("a", manifest, []byte(managerPod+"    - --cluster-signing-key-file=/etc/kubernetes/pki/ca.key\n"))
	w.api = func(*server, *http.Request) any { return json.RawMessage(`{}`) }
	stored := w.Path("n", "../../var/lib/kubelet/pki/kubelet-client-current.pem")
	config := must(kubeconfig.Parse(w.Read("n", "kubelet.conf")))
	if os.Symlink(moduletest.Write(t, filepath.Join(filepath.Dir(stored), "kubelet-client-2020.pem"), slices.Concat(config.Cert.Data, config.Key.Data)), stored) != nil {
		t.Fatal("cannot link the kubelet's pair")
	}
	w.Write("n", "kubelet.conf", must(kubeconfig.UpdateOwn(w.Read("n", "kubelet.conf"), kubeconfig.Owner{Program: true}, kubeconfig.Config{Cert: kubeconfig.Source{Path: stored}, Key: kubeconfig.Source{Path: stored}})))
	keysOn := func(host string) (names []string) {
		for _, pattern := range []string{w.Path(host, "pki/*ca.key"), w.HostVars[host]["pki_state_dir"].(string) + "/*/replaced/*/*ca.key"} {
			for _, path := range must(filepath.Glob(pattern)) {
				names = append(names, strings.TrimLeft(filepath.Base(path), "0123456789-"))
			}
		}
		return names
	}
	has := func(want ...string) {
		t.Helper()
		if got := keysOn("a"); !slices.Equal(got, want) {
			t.Fatalf("the node has %q, want %q", got, want)
		}
	}
	remove := vars{"pki_remove_dropped_ca_keys": true}

	// An earlier rotation, with keys on the nodes, leaves a key in each state folder.
	w.set(vars{"pki_rotate_cas": "ca"})
	w.ok(rotate.CAs, nil)
	has("ca.key", "front-proxy-ca.key", "ca.key")

	w.set(vars{"pki_ca_keys_on_nodes": false})
	w.ok(rotate.CAs, pauseAfter(cadir.Switch))
	w.has(string(w.Read("a", manifest)), "--cluster-signing-cert-file=\n", "--cluster-signing-key-file=\n", "pki/ca.crt # stays")
	w.ok(site.Site, remove)
	has("ca.key", "front-proxy-ca.key") // The way back is still open, so only the oldest has gone.
	w.ok(rotate.CAs, nil)
	w.Settled()
	w.ok(site.Site, vars{"pki_remove_dropped_ca_keys": true, "check": true})
	has("ca.key", "front-proxy-ca.key")
	w.ok(site.Site, remove)
	has("front-proxy-ca.key")
	w.set(remove)
	w.Settled()

	// The kubelet can no longer renew, and prefers its stored pair to any in its kubeconfig.
	for range 2 {
		before := must(os.ReadFile(stored))
		w.ok(rotate.Renew, vars{"pki_force": true})
		config := must(kubeconfig.Parse(w.Read("n", "kubelet.conf")))
		if now := must(os.ReadFile(stored)); bytes.Equal(before, now) || len(config.Cert.Data) == 0 || !bytes.HasPrefix(now, config.Cert.Data) {
			t.Fatal("the kubelet's stored pair is not the new one")
		}
		must(tls.LoadX509KeyPair(stored, stored))
	}
}
