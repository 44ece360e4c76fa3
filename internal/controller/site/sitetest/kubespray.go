package sitetest

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// Kubespray is a model of what kubespray's cluster.yml does to a cluster's certificates and
// keys. It follows the roles of release 2.31, which each step names, and uses none of certwright's code.
type Kubespray struct{ *Cluster }

// File returns the place on a host of an absolute path.
func (k Kubespray) File(host, path string) string { return k.Path(host, "../../../.."+path) }

func (k Kubespray) variable(host, name, usual string) string {
	if value := cmp.Or(k.HostVars[host][name], k.Vars[name]); value != nil {
		return fmt.Sprint(value)
	}
	return usual
}

func (k Kubespray) read(host, path string) []byte {
	k.T.Helper()
	data, err := os.ReadFile(k.File(host, path))
	k.must(err)
	return data
}

func (k Kubespray) has(host, path string) bool {
	_, err := os.Stat(k.File(host, path))
	return err == nil
}

// clear makes way for a new file, as Ansible's modules do by renaming one into place.
func (k Kubespray) clear(host, path string) string {
	k.must(os.MkdirAll(filepath.Dir(k.File(host, path)), 0o700))
	k.must(os.RemoveAll(k.File(host, path)))
	return k.File(host, path)
}

func (k Kubespray) write(host, path string, data []byte, mode os.FileMode) {
	k.must(os.WriteFile(k.clear(host, path), data, mode))
}

const (
	etcdDir = "/etc/ssl/etcd/ssl/"
	kubeDir = "/etc/kubernetes/ssl/"
)

// Run is one run of cluster.yml. It fails the test where that would fail, or reset a host.
func (k Kubespray) Run() {
	k.T.Helper()
	planes := k.Groups["kube_control_plane"]
	nodes := slices.Compact(slices.Sorted(slices.Values(slices.Concat(planes, k.Groups["kube_node"]))))
	clients, calico := planes, k.variable("", "calico_datastore", "kdd") == "etcd"
	if calico {
		clients = nodes
	}
	if k.variable("", "cert_management", "script") == "script" {
		k.etcdCertificates(clients)
	}
	for _, host := range clients {
		k.read(host, etcdDir+"ca.pem") // etcd/tasks/upd_ca_trust.yml
	}
	for _, host := range planes {
		if k.variable(host, "kube_encrypt_secret_data", "false") == "true" {
			k.encryptAtRest(host)
		}
		k.controlPlane(host)
	}
	for _, host := range nodes {
		// kubernetes/kubeadm/tasks/main.yml
		if !slices.Contains(planes, host) && !k.has(host, "/etc/kubernetes/kubelet.conf") {
			k.write(host, kubeDir+"ca.crt", k.read(planes[0], kubeDir+"ca.crt"), 0o644)
			k.bootstrap(host, "localhost")
		}
		// network_plugin/calico/tasks/install.yml
		for from, to := range map[string]string{"ca.pem": "ca_cert.crt", "node-" + host + ".pem": "cert.crt", "node-" + host + "-key.pem": "key.pem"} {
			if calico {
				k.must(os.Link(k.File(host, etcdDir+from), k.clear(host, "/etc/calico/certs/"+to)))
				k.must(os.Chmod(k.File(host, etcdDir+from), 0o640))
			}
		}
	}
}

