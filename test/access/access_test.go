// Package access_test grants and revokes access to a real API server, with the inventory of inventory-examples/access.yml.
package access_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/test/lab"
)

type cluster struct {
	*lab.Lab
	t         *testing.T
	inventory string
	api       *lab.APIServer
	admin     string
}

func (c *cluster) access(args ...string) *lab.Result {
	c.t.Helper()
	return c.Certwright(append(append([]string{"access"}, args...), "-i", c.inventory, "-e", "pki_user_key_type=ecdsa-p256")...)
}

func (c *cluster) kubectl(args ...string) *lab.Result {
	c.t.Helper()
	return c.Kubectl(c.api, c.admin, args...)
}

func (c *cluster) grants() (grants []wire.Grant) {
	c.t.Helper()
	if err := json.Unmarshal([]byte(c.access("list", "--format", "json").OK().Stdout), &grants); err != nil {
		c.t.Fatal(err)
	}
	return grants
}

// A person asks over one connection that stays open, as kubectl's or a dashboard's does.
type person struct {
	*cluster
	client *http.Client
}

func (c *cluster) person(file string) person {
	c.t.Helper()
	config, err := kubeconfig.Parse([]byte(c.ReadFile(file)))
	if err != nil {
		c.t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(config.Cert.Data, config.Key.Data)
	if err != nil {
		c.t.Fatal(err)
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}, ForceAttemptHTTP2: true}
	transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(config.CA.Data)
	c.t.Cleanup(transport.CloseIdleConnections)
	return person{c, &http.Client{Transport: transport}}
}

// gets fails unless a request for a namespace's pods that is sent within a second has the status.
func (p person) gets(namespace string, want int) {
	p.t.Helper()
	for end := time.Now().Add(time.Second); ; time.Sleep(20 * time.Millisecond) {
		last := time.Now().After(end)
		answer, err := p.client.Get(p.api.URL + "/api/v1/namespaces/" + namespace + "/pods")
		if err != nil {
			p.t.Fatal(err)
		}
		if _ = answer.Body.Close(); answer.StatusCode == want {
			return
		} else if last {
			p.t.Fatalf("the pods of %s: got %s, want %d", namespace, answer.Status, want)
		}
	}
}

