package cluster_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/test/nodes"
)

const pki = "/etc/kubernetes/pki/"

// embedded matches PEM in base64, as a kubeconfig holds it.
var embedded = regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/=]+`)

// parse returns the certificates in any text.
func parse(text string) (certs []*x509.Certificate) {
	for _, encoded := range embedded.FindAllString(text, -1) {
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		text += "\n" + string(decoded)
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

// files returns the node's certificates and kubeconfigs, by their paths.
func files(n *nodes.Node) map[string]string {
	found := map[string]string{}
	for path := range strings.FieldsSeq(n.Run(`shopt -s nullglob; echo /etc/kubernetes/{*.conf,pki/*.crt,pki/etcd/*.crt}`)) {
		found[path] = n.Read(path)
	}
	return found
}

// certificates returns the leaves under /etc/kubernetes, by names such as "cp1:/etc/kubernetes/admin.conf".
func (c *cluster) certificates() map[string]*x509.Certificate {
	leaves := map[string]*x509.Certificate{}
	for _, n := range c.Nodes {
		for path, text := range files(n) {
			for _, cert := range parse(text) {
				if !cert.IsCA {
					leaves[n.Name+":"+path] = cert
				}
			}
		}
	}
	return leaves
}

// renewed fails unless each leaf of those nodes has a new key, and their servers show the new leaves.
func (c *cluster) renewed(before map[string]*x509.Certificate, hosts ...*nodes.Node) {
	c.t.Helper()
	for _, n := range hosts {
		for path, text := range files(n) {
			old := before[n.Name+":"+path]
			if old != nil && slices.ContainsFunc(parse(text), sameKey(old)) {
				c.t.Errorf("%s of %s has its old key", path, n.Name)
			}
		}
		for port, name := range map[int]string{6443: "apiserver.crt", 2379: "etcd/server.crt", 2380: "etcd/peer.crt"} {
			if text, err := os.ReadFile(n.File(pki + name)); err == nil && !parse(string(text))[0].Equal(c.served(n, port, "")) {
				c.t.Errorf("%s:%d does not serve %s", n.Name, port, name)
			}
		}
	}
}

func sameKey(a *x509.Certificate) func(*x509.Certificate) bool {
	return func(b *x509.Certificate) bool {
		return bytes.Equal(a.RawSubjectPublicKeyInfo, b.RawSubjectPublicKeyInfo)
	}
}

// served returns what a port shows to a client that asks for a name or, as one that dials an address, for none.
func (c *cluster) served(n *nodes.Node, port int, name string) *x509.Certificate {
	c.t.Helper()
	conn, err := c.Dial(c.t.Context(), "tcp", fmt.Sprint(n.Address, ":", port))
	c.check(err)
	defer conn.Close()
	client := tls.Client(conn, &tls.Config{InsecureSkipVerify: true, ServerName: name})
	c.check(client.Handshake())
	return client.ConnectionState().PeerCertificates[0]
}

// authorities are a cluster's CAs, and what they let a thief do.
type authorities struct {
	cas   []*x509.Certificate
	doors []door
}

// A door is a page that only a client with the right certificate may read.
type door struct {
	url  string
	pair tls.Certificate
}

func (c *cluster) authorities() (a authorities) {
	c.t.Helper()
	first := c.Node("cp1")
	a.cas = parse(first.Read(pki+"ca.crt") + first.Read(pki+"front-proxy-ca.crt") + first.Read(pki+"etcd/ca.crt"))
	add := func(n *nodes.Node, page, client string) {
		pair, err := tls.LoadX509KeyPair(first.File(pki+client+".crt"), first.File(pki+client+".key"))
		c.check(err)
		d := door{"https://" + n.Address + page, pair}
		if !c.opens(d) {
			c.t.Fatalf("%s does not open for %s", d.url, client)
		}
		a.doors = append(a.doors, d)
	}
	for _, n := range c.Nodes {
		if _, err := os.Stat(n.File(pki + "etcd/server.crt")); err == nil {
			add(n, ":2379/version", "apiserver-etcd-client")
		}
	}
	for _, n := range c.Group("control_plane") {
		add(n, ":6443/api", "apiserver-kubelet-client")
		add(n, ":6443/api", "front-proxy-client")
	}
	for _, n := range append(c.Group("control_plane"), c.Group("workers")...) {
		add(n, ":10250/healthz", "apiserver-kubelet-client")
	}
	return a
}

func (c *cluster) opens(d door) bool {
	config := &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &d.pair, nil }}
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{DialContext: c.Dial, TLSClientConfig: config, DisableKeepAlives: true}}
	request, err := http.NewRequest(http.MethodGet, d.url, nil)
	c.check(err)
	request.Header.Set("X-Remote-User", "someone") // Only the front proxy is believed.
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// kubeletsKnowTheCAs fails if a control plane's kubelet has run since before its API server. Such a kubelet has lost
// its watch on the CAs for a while, and only now and then does a pod start just then and show it.
func (c *cluster) kubeletsKnowTheCAs() {
	c.t.Helper()
	for _, n := range c.Group("control_plane") {
		if newest := n.Run("pgrep --newest --list-name --exact 'kubelet|kube-apiserver'"); !strings.HasSuffix(newest, " kubelet") {
			c.t.Errorf("the kubelet of %s is older than %s, and may give new pods the CAs of the phase before", n.Name, newest)
		}
	}
}

// nothingTrusts fails if a server takes a client of the old CAs, or if a file, a ConfigMap or a pod's memory holds one of them.
func (c *cluster) nothingTrusts(old authorities) {
	c.t.Helper()
	c.Settle()
	c.kubeletsKnowTheCAs()
	c.authorities() // Every door opens for the new clients.
	for _, d := range old.doors {
		if c.opens(d) {
			c.t.Errorf("%s still opens for the old %s", d.url, d.pair.Leaf.Subject)
		}
	}
	places := map[string]string{"a running pod": c.Kubectl("logs --tail=-1 --max-log-requests=20 --selector 'app in (agent, web)'")}
	for _, n := range c.Nodes {
		for path, text := range files(n) {
			places[n.Name+":"+path] = text
		}
	}
	for _, item := range c.List("/api/v1/configmaps?labelSelector=!watch") {
		for key, text := range item.Data {
			places[item.Metadata.Namespace+"/"+item.Metadata.Name+" "+key] = text
		}
	}
	for _, place := range []string{"a running pod", "kube-public/cluster-info kubeconfig", "kube-system/extension-apiserver-authentication requestheader-client-ca-file"} {
		if len(parse(places[place])) == 0 {
			c.t.Errorf("%s has no CA", place)
		}
	}
	for place, text := range places {
		for _, ca := range old.cas {
			if slices.ContainsFunc(parse(text), sameKey(ca)) {
				c.t.Errorf("%s still has the old CA %s", place, ca.Subject)
			}
		}
	}
}