// sign is openssl's or kubeadm's: it takes the first certificate of the CA's file. Without a CA it makes one.
func (k Kubespray) sign(ca *tls.Certificate, subject pkix.Name, names []string, usage ...x509.ExtKeyUsage) (cert, key []byte) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	k.must(err)
	template := &x509.Certificate{Subject: subject, ExtKeyUsage: usage, NotBefore: time.Now().Add(-time.Minute), NotAfter: time.Now().AddDate(1, 0, 0), BasicConstraintsValid: true}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	if ca == nil {
		template.IsCA, ca = true, &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	cert, err = x509.CreateCertificate(rand.Reader, template, ca.Leaf, private.Public(), ca.PrivateKey)
	k.must(err)
	key, err = x509.MarshalPKCS8PrivateKey(private)
	k.must(err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
}

func (k Kubespray) pair(host, cert, key string) *tls.Certificate {
	k.T.Helper()
	pair, err := tls.X509KeyPair(k.read(host, cert), k.read(host, key))
	k.must(err)
	return &pair
}

// etcdCertificates is etcd/tasks/gen_certs_script.yml with templates/make-ssl-etcd.sh.j2 and openssl.conf.j2.
func (k Kubespray) etcdCertificates(clients []string) {
	members := k.Groups["etcd"]
	first := members[0]
	if !k.has(first, etcdDir+"ca-key.pem") {
		cert, key := k.sign(nil, pkix.Name{CommonName: "etcd-ca"}, nil)
		k.write(first, etcdDir+"ca.pem", cert, 0o644)
		k.write(first, etcdDir+"ca-key.pem", key, 0o600)
	}
	names := []string{"localhost", "127.0.0.1", "::1", "etcd", "etcd.kube-system", "etcd.kube-system.svc", "etcd.kube-system.svc.cluster.local"}
	for _, host := range members {
		names = append(names, host, k.variable(host, "ip", ""))
	}
	ca, files := k.pair(first, etcdDir+"ca.pem", etcdDir+"ca-key.pem"), []string{"ca.pem", "ca-key.pem"}
	for kind, hosts := range map[string][]string{"member": members, "admin": members, "node": clients} {
		for _, host := range hosts {
			base := kind + "-" + host
			cert, key := k.sign(ca, pkix.Name{CommonName: "etcd-" + base}, names, x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth)
			k.write(first, etcdDir+base+".pem", cert, 0o644)
			k.write(first, etcdDir+base+"-key.pem", key, 0o600)
			files = append(files, base+".pem", base+"-key.pem")
		}
	}
	for _, host := range slices.Concat(members[1:], clients) {
		for _, file := range files {
			if host != first && (slices.Contains(members, host) || slices.Contains([]string{"ca.pem", "node-" + host + ".pem", "node-" + host + "-key.pem"}, file)) {
				k.write(host, etcdDir+file, k.read(first, etcdDir+file), 0o640)
			}
		}
	}
	for _, host := range k.Groups["kube_control_plane"] {
		for _, other := range k.Groups["kube_control_plane"] {
			for _, suffix := range []string{".pem", "-key.pem"} {
				path := etcdDir + "node-" + other + suffix
				if info, err := os.Lstat(k.File(host, path)); err != nil || !info.Mode().IsRegular() {
					k.must(os.Symlink(k.File(host, etcdDir+"node-"+host+suffix), k.clear(host, path)))
				}
			}
		}
	}
}

// encryptAtRest is kubernetes/control-plane/tasks/encrypt-at-rest.yml with its template.
func (k Kubespray) encryptAtRest(host string) {
	k.T.Helper()
	const file = kubeDir + "secrets_encryption.yaml"
	var config struct {
		Resources []struct {
			Providers []map[string]struct{ Keys []struct{ Secret string } }
		}
	}
	k.must(yaml.Unmarshal(k.read(host, file), &config))
	algorithm := k.variable(host, "kube_encryption_algorithm", "secretbox")
	keys := config.Resources[0].Providers[0][algorithm].Keys
	if len(keys) == 0 {
		k.T.Fatalf("%s: kubespray finds no key of %s", host, algorithm)
	}
	token, err := base64.StdEncoding.DecodeString(keys[0].Secret)
	if k.must(err); !utf8.Valid(token) {
		k.T.Fatalf("%s: the key is not text, as kubespray's variable is", host)
	}
	k.write(host, file, fmt.Appendf(nil, "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n  - resources: [%s]\n"+
		"    providers:\n    - %s:\n        keys:\n        - name: key\n          secret: %s\n    - identity: {}\n",
		strings.ReplaceAll(strings.Trim(k.variable(host, "kube_encryption_resources", "secrets"), "[]"), " ", ", "), algorithm, base64.StdEncoding.EncodeToString(token)), 0o640)
}

// controlPlane is kubernetes/control-plane/tasks/kubeadm-setup.yml and kubeadm-secondary.yml.
func (k Kubespray) controlPlane(host string) {
	k.T.Helper()
	planes := k.Groups["kube_control_plane"]
	names := []string{
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local", "10.233.0.1", "localhost", "127.0.0.1", "::1",
		k.variable(host, "kube_override_hostname", host), k.variable(host, "apiserver_loadbalancer_domain_name", "lb-apiserver.kubernetes.local"), // The default is that of 2.29.
	}
	for _, other := range planes {
		names = append(names, other, k.variable(other, "ip", ""))
	}
	served := k.pair(host, kubeDir+"apiserver.crt", kubeDir+"apiserver.key").Leaf
	lacking := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return served.VerifyHostname(name) == nil })
	switch {
	case k.has(host, "/var/lib/kubelet/config.yaml") && len(lacking) > 0:
		cert, key := k.sign(k.pair(host, kubeDir+"ca.crt", kubeDir+"ca.key"), pkix.Name{CommonName: "kube-apiserver"}, names, x509.ExtKeyUsageServerAuth)
		k.write(host, kubeDir+"apiserver.crt", cert, 0o644)
		k.write(host, kubeDir+"apiserver.key", key, 0o600)
	case k.has(host, "/var/lib/kubelet/config.yaml"):
	case host != planes[0] && (len(lacking) > 0 || k.has(host, "/etc/kubernetes/kubelet.conf")):
		k.T.Fatalf("%s: kubeadm join refuses a kubelet.conf, or an apiserver.crt without %q, and kubespray resets the host", host, lacking)
	default:
		k.bootstrap(host, "127.0.0.1")
	}
}

// bootstrap is a kubelet's, which then keeps its own certificate.
func (k Kubespray) bootstrap(host, address string) {
	const stored = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	first, server := k.Groups["kube_control_plane"][0], "https://"+net.JoinHostPort(address, k.variable(host, "kube_apiserver_port", "6443"))
	subject := pkix.Name{CommonName: "system:node:" + k.variable(host, "kube_override_hostname", host), Organization: []string{"system:nodes"}}
	cert, key := k.sign(k.pair(first, kubeDir+"ca.crt", kubeDir+"ca.key"), subject, nil, x509.ExtKeyUsageClientAuth)
	k.write(host, stored, slices.Concat(cert, key), 0o600)
	k.write(host, "/var/lib/kubelet/config.yaml", nil, 0o600)
	k.write(host, "/etc/kubernetes/kubelet.conf", fmt.Appendf(nil, "kind: Config\ncurrent-context: default-context\n"+
		"clusters:\n- name: default-cluster\n  cluster:\n    server: %s\n    certificate-authority-data: %s\n"+
		"contexts:\n- name: default-context\n  context: {cluster: default-cluster, user: default-auth}\n"+
		"users:\n- name: default-auth\n  user: {client-certificate: %q, client-key: %[3]q}\n",
		server, base64.StdEncoding.EncodeToString(k.read(first, kubeDir+"ca.crt")), k.File(host, stored)), 0o600)
}
