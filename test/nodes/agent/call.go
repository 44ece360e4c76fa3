//go:build linux

package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/certwright/certwright/test/nodes/calls"
)

const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

// A caller treats its credentials as client-go does in a pod: it reads the CA once, reads
// the token each minute and after a 401, and keeps its HTTP/2 connection.
type caller struct {
	client   *http.Client
	token    string
	tokenAge time.Time
}

// call asks the API for a ConfigMap each second, and records each call in a file of the node,
// which outlasts the pod. The pod is ready once a call has worked.
func call() {
	ca, err := os.ReadFile(serviceAccount + "ca.crt")
	must(err)
	fmt.Printf("This pod trusts:\n%s", ca)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	c := &caller{client: &http.Client{Timeout: calls.Timeout, Transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second, PingTimeout: 15 * time.Second},
	}}}
	log, err := os.OpenFile(calls.Folder+"/"+calls.File, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	must(err)
	pod, err := os.Hostname()
	must(err)
	becomeReady := sync.OnceFunc(func() {
		listener, err := net.Listen("tcp", ":8080")
		must(err)
		go serve(listener, func(net.Conn) {})
	})
	for ; ; time.Sleep(time.Second) {
		made := calls.Make(pod, c.get)
		must(json.NewEncoder(log).Encode(made))
		if made.Error == "" {
			becomeReady()
		} else {
			fmt.Println(made)
		}
	}
}

func (c *caller) get() error {
	if time.Since(c.tokenAge) > time.Minute {
		token, err := os.ReadFile(serviceAccount + "token")
		must(err)
		c.token, c.tokenAge = string(token), time.Now()
	}
	request, err := http.NewRequest(http.MethodGet, "https://"+os.Getenv("KUBERNETES_SERVICE_HOST")+"/api/v1/namespaces/default/configmaps/kube-root-ca.crt", nil)
	must(err)
	request.Header.Set("Authorization", "Bearer "+c.token)
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusUnauthorized {
		c.tokenAge = time.Time{}
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %.200s", response.Status, body)
	}
	return err
}
