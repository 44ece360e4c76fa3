package recovery

import (
	"os"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

// The openssl commands are those of docs/tasks/company-pki.md.
func TestAnOfflineRootAndAVaultedPassphrase(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	openssl := func(args ...string) *lab.Result { return l.Run(l.Tool("openssl"), args...).OK() }
	openssl("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "7300", "-subj", "/CN=Company Root",
		"-addext", "keyUsage = critical, keyCertSign, cRLSign", "-keyout", "root.key", "-out", l.WriteFile("signed/root.crt", ""))
	h := l.Host("cp")
	vars := lab.Vars{"pki_layout": "kubeadm", "pki_key_type": "ecdsa-p256", "pki_ca_key_type": "ecdsa-p256", "pki_ca_csr": true, "pki_ca_signed_certs": l.Path("signed")}
	inventory := l.Inventory(lab.Groups{"control_plane": {h}}, vars)
	vault := []string{"--vault-password-file", l.WriteFile("vault-password", "vault\n"), "-e", "@" + l.WriteFile("vault.yml", "pki_ca_passphrase: open sesame\n")}
	l.Exec(l.AnsibleCommand("ansible-vault", "encrypt", "vault.yml", vault[0], vault[1])).OK()

	l.Site(inventory, vault...).Fails("has yet to sign", l.CADir+"/requests/pki/etcd/ca.csr")
	if _, err := os.Stat(h.Root); err == nil {
		t.Fatal("the host got files before there was a CA")
	}
	module(t, l, "cluster_ca", lab.Vars{"path": l.CADir, "passphrase": "open sesame", "csr": true}).OK(`"changed":false`, "BEGIN CERTIFICATE REQUEST")
	for _, name := range []string{"ca", "front-proxy-ca", "etcd/ca"} {
		openssl("x509", "-req", "-in", l.CADir+"/requests/pki/"+name+".csr", "-copy_extensions", "copy", "-days", "3650",
			"-CA", "signed/root.crt", "-CAkey", "root.key", "-out", "signed/"+strings.ReplaceAll(name, "/", "-")+".crt")
	}
	if play := l.Site(inventory, append(vault, "-vvv")...).Changed(h); strings.Contains(play.Output, "open sesame") {
		t.Error("the passphrase was printed")
	}
	openssl("pkey", "-in", l.CADir+"/pki/ca.key", "-passin", "pass:open sesame", "-noout")
	l.Run(l.Tool("openssl"), "pkey", "-in", l.CADir+"/pki/ca.key", "-passin", "pass:wrong", "-noout").Fails()

	// Whoever trusts only the root can verify the servers, and the control plane runs.
	served := h.File("pki/apiserver.crt")
	l.Verify(l.Path("signed/root.crt"), served, "-untrusted", served, "-purpose", "sslserver")
	etcd := l.Etcd(h.Node("kubeadm"))
	api := l.APIServer(h.Node("kubeadm"), etcd, lab.KubeOptions{})
	l.Kubectl(api, api.Admin, "get", "namespace", "kube-system").OK()

	// Each CA's clients carry their chain up to the shared root, and still open no other CA's service.
	node := h.Node("kubeadm")
	health, version := etcd.Members[0].URL+"/health", api.URL+"/api"
	_, err := node.Credentials("pki/etcd/ca", "pki/apiserver-etcd-client").Request("GET", health, "")
	must(t, err)
	if _, err := node.Credentials("pki/etcd/ca", "pki/apiserver-kubelet-client").Request("GET", health, ""); err == nil {
		t.Error("a Kubernetes client opened etcd")
	}
	_, err = node.Credentials("pki/ca", "pki/apiserver-kubelet-client").Request("GET", version, "")
	must(t, err)
	if _, err := node.Credentials("pki/ca", "pki/apiserver-etcd-client").Request("GET", version, ""); err == nil {
		t.Error("an etcd client opened the API server")
	}
}
