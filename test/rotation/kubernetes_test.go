package rotation_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/load"
)

// kubeconfigTLS reads a kubeconfig each time that it is called.
func kubeconfigTLS(l *lab.Lab, path string) func() (*tls.Config, error) {
	return func() (*tls.Config, error) {
		c, err := kubeconfig.Parse([]byte(l.ReadFile(path)))
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(c.Cert.Data, c.Key.Data)
		config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
		config.RootCAs.AppendCertsFromPEM(c.CA.Data)
		return config, err
	}
}

func TestTwoAPIServersServeEverySecretThroughout(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	servers, members := l.Hosts("cp", 2), l.Hosts("etcd", 3)
	for _, h := range append(servers, members...) {
		h.UseLayout("kubeadm")
	}
	groups, vars := lab.Groups{"control_plane": servers, "etcd": members}, lab.Vars{"pki_encrypt_secrets": true, "pki_key_type": "ecdsa-p256"}
	l.Certwright("apply", "-i", l.Inventory(groups, vars)).OK()
	etcd := l.Etcd(lab.Nodes("kubeadm", members...)...)
	for i, m := range etcd.Members {
		members[i].Vars["pki_restart_command"] = m.RestartCommand()
	}
	wire := tripwire{l, t}
	var apis []*lab.APIServer
	for _, h := range servers {
		apis = append(apis, l.APIServer(h.Node("kubeadm"), etcd, lab.KubeOptions{}))
	}
	admin := apis[0].Admin
	manager := l.ControllerManager(apis[0], lab.KubeOptions{Flags: []string{
		"--leader-elect=false", "--controllers=serviceaccount-token,serviceaccount,csrsigning,root-ca-cert-publisher",
	}})
	only := func(service, command string) string {
		return fmt.Sprintf(`case " $PKI_SERVICES " in *" %s "*) %s;; esac`, service, command)
	}
	// The controller manager gives up on an API server that takes long to start.
	ready := fmt.Sprintf("until %s --kubeconfig=%s get --raw=/readyz; do sleep 0.3; done; ", l.Tool("kubectl", apis[0].Version), admin)
	servers[0].Vars["pki_restart_command"] = only("kube-apiserver", apis[0].RestartCommand()) + "; " + only("kube-controller-manager", ready+manager.RestartCommand())
	servers[1].Vars["pki_restart_command"] = wire.guard(only("kube-apiserver", apis[1].RestartCommand()))
	inventory := l.Inventory(groups, vars)
	run := func(command string, args ...string) *lab.Result {
		return l.Certwright(append([]string{command, "-i", inventory}, args...)...)
	}
	kubectl := func(args ...string) string { return strings.TrimSpace(l.Kubectl(apis[1], admin, args...).OK().Stdout) }

	// More than one page of Secrets, and a client that adds to them and reads them all.
	client := &load.Client{URLs: []string{apis[0].URL, apis[1].URL}, TLS: kubeconfigTLS(l, admin)}
	const secrets, first = "/api/v1/namespaces/default/secrets", 120
	create := func(n int) error {
		name := fmt.Sprint("s", n)
		return client.Do(http.MethodPost, secrets, lab.Vars{"metadata": lab.Vars{"name": name}, "stringData": lab.Vars{"v": name}}, nil)
	}
	readAll := func(c *load.Client, want int) error {
		var list struct {
			Items []struct {
				Metadata struct{ Name string }
				Data     struct{ V []byte }
			}
		}
		err := c.Do(http.MethodGet, secrets+"?fieldSelector=type=Opaque", nil, &list)
		for _, s := range list.Items {
			if string(s.Data.V) == s.Metadata.Name {
				want--
			}
		}
		if err == nil && want != 0 {
			err = fmt.Errorf("%d Secrets are missing or garbled", want)
		}
		return err
	}
	for n := range first {
		if err := create(n); err != nil {
			t.Fatal(err)
		}
	}
	stop := load.Start(time.Second, func(n int) error {
		if err := create(first + n); err != nil {
			return err
		}
		return readAll(client, first+n+1)
	})

	ca := servers[1].File("pki/ca.crt")
	published := func() string {
		_, data, _ := strings.Cut(kubectl("-n", "kube-public", "get", "configmap", "cluster-info", "-o", "jsonpath={.data.kubeconfig}"), "certificate-authority-data: ")
		pem, _ := base64.StdEncoding.DecodeString(strings.Fields(data)[0])
		return string(pem)
	}
	kubectl("-n", "kube-public", "create", "configmap", "cluster-info", "--from-literal=kubeconfig=clusters:\n- cluster:\n    certificate-authority-data: "+
		base64.StdEncoding.EncodeToString([]byte(l.ReadFile(ca)))+"\n    server: "+apis[0].URL+"\n  name: \"\"\n")
	kubectl("create", "-f", l.WriteFile("objects.yml", `
{apiVersion: v1, kind: Node, metadata: {name: forgotten}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}
---
{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: lasting, annotations: {kubernetes.io/service-account.name: robot}}}
`))
	oldAdmin := l.WriteFile("old-admin.conf", l.ReadFile(admin))

	t.Log("all three CAs")
	run("rotate-ca").Fails("kube-controller-manager signs with ca.crt", "ca-signer.crt")
	manager.Stop()
	for i, arg := range manager.Args {
		if strings.HasPrefix(arg, "--cluster-signing-") {
			manager.Args[i] = strings.Replace(arg, "ca.crt", "ca-signer.crt", 1)
		}
	}
	manager.Start()
	wire.kill("rotate-ca", "-i", inventory)
	run("rotate-ca", "-e", "pki_rotation_pause_after=trust").OK("Paused")
	wire.kill("rotate-ca", "-i", inventory)
	run("rotate-ca").Fails("node/forgotten")
	l.Kubectl(apis[1], oldAdmin, "get", "nodes").OK("forgotten")
	if published() != l.ReadFile(ca) || len(l.Certificates(ca)) != 2 || manager.PID() == 0 {
		t.Fatalf("cluster-info lacks one of the two CAs, or the controller manager has stopped:\n%s", manager.Log())
	}
	wire.kill("rotate-ca", "-i", inventory, "-e", "pki_accept_dependents=node/forgotten")
	run("rotate-ca").OK("is complete")
	l.Kubectl(apis[1], oldAdmin, "--insecure-skip-tls-verify", "get", "nodes").Fails()
	l.Kubectl(apis[1], oldAdmin, "--certificate-authority="+ca, "get", "nodes").Fails("logged in")
	if published() != l.ReadFile(ca) || len(l.Certificates(ca)) != 1 {
		t.Fatal("cluster-info or ca.crt holds more than the new CA")
	}

	t.Log("the encryption key")
	stored := func() string {
		return l.Etcdctl(etcd, etcd.Members[0].Client, "get", "--prefix", "/registry/secrets/").OK().Stdout
	}
	if !strings.Contains(stored(), "k8s:enc:aescbc:v1:aescbckey:") {
		t.Fatal("the Secrets are not encrypted to begin with")
	}
	const encryption = "pki_rotate_secrets=encryption"
	for _, phase := range []string{"trust", "switch"} {
		wire.kill("rotate-secrets", "-i", inventory, "-e", encryption, "-e", "pki_rotation_pause_after="+phase)
		run("rotate-secrets", "-e", encryption, "-e", "pki_rotation_pause_after="+phase).OK("Paused")
	}
	l.Etcdctl(etcd, etcd.Members[0].Client, "put", "/zone/straggler", "k8s:enc:aescbc:v1:aescbckey:x").OK()
	run("rotate-secrets", "-e", encryption).Fails("etcd still holds values under the old key, such as /zone/straggler")
	l.Etcdctl(etcd, etcd.Members[0].Client, "del", "/zone/straggler").OK()
	wire.kill("rotate-secrets", "-i", inventory, "-e", encryption)
	run("rotate-secrets", "-e", encryption).OK("is complete")
	if strings.Contains(stored()+l.ReadFile(servers[1].File("pki/encryption-config.yaml")), "aescbckey") {
		t.Fatal("the old encryption key is still in the configuration, or in use")
	}

	t.Log("the service-account key")
	accepted := func(token string) (count int) {
		for _, api := range apis {
			if _, err := (lab.Credentials{CA: ca}).Request(http.MethodGet, api.URL+"/api", "", "Authorization", "Bearer "+token); err == nil {
				count++
			}
		}
		return count
	}
	const tokens = "pki_rotate_secrets=service-account"
	oldToken := kubectl("create", "token", "robot")
	wire.kill("rotate-secrets", "-i", inventory, "-e", tokens)
	run("rotate-secrets", "-e", "pki_rotation_pause_after=trust").OK("Paused")
	wire.kill("rotate-secrets", "-i", inventory)
	run("rotate-secrets").OK("Run rotate_secrets again after")
	newToken := kubectl("create", "token", "robot")
	if accepted(oldToken) != 2 || accepted(newToken) != 2 {
		t.Fatal("a server refuses the old or the new token during the overlap")
	}
	run("rotate-secrets", "-e", "pki_token_overlap=0").Fails("token/default/lasting")
	kubectl("delete", "secret", "lasting")
	wire.kill("rotate-secrets", "-i", inventory, "-e", "pki_token_overlap=0")
	run("rotate-secrets").OK("is complete")
	if accepted(oldToken) != 0 || accepted(newToken) != 2 {
		t.Fatal("a server takes the old token, or refuses the new one, after the overlap")
	}

	result := stop()
	if result.Err != nil {
		t.Fatalf("after %d rounds: %v", result.Done, result.Err)
	}
	t.Logf("%d rounds; the longest pause was %s", result.Done, result.Pause)
	// Both have started since the old key went, so neither answers from its cache alone.
	for _, api := range apis {
		if err := readAll(&load.Client{URLs: []string{api.URL}, TLS: client.TLS}, first+result.Done); err != nil {
			t.Fatal(err)
		}
	}
	run("plan", "--exit-code").OK()
}
