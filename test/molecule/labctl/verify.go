package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/certwright/certwright/test/lab"
)

func verify(t lab.TB, dir string, withAPI bool) {
	l := lab.New(t)
	var s scenario
	check(t, json.Unmarshal([]byte(l.ReadFile(filepath.Join(dir, scenarioFile))), &s))

	verified := 0
	for _, root := range s.Trees {
		verified += verifyCertificates(t, l, root)
	}
	if verified == 0 {
		t.Fatalf("the hosts have no certificates")
	}

	if withAPI {
		s.Etcd = s.Etcd[:1]
	}
	etcd := l.Etcd(s.Etcd...)
	first, last := etcd.Members[0], etcd.Members[len(etcd.Members)-1]
	l.Etcdctl(&lab.Etcd{Members: []*lab.EtcdMember{first}}, last.Client, "put", "key", "replicated").OK()
	l.Etcdctl(&lab.Etcd{Members: []*lab.EtcdMember{last}}, first.Client, "get", "key").OK("replicated")
	if _, err := (lab.Credentials{CA: first.Client.CA}).Request(http.MethodGet, first.URL+"/health", ""); err == nil {
		t.Fatalf("etcd served a client that had no certificate")
	}
	fmt.Printf("openssl accepts %d certificates, and a %d-member etcd runs on them\n", verified, len(etcd.Members))
	if withAPI {
		verifyAPI(l, s.Etcd[0], etcd)
	}
}

// verifyAPI starts an API server on a host's files, and uses it with each of the host's kubeconfigs.
func verifyAPI(l *lab.Lab, server lab.Node, etcd *lab.Etcd) {
	api := l.APIServer(server, etcd, lab.KubeOptions{})
	l.Kubectl(api, api.Admin, "create", "serviceaccount", "probe", "--namespace", "kube-system").OK()
	l.Kubectl(api, api.Admin, "create", "token", "probe", "--namespace", "kube-system").OK()
	for file, user := range map[string]string{"controller-manager.conf": "system:kube-controller-manager", "scheduler.conf": "system:kube-scheduler"} {
		l.Kubectl(api, filepath.Join(server.Root, file), "auth", "whoami").OK(user)
	}
	fmt.Println("an API server runs on them too")
}

// verifyCertificates has openssl check each of a host's certificates against the host's own
// copy of the CA that it names.
func verifyCertificates(t lab.TB, l *lab.Lab, root string) int {
	var certs []string
	cas := map[string]string{}
	tree := l.Snapshot(root)
	for _, name := range tree.Files() {
		if !strings.HasPrefix(tree[name].Content, "-----BEGIN CERTIFICATE-----") {
			continue
		}
		path := filepath.Join(root, name)
		certs = append(certs, path)
		if cert := l.Certificates(path)[0]; cert.IsCA {
			cas[string(cert.RawSubject)] = path
		}
	}
	for _, path := range certs {
		ca, ok := cas[string(l.Certificates(path)[0].RawIssuer)]
		if !ok {
			t.Fatalf("the host lacks the CA of %s", path)
		}
		l.Verify(ca, path)
	}
	return len(certs)
}
