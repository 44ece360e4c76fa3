package rotation_test

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/load"
)

// edit replaces texts in an example's own file, and moves its declared paths into the lab.
func edit(l *lab.Lab, e *lab.Example, oldAndNew ...string) {
	file := filepath.Join(e.Inventory, "1-example.yml")
	l.WriteFile(file, strings.NewReplacer(append(oldAndNew, ": /etc/", ": "+l.Path("etc")+"/")...).Replace(l.ReadFile(file)))
}

func credentials(l *lab.Lab, dir, ca, pair string) lab.Credentials {
	dir = l.Path("etc/" + dir + "/")
	return lab.Credentials{CA: filepath.Join(dir, ca), Cert: filepath.Join(dir, pair+".crt"), Key: filepath.Join(dir, pair+".key")}
}

func TestNginxServesThroughoutARotation(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	e := l.Example("nginx.yml")
	nginx, address := l.Tool("nginx"), e.Hosts["web"].Address+":8443"
	server, client := credentials(l, "nginx/tls", "ca.crt", "server"), credentials(l, "billing", "ca.crt", "tls")
	config := l.WriteFile("nginx/nginx.conf", fmt.Sprintf(`daemon off; pid nginx.pid; events {}
http {
  access_log off; client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {
    listen %s ssl; ssl_certificate %s; ssl_certificate_key %s; ssl_client_certificate %s; ssl_crl %s;
    ssl_verify_client on; ssl_verify_depth 2;
    return 200 $ssl_client_s_dn;
  }
}`, address, server.Cert, server.Key, server.CA, strings.TrimSuffix(server.CA, "crt")+"crl"))
	args := []string{"-e", "stderr", "-p", filepath.Dir(config), "-c", config}
	edit(l, e, "systemctl reload nginx", nginx+" "+strings.Join(args, " ")+" -s reload")
	l.Site(e.Inventory).Changed(e.Groups["all"]...)

	call := func(as lab.Credentials) error {
		who, err := as.Request(http.MethodGet, "https://"+address, "")
		if err == nil && who != "CN=billing" {
			err = fmt.Errorf("nginx takes the client for %q", who)
		}
		return err
	}
	process := l.Server("nginx", func() error { return call(client) }, nginx, args...)
	old := keep(l, "old", client)
	stop := load.Start(10*time.Millisecond, func(int) error {
		// A pair that is read while it is switched is read again. No connection gets a second try.
		var held lab.Credentials
		l.Eventually("a whole pair", func() (err error) {
			held = keep(l, "held", client)
			_, err = held.TLS()
			return err
		})
		return call(held)
	})
	l.Certwright("rotate-ca", "-i", e.Inventory).OK("is complete")
	l.Eventually("nginx to refuse the old client", func() error {
		if old.CA = client.CA; call(old) == nil {
			return fmt.Errorf("it is let in")
		}
		return nil
	})
	if result := stop(); result.Err != nil || result.Done == 0 || process.Starts() != 1 {
		t.Fatalf("after %d requests and %d starts: %v\n%s", result.Done, process.Starts(), result.Err, process.Log())
	}
	if err := call(client); err != nil {
		t.Fatal(err)
	}

	stolen := keep(l, "stolen", client)
	l.Certwright("revoke", "-i", e.Inventory, "--cert", stolen.Cert).OK()
	l.Certwright("renew", "-i", e.Inventory).OK()
	l.Eventually("nginx to refuse the revoked client, and take its successor", func() error {
		if call(stolen) == nil {
			return fmt.Errorf("it is let in")
		}
		return call(client)
	})
	l.Certwright("audit", "-i", e.Inventory).OK()
}

// admit serves a webhook that allows everything. It reads its pair at its start, and again at a request for /reload.
func admit(t *testing.T, address string, files lab.Credentials) (calls *atomic.Int64) {
	var pair atomic.Pointer[tls.Certificate]
	reload := func(http.ResponseWriter, *http.Request) {
		loaded, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if pair.Store(&loaded); err != nil {
			t.Error(err)
		}
	}
	reload(nil, nil)
	calls, mux := &atomic.Int64{}, http.NewServeMux()
	mux.HandleFunc("/reload", reload)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		_ = json.NewDecoder(r.Body).Decode(&review)
		calls.Add(1)
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": %q, "allowed": true}}`, review.Request.UID)
	})
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: mux, ErrorLog: log.New(io.Discard, "", 0)}
	server.SetKeepAlivesEnabled(false) // So that the API server verifies it for each call.
	go func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Load(), nil }}))
	}()
	t.Cleanup(func() { _ = server.Close() })
	return calls
}