func TestARevokedColleagueIsRefusedWhileAnotherWorks(t *testing.T) {
	l := lab.New(t)
	example := l.Example("access.yml")
	first := example.Hosts["cp1"]
	// The example's endpoint is nobody's name, so nothing may be sent there.
	l.WriteYAML(example.Inventory+"/3-endpoint.yml", lab.Vars{"all": lab.Vars{"vars": lab.Vars{"pki_api_endpoint": "https://" + first.Address + ":6443"}}})
	l.Certwright("apply", "-i", example.Inventory, "-e", "pki_key_type=ecdsa-p256", "-e", "pki_ca_key_type=ecdsa-p256").OK()
	node := first.Node("kubeadm")
	c := &cluster{Lab: l, t: t, inventory: example.Inventory, api: l.APIServer(node, l.Etcd(node), lab.KubeOptions{}), admin: first.File("super-admin.conf")}
	// No controller manager runs that would fill in the role view.
	c.kubectl("create", "-f", l.WriteFile("objects.yml", `
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: clerk, namespace: shop}, rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
`)).OK()

	t.Log("a slip or a preview grants nothing")
	c.access("grant", "jo", "--out", l.Path("jo.conf"), "--cluster-role", "raeder").Fails("no ClusterRole raeder")
	c.access("grant", "jo", "--out", l.Path("jo.conf"), "--role", "clerk", "-n", "shpo").Fails("no namespace shpo")
	c.access("grant", "jo", "--out", l.Path("jo.conf"), "--cluster-role", "reader", "--check").OK("Would give jo")
	if _, err := os.Stat(l.Path("jo.conf")); err == nil || len(c.grants()) > 0 {
		t.Fatal("there is a kubeconfig or a grant")
	}

	t.Log("grants")
	t.Log(c.access("grant", "jo", "--for", "2d", "--out", l.Path("jo.conf"), "--cluster-role", "reader").OK("lasts 12h and not 2d").Output)
	c.access("grant", "jo", "--for", "1h", "--out", l.Path("jo-shop.conf"), "--cluster-role", "reader", "-n", "shop").OK()
	l.Run(l.Tool("openssl"), "req", "-new", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=root/O=system:masters",
		"-keyout", l.Path("sam.key"), "-out", l.Path("sam.csr")).OK()
	c.access("grant", "sam", "--csr", l.Path("sam.key"), "--out", l.Path("sam.conf"), "--role", "clerk", "-n", "shop").Fails("give a certificate request")
	c.access("grant", "sam", "--csr", l.Path("sam.csr"), "--out", l.Path("sam.conf"), "--role", "clerk", "-n", "shop").OK("set-credentials sam")
	if strings.Contains(l.ReadFile("sam.conf"), "client-key") {
		t.Error("the kubeconfig for a request has a key")
	}
	l.Run(l.Tool("kubectl"), "--kubeconfig", l.Path("sam.conf"), "config", "set-credentials", "sam", "--embed-certs", "--client-key", l.Path("sam.key")).OK()
	l.Run(l.Tool("kubectl"), "--kubeconfig", l.Path("sam.conf"), "auth", "whoami").OK("sam", wire.GrantPrefix)
	jo, joInShop, sam := c.person("jo.conf"), c.person("jo-shop.conf"), c.person("sam.conf")
	jo.gets("default", http.StatusOK)
	for _, p := range []person{joInShop, sam} {
		p.gets("shop", http.StatusOK)
		p.gets("default", http.StatusForbidden)
	}
	t.Log(c.access("list").OK("Role/clerk", "(all)").Output)

	t.Log("one of a person's grants, and then all")
	c.access("revoke", "jo", "--check").OK("would lose")
	c.access("revoke", "joe").OK("nothing is revoked", "jo (")
	c.access("revoke", "jo", "--grant", c.grants()[0].ID).OK("in namespace shop")
	joInShop.gets("shop", http.StatusForbidden)
	jo.gets("shop", http.StatusOK)
	c.kubectl("create", "rolebinding", "by-hand", "-n", "kube-public", "--clusterrole", "reader", "--user", "jo").OK()
	t.Log(c.access("revoke", "jo", "--reason", "left the team").OK("jo has lost ClusterRole reader", "rolebinding/by-hand -n kube-public").Output)
	jo.gets("shop", http.StatusForbidden)
	jo.gets("kube-public", http.StatusOK)
	sam.gets("shop", http.StatusOK)
	if ledger := l.ReadFile(l.CADir + "/ledger.jsonl"); strings.Count(ledger, `"event":"granted"`) != 3 || strings.Count(ledger, `"event":"withdrawn"`) != 2 || !strings.Contains(ledger, "left the team") {
		t.Errorf("the ledger is\n%s", ledger)
	}

	t.Log("the playbook can be repeated")
	play := func(vars string) *lab.Play { return l.Playbook(c.inventory, "certwright.kube.access", "-e", vars) }
	kim := fmt.Sprintf("pki_access=grant pki_user=kim pki_user_cluster_role=reader pki_user_key_type=ecdsa-p256 pki_user_dest=%s", l.Path("kim.conf"))
	play(kim).OK("kim has ClusterRole reader")
	play(kim).Unchanged()
	c.person("kim.conf").gets("default", http.StatusOK)

	t.Log("a grant that has ended is tidied up")
	brief := c.access("grant", "lee", "--for", "1s", "--out", l.Path("lee.conf"), "--cluster-role", "reader").OK()
	time.Sleep(2 * time.Second)
	if left := c.grants(); len(left) != 2 || strings.Count(c.kubectl("get", "clusterrolebindings,rolebindings", "-A", "-o", "name").OK().Stdout, wire.GrantPrefix) != 2 {
		t.Errorf("the grants are %v after\n%s", left, brief.Output)
	}

	t.Log("a revocation does not wait for the CA directory")
	if err := os.Rename(l.CADir, l.CADir+".away"); err != nil {
		t.Fatal(err)
	}
	c.access("revoke", "sam").Fails("sam has lost the grants, but the ledger")
	sam.gets("shop", http.StatusForbidden)
}
