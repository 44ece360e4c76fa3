package rotate_test

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/internal/ansible/moduletest"
	"github.com/certwright/certwright/internal/controller/rotate"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/pki"
)

const managerPod = `apiVersion: v1
kind: Pod
metadata:
  name: kube-controller-manager
spec:
  containers:
  - command:
    - --cluster-signing-cert-file=/etc/kubernetes/pki/ca.crt
    - --root-ca-file=/etc/kubernetes/pki/ca.crt # stays
`

func TestKubeadmSignerKubeletAndPods(t *testing.T) {
	t.Parallel()
	w := kubeadmWorld(t)
	old := w.certs("a", "pki/ca.crt")[0]
	w.Write("a", "manifests/kube-controller-manager.yaml", []byte(managerPod))
	// The worker is as kubeadm leaves it, and its kubelet is restarted by the user's own command.
	stored := w.Path("n", "../../var/lib/kubelet/pki/kubelet-client-current.pem")
	config := must(kubeconfig.Parse(w.Read("n", "kubelet.conf")))
	if os.Symlink(moduletest.Write(t, filepath.Join(filepath.Dir(stored), "kubelet-client-2020.pem"), slices.Concat(config.Cert.Data, config.Key.Data)), stored) != nil {
		t.Fatal("cannot link the kubelet's pair")
	}
	w.Write("n", "kubelet.conf", must(kubeconfig.UpdateOwn(w.Read("n", "kubelet.conf"), kubeconfig.Owner{Program: true}, kubeconfig.Config{Cert: kubeconfig.Source{Path: stored}, Key: kubeconfig.Source{Path: stored}})))
	w.api = func(_ *server, r *http.Request) any {
		return json.RawMessage(map[bool]string{false: `{}`, true: `{"items": [{"metadata": {"namespace": "shop", "name": "till"},
			"spec": {"containers": [{"volumeMounts": [{"mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]}]},
			"status": {"containerStatuses": [{"state": {"running": {"startedAt": "2020-01-01T00:00:00Z"}}}]}}]}`}[r.URL.Path == "/api/v1/pods"])
	}
	signs := func() {
		t.Helper()
		if _, err := tls.LoadX509KeyPair(w.Path("a", "pki/ca-signer.crt"), w.Path("a", "pki/ca.key")); err != nil || len(w.certs("a", "pki/ca-signer.crt")) != 1 {
			t.Fatalf("the controller manager cannot sign: %v", err)
		}
	}

	w.ok(rotate.CAs, pauseAfter(cadir.Trust))
	signs()
	w.has(string(w.Read("a", "manifests/kube-controller-manager.yaml")), "signing-cert-file=/etc/kubernetes/pki/ca-signer.crt\n", "pki/ca.crt # stays")
	w.refuses(rotate.CAs, vars{"pki_rotate_cas": "ca"}, "is under way")
	w.fails(rotate.CAs, nil, "pods/shop/till: a bare pod")
	signs()
	w.ok(rotate.CAs, vars{"pki_accept_dependents": true})
	signs()
	w.endsWith(false, old, "pki/ca.crt")
	pair, config := must(tls.LoadX509KeyPair(stored, stored)), must(kubeconfig.Parse(w.Read("n", "kubelet.conf")))
	if _, err := os.Readlink(stored); err != nil || !pki.IssuedBy(pair.Leaf, w.certs("n", "pki/ca.crt")[0]) || config.Cert.Path != stored {
		t.Fatalf("the kubelet's own pair is from %s, and kubelet.conf points at %q", pair.Leaf.Issuer, config.Cert.Path)
	}
	if certs := must(pki.ParseCerts(config.CA.Data)); len(certs) != 1 {
		t.Fatal("a kubeconfig is left with two CAs")
	}

	// One CA alone leaves the others, and the workers, as they are.
	worker := w.Read("n", "kubelet.conf")
	w.ok(rotate.CAs, vars{"pki_rotate_cas": "front-proxy-ca"})
	if !bytes.Equal(worker, w.Read("n", "kubelet.conf")) || slices.Contains(w.restarts, "n kubelet") {
		t.Fatal("the worker was touched")
	}
}

var keyName = regexp.MustCompile(`"name":"([^"]+)"`)

// secrets stands in for etcd behind the API servers: it knows which key each Secret is under.
func (w *world) secrets() (under map[string]string, readable func()) {
	under = map[string]string{"one": "aescbckey", "two": "aescbckey", "three": "aescbckey"}
	w.api = func(s *server, r *http.Request) any {
		switch {
		case r.Method == http.MethodPatch:
			under[path.Base(r.URL.Path)] = keyName.FindStringSubmatch(s.encryption)[1]
		case r.URL.Path == "/api/v1":
			return json.RawMessage(`{"resources": [{"name": "secrets"}]}`)
		case r.URL.Path == "/api/v1/secrets":
			this := map[string]string{"": "one", "two": "two", "three": "three"}[r.URL.Query().Get("continue")]
			return json.RawMessage(fmt.Sprintf(`{"metadata": {"continue": %q}, "items": [{"metadata": {"namespace": "x", "name": %q}}]}`,
				map[string]string{"one": "two", "two": "three"}[this], this))
		case !strings.HasPrefix(r.URL.Path, "/api/"):
			return http.StatusNotFound
		}
		return struct{}{}
	}
	return under, func() {
		w.t.Helper()
		for _, s := range w.servers {
			for _, other := range w.servers {
				under["next"] = keyName.FindStringSubmatch(other.encryption)[1]
				for name, key := range under {
					w.has(s.encryption+name, `"`+key+`"`)
					w.has(string(w.Read(s.host, "pki/encryption-config.yaml")), `"`+key+`"`)
				}
			}
		}
		delete(under, "next")
	}
}

