package layouts_test

import (
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/lab"
)

func TestKubespray(t *testing.T) {
	t.Parallel()
	c := newCluster(t, "kubespray", 0, 0, lab.Vars{
		"kube_version": "1.34.3", "kube_service_addresses": "10.240.0.0/18", "dns_domain": "k8s.example",
		"supplementary_addresses_in_ssl_keys": []string{"api.example.com"}, "etcd_cert_alt_ips": []string{"192.0.2.9"},
	})
	node := func(name string, groups ...string) *lab.Host {
		h := c.Host(name, lab.HostOptions{Private: true, Accounts: []string{"etcd"}})
		h.Vars["ip"], h.Vars["access_ip"] = h.Address, c.Address()
		c.add(groups[0], []*lab.Host{h})
		for _, group := range groups[1:] {
			c.groups[group] = append(c.groups[group], h)
		}
		return h
	}
	first, second, worker := node("one.example.com", "kube_control_plane", "etcd"), node("two", "kube_control_plane"), node("three", "kube_node")
	c.servers = []*lab.Host{first, second}
	c.site().Changed(first, second)

	tree := c.Snapshot(first.Root)
	equal(t, "etcd's folder", tree["."], lab.Entry{Mode: fs.ModeDir | 0o700, UID: lab.FirstAccountID})
	files := []string{"ca.pem", "ca-key.pem"}
	for _, kind := range []string{"member", "admin", "node"} {
		base := kind + "-one.example.com"
		files = append(files, base+".pem", base+"-key.pem")
		equal(t, "common name of "+base, c.Certificates(first.File(base + ".pem"))[0].Subject.String(), "CN=etcd-"+kind+"-one")
		c.Verify(first.File("ca.pem"), first.File(base+".pem"), "-purpose", "sslserver")
		c.Verify(first.File("ca.pem"), first.File(base+".pem"), "-purpose", "sslclient")
	}
	sameSet(t, "a member's files", tree.Files(), files)
	for _, name := range files {
		equal(t, "access to "+name, tree[name], lab.Entry{Content: tree[name].Content, Mode: 0o640, UID: lab.FirstAccountID})
	}
	sameSet(t, "a member's names", names(c.Certificates(first.File("member-one.example.com.pem"))[0]), []string{
		first.Name, first.Address, first.Vars["access_ip"].(string), "192.0.2.9", "localhost", "127.0.0.1", "::1",
		"etcd", "etcd.kube-system", "etcd.kube-system.svc", "etcd.kube-system.svc.k8s.example",
	})

	// kubeadm's configuration names the first node's pair on every control-plane node.
	tree = c.Snapshot(second.Root)
	sameSet(t, "etcd's files on a control-plane node", tree.Files(),
		[]string{"ca.pem", "node-two.pem", "node-two-key.pem", "node-one.example.com.pem", "node-one.example.com-key.pem"})
	equal(t, "the link", tree["node-one.example.com-key.pem"].Content, "node-two-key.pem")
	tree = c.Snapshot(second.FS("/etc/kubernetes"))
	equal(t, "pki is a link to ssl", tree["pki"].Mode&fs.ModeSymlink != 0 && strings.HasSuffix(tree["pki"].Content, "ssl"), true)
	equal(t, "kubeadm's own etcd files", slices.ContainsFunc(tree.Files(), func(name string) bool { return strings.Contains(name, "etcd") }), false)
	hasAll(t, "the API server's names", names(c.Certificates(second.FS("/etc/kubernetes/ssl/apiserver.crt"))[0]),
		"two", second.Address, "10.240.0.1", "api.example.com", "kubernetes.default.svc.k8s.example", "localhost", "127.0.0.1")
	// Kubespray takes a kubelet.conf to mean that a worker has joined.
	sameSet(t, "a worker's files", c.Snapshot(worker.FS("/")).Files(), nil)

	c.kubeadmAccepts(first, lab.KubeNewest, `certificatesDir: /etc/kubernetes/ssl
etcd: {external: {endpoints: ["https://`+first.Address+`:2379"], caFile: /etc/ssl/etcd/ssl/ca.pem,
  certFile: /etc/ssl/etcd/ssl/node-one.example.com.pem, keyFile: /etc/ssl/etcd/ssl/node-one.example.com-key.pem}}`)
	c.start([]*lab.Host{first}, lab.KubeNewest).authenticates(second.FS("/etc/kubernetes/admin.conf"), "kubernetes-admin", "kubeadm:cluster-admins")

	before := c.files()
	added := node("four", "etcd", "kube_control_plane")
	c.apply().OK()
	hasAll(t, "the new member's files", c.Snapshot(added.Root).Files(), "member-four.pem")
	for _, line := range before.Diff(c.files()) {
		if !strings.HasPrefix(line, "four:") {
			t.Errorf("adding a member caused %s", line)
		}
	}
}
