package nodes

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/kubeconfig"
	"github.com/certwright/certwright/test/nodes/calls"
)

// An Object is the little that the lab reads of a Node or a ConfigMap. Kubernetes' own types
// take long to compile, and "make demo" would wait for them.
type Object struct {
	Metadata struct{ Namespace, Name string }
	Data     map[string]string
	Status   struct {
		Conditions []struct {
			Type, Status       string
			LastTransitionTime time.Time
		}
	}
}

// List reads a collection of the API, as the administrator.
func (c *Cluster) List(path string) []Object {
	c.t.Helper()
	var list struct{ Items []Object }
	client := &admin{cluster: c}
	c.Eventually(path, func() error { return client.do(http.MethodGet, path, "", &list) })
	client.client.CloseIdleConnections()
	return list.Items
}

// An admin calls the API through the load balancer with cp1's admin.conf, and connects anew when that changes.
type admin struct {
	cluster    *Cluster
	kubeconfig []byte
	client     *http.Client
}

func (a *admin) refresh() error {
	text, err := os.ReadFile(a.cluster.Node("cp1").File("/etc/kubernetes/admin.conf"))
	if err != nil || bytes.Equal(text, a.kubeconfig) {
		return err
	}
	config, err := kubeconfig.Parse(text)
	if err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(config.Cert.Data, config.Key.Data)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.CA.Data)
	if a.client != nil {
		a.client.CloseIdleConnections()
	}
	a.kubeconfig, a.client = text, &http.Client{Timeout: calls.Timeout, Transport: &http.Transport{
		DialContext: a.cluster.Dial, ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}},
	}}
	return nil
}

func (a *admin) do(method, path, body string, out any) error {
	if err := a.refresh(); err != nil {
		return err
	}
	request, err := http.NewRequest(method, "https://"+Endpoint+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusConflict && method == http.MethodPost:
		return nil // The first attempt got through.
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%s: %.200s", response.Status, answer)
	case out == nil:
		return nil
	}
	return json.Unmarshal(answer, out)
}