func TestNoSecretIsEverUnreadable(t *testing.T) {
	t.Parallel()
	w := kubeadmWorld(t)
	under, readable := w.secrets()
	only := func(more vars) vars {
		more["pki_rotate_secrets"] = "encryption"
		return more
	}
	keys := func() int { return len(keyName.FindAll(w.Read("b", "pki/encryption-config.yaml"), -1)) }
	w.crawl(rotate.Secrets, only(vars{}), cadir.Encryption, readable)
	second := under["three"]
	if second == "aescbckey" || keys() != 1 {
		t.Fatalf("the Secrets are under %v, and there are %d keys", under, keys())
	}

	w.ok(rotate.Secrets, only(pauseAfter(cadir.Switch)))
	under["two"] = keyName.FindStringSubmatch(w.servers[0].encryption)[1]
	w.ok(rotate.Secrets, only(vars{"pki_rotation_abandon": true}), "is abandoned")
	if readable(); under["two"] != second || keys() != 1 {
		t.Fatalf("after going back the Secrets are under %v", under)
	}

	working := w.api
	w.api = func(s *server, r *http.Request) any {
		if strings.HasSuffix(r.URL.Path, "/three") {
			return http.StatusInternalServerError
		}
		return working(s, r)
	}
	w.fails(rotate.Secrets, only(vars{"pki_accept_dependents": "all"}), "could not be rewritten", "secrets/three")
	if readable(); keys() != 2 {
		t.Fatal("the old key went although a Secret needs it")
	}
}

func TestOldTokensWorkUntilTheOverlapEnds(t *testing.T) {
	t.Parallel()
	w := kubeadmWorld(t)
	w.secrets()
	signer := func(host string) string {
		return pki.KeyID(must(pki.ParseKey(w.Read(host, "pki/sa.key"), "")).Public())
	}
	verifiers := func(host string) (ids []string) {
		for _, key := range must(pki.ParsePublicKeys(w.Read(host, "pki/sa.pub"))) {
			ids = append(ids, pki.KeyID(key))
		}
		return ids
	}
	old := signer("a")
	w.ok(rotate.Secrets, nil, "the encryption key is complete", "Run rotate_secrets again after")
	encryption := w.Read("a", "pki/encryption-config.yaml")
	w.ok(rotate.Secrets, nil, "Run rotate_secrets again after")
	if w.restarted(); signer("b") == old || !slices.Equal(verifiers("b"), []string{signer("b"), old}) {
		t.Fatalf("during the overlap %s signs and %q verify", signer("b"), verifiers("b"))
	}
	w.ok(rotate.Secrets, vars{"pki_token_overlap": "0s"}, "is complete")
	if !slices.Equal(verifiers("b"), []string{signer("a")}) || !bytes.Equal(encryption, w.Read("a", "pki/encryption-config.yaml")) {
		t.Fatal("the old key stayed, or resuming began another rotation")
	}
	w.ok(rotate.Secrets, vars{"pki_rotate_older_than": "30d"}, "not due")
	w.restarted()

	w.crawl(rotate.Secrets, vars{"pki_rotate_secrets": "service-account", "pki_token_overlap": 0}, cadir.ServiceAccount, func() {
		if !slices.Contains(verifiers("a"), signer("b")) || !slices.Contains(verifiers("b"), signer("a")) {
			t.Fatal("one server would refuse the other's tokens")
		}
	})
	w.Settled()
}

func TestNoEndpointsStillMeansThatTheAPIIsAsked(t *testing.T) {
	t.Parallel()
	w := kubeadmWorld(t)
	w.lenient = true // No health page is asked.
	w.api = func(_ *server, r *http.Request) any {
		return json.RawMessage(map[bool]string{false: `{}`, true: `{"items": [{"metadata": {"name": "stray"}}]}`}[r.URL.Path == "/api/v1/nodes"])
	}
	delete(w.HostVars["a"], "pki_endpoints")
	delete(w.HostVars["b"], "pki_endpoints")
	closed, open := w.Vars["pki_api_endpoint"], w.servers[1].address
	w.set(vars{"pki_rotate_cas": "ca", "pki_api_endpoint": open})
	w.fails(rotate.CAs, nil, "node/stray")

	// A load balancer that is down does not show that no API server runs.
	address, port, _ := strings.Cut(open, ":")
	w.HostVars["b"]["pki_addresses"] = []any{address, w.HostVars["b"]["ansible_host"]}
	w.set(vars{"pki_api_endpoint": closed, "pki_api_port": port, "pki_drop_names": true})
	w.fails(rotate.CAs, nil, "node/stray")
}
