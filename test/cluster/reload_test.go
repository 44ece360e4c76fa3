//go:build long

package cluster_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/nodes"
)

// witnesses make the API server call port 8443 of cp1, as a kubelet and as an extension server.
const witnesses = `
{apiVersion: v1, kind: Node, metadata: {name: witness},
 status: {addresses: [{type: InternalIP, address: 10.77.0.11}], daemonEndpoints: {kubeletEndpoint: {Port: 8443}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: witness}, spec: {ports: [{port: 443}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: witness}, subsets: [{addresses: [{ip: 10.77.0.11}], ports: [{port: 8443}]}]}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.witness.lab.test},
 spec: {group: witness.lab.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true,
        service: {namespace: default, name: witness}}}
`

// No handshake shows which client pair a program holds, so renew counts on what this test proves.
// kubeadm writes the files here: certwright has no part in it.
func TestWhatReloadsWithoutARestart(t *testing.T) {
	c := manage(t, nodes.Up(t, "cp1"), nil)
	cp := c.Node("cp1")
	serial := func(name string) string { return parse(cp.Read(pki + name + ".crt"))[0].SerialNumber.String() }
	const witness = "systemd-run --property=StandardOutput=file:/tmp/%[1]s agent witness %[1]s " + pki + "etcd/server.crt " + pki + "etcd/server.key"
	cp.Run(fmt.Sprintf(witness, ":8443"))
	c.Apply(witnesses)
	shows := func(client, page string) func() error {
		return func() error {
			got, err := cp.Try(nodes.Kubectl + "get --raw " + page)
			if err == nil && got != serial(client) {
				err = fmt.Errorf("the API server shows %s, and the file has %s", got, serial(client))
			}
			return err
		}
	}
	forKubelets, forProxy := shows("apiserver-kubelet-client", "/api/v1/nodes/witness/proxy/"), shows("front-proxy-client", "/apis/witness.lab.test/v1/who")
	c.Eventually("the first pair for kubelets", forKubelets)
	c.Eventually("the first pair of the front proxy", forProxy)

	processes, before := c.Processes(), c.certificates()
	cp.Run("kubeadm certs renew all; cp " + pki + "apiserver.key /var/lib/kubelet/pki/kubelet.key; cp " + pki + "apiserver.crt /var/lib/kubelet/pki/kubelet.crt")
	changed := time.Now()
	// Each check is made all the time, so that no connection closes for being idle.
	type promise struct {
		within time.Duration
		kept   func() error
	}
	pending := map[string]promise{
		"the pair for kubelets":  {6 * time.Minute, forKubelets},
		"the front proxy's pair": {6 * time.Minute, forProxy},
		"the kubelet's serving pair, by name,": {time.Minute, func() error {
			if got := c.served(cp, 10250, cp.Name).SerialNumber.String(); got != serial("apiserver") {
				return fmt.Errorf("it serves %s", got)
			}
			return nil
		}},
	}
	for ; len(pending) > 0; time.Sleep(5 * time.Second) {
		for what, p := range pending {
			if err := p.kept(); err == nil {
				t.Logf("%s was in use after %.0f s", what, time.Since(changed).Seconds())
				delete(pending, what)
			} else if time.Since(changed) > p.within {
				t.Errorf("%s is not in use after %v: %v", what, p.within, err)
				delete(pending, what)
			}
		}
	}
	c.renewed(before, cp)
	// The API server dials a kubelet's address, and so renew restarts a kubelet for a new serving pair.
	if c.served(cp, 10250, "").SerialNumber.String() == serial("apiserver") {
		t.Error("the kubelet shows its new pair to a client that dials its address, so renew need not restart it")
	}

	cp.Run("mv /etc/kubernetes/manifests/etcd.yaml /root; while pkill -KILL -x etcd; do sleep 1; done\n" + fmt.Sprintf(witness, "127.0.0.1:2379"))
	c.Eventually("the API server to connect to etcd anew", func() error {
		_, err := cp.Try("test -s /tmp/127.0.0.1:2379")
		return err
	})
	if got := strings.Fields(cp.Read("/tmp/127.0.0.1:2379"))[0]; got != serial("apiserver-etcd-client") {
		t.Errorf("the next connection to etcd showed %s, and the file has %s", got, serial("apiserver-etcd-client"))
	}
	after := c.Processes()
	for _, program := range []string{"cp1/kube-apiserver", "cp1/kubelet"} {
		if processes[program] == "" || after[program] != processes[program] {
			t.Errorf("%s has not kept its process", program)
		}
	}
}