func TestDeclaredClientsAndAWebhookInARealCluster(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	e := l.Example("declared.yml")
	cp, address := e.Hosts["cp1"], e.Hosts["hooks"].Address+":8443"
	edit(l, e, "owner: prometheus", "owner: "+cp.User, "systemctl reload prometheus", "exit 0", "pki_layout:", "pki_key_type: ecdsa-p256\n    pki_ca_key_type: ecdsa-p256\n    pki_layout:",
		"systemctl reload webhook", fmt.Sprintf("%s --server=https://%s --insecure-skip-tls-verify --token=none get --raw=/reload", l.Tool("kubectl", lab.KubeNewest), address))
	l.Certwright("apply", "-i", e.Inventory).OK()
	etcd := l.Etcd(cp.Node("kubeadm"))
	api := l.APIServer(cp.Node("kubeadm"), etcd, lab.KubeOptions{})
	prometheus, webhook := credentials(l, "prometheus", "etcd-ca.crt", "etcd"), credentials(l, "webhook", "ca.crt", "tls")
	l.Kubectl(api, l.Path("etc/backup/kubeconfig"), "auth", "whoami").OK("backup", "[backup system:authenticated]")

	calls := admit(t, address, webhook)
	l.Kubectl(api, api.Admin, "create", "-f", l.WriteFile("hook.yml", fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
 metadata: {name: hook}, webhooks: [{name: hook.example.com, admissionReviewVersions: [v1], sideEffects: None, failurePolicy: Fail,
  clientConfig: {url: "https://%s/", caBundle: %s}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}]}`,
		address, base64.StdEncoding.EncodeToString([]byte(l.ReadFile(webhook.CA)))))).OK()
	// One that the inventory does not declare holds the rotation up, and is left as it is.
	l.Kubectl(api, api.Admin, "create", "-f", l.WriteFile("other.yml", strings.NewReplacer(address, l.Address()+":8443", "name: hook}", "name: other}", "[secrets]", "[pods]").Replace(l.ReadFile(l.Path("hook.yml"))))).OK()
	client := &load.Client{URLs: []string{api.URL}, TLS: kubeconfigTLS(l, api.Admin), Once: true}
	create := func(int) error {
		return client.Do(http.MethodPost, "/api/v1/namespaces/default/secrets", lab.Vars{"metadata": lab.Vars{"generateName": "s"}}, nil)
	}
	called := func() error {
		before := calls.Load()
		if err := create(0); err != nil || calls.Load() > before {
			return err
		}
		return fmt.Errorf("the webhook was not called")
	}
	l.Eventually("the API server to call the webhook", called)
	old, stop := l.ReadFile(webhook.CA), load.Start(100*time.Millisecond, func(int) error { return called() })
	rotateApps := []string{"rotate-ca", "-i", e.Inventory, "-e", "pki_rotate_cas=apps"}
	if stopped := l.Certwright(rotateApps...).Fails("webhook/other"); strings.Contains(stopped.Output, "webhook/hook:") {
		t.Fatalf("the declared webhook holds the rotation up:\n%s", stopped.Output)
	}
	l.Kubectl(api, api.Admin, "delete", "validatingwebhookconfiguration", "other").OK()
	l.Certwright(rotateApps...).OK("is complete")
	if result := stop(); result.Err != nil || called() != nil {
		t.Fatalf("after %d calls: %v", result.Done, result.Err)
	}
	bundle, _ := base64.StdEncoding.DecodeString(l.Kubectl(api, api.Admin, "get", "validatingwebhookconfiguration", "hook", "-o", "jsonpath={.webhooks[0].clientConfig.caBundle}").OK().Stdout)
	if string(bundle) != l.ReadFile(webhook.CA) || string(bundle) == old {
		t.Fatalf("the caBundle is not the new CA alone:\n%s", bundle)
	}

	// With authentication on, etcd takes a certificate's common name for the user.
	api.Stop()
	admin := etcd.Members[0].Client
	for _, command := range []string{"user add root --no-password", "user grant-role root root", "user add prometheus --no-password", "role add metrics",
		"role grant-permission metrics readwrite /metrics", "user grant-role prometheus metrics", "auth enable"} {
		l.Etcdctl(etcd, admin, strings.Fields(command)...).OK()
	}
	l.Etcdctl(etcd, prometheus, "put", "/metrics", "1").OK()
	l.Etcdctl(etcd, admin, "get", "/metrics").Fails()
	webhook.CA = prometheus.CA
	if _, err := webhook.Request(http.MethodGet, etcd.Endpoints()+"/metrics", ""); err == nil {
		t.Fatal("etcd takes the webhook's certificate")
	}
	if _, err := prometheus.Request(http.MethodGet, etcd.Endpoints()+"/metrics", ""); err != nil {
		t.Fatal(err)
	}
}
