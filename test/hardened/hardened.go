// Package hardened fills a lab's API server with PodSecurityPolicies and workloads, for
// the tests and the benchmark of pod_security. It shares no code with the product's client.
package hardened

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/test/lab"
)

// Plugin is the flag that turns PodSecurityPolicy on. Pod Security Admission is on by default.
const Plugin = "--enable-admission-plugins=NodeRestriction,PodSecurityPolicy"

// Policies are like RKE2's hardened ones.
//
//go:embed policies.yaml
var Policies string

// A Client is the administrator of one API server in the rke2 layout.
type Client struct {
	t    lab.TB
	url  string
	http *http.Client
}

// Connect makes a client.
func Connect(t lab.TB, api *lab.APIServer) *Client {
	t.Helper()
	config, err := api.Node.Credentials("tls/server-ca", "tls/client-admin").TLS()
	if err != nil {
		t.Fatalf("%v", err)
	}
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{t, api.URL, &http.Client{Transport: transport, Timeout: time.Minute}}
}

// Kubeconfig writes an administrator's kubeconfig, which acts as another user unless as is empty.
func Kubeconfig(l *lab.Lab, api *lab.APIServer, as string) string {
	admin := api.Node.Credentials("tls/server-ca", "tls/client-admin")
	return l.WriteYAML(api.Node.Name+as+".kubeconfig", lab.Vars{
		"apiVersion": "v1", "kind": "Config", "current-context": "lab",
		"contexts": []lab.Vars{{"name": "lab", "context": lab.Vars{"cluster": "lab", "user": "lab"}}},
		"clusters": []lab.Vars{{"name": "lab", "cluster": lab.Vars{"server": api.URL, "certificate-authority": admin.CA}}},
		"users":    []lab.Vars{{"name": "lab", "user": lab.Vars{"client-certificate": admin.Cert, "client-key": admin.Key, "as": as}}},
	})
}

// Post sends an object, as a developer of the given name unless that is empty. The status
// is 0 if the server did not answer.
func (c *Client) Post(path, as string, object any) (status int, answer string) {
	return c.Send(http.MethodPost, path, as, object)
}

// Send is Post for any method. A patch is a merge patch, and a service account is no developer.
func (c *Client) Send(method, path, as string, object any) (status int, answer string) {
	var body []byte
	if object != nil {
		var err error
		if body, err = json.Marshal(object); err != nil {
			return 0, err.Error()
		}
	}
	request, err := http.NewRequest(method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if as != "" {
		request.Header.Set("Impersonate-User", as)
	}
	if as != "" && !strings.HasPrefix(as, "system:serviceaccount:") {
		request.Header.Set("Impersonate-Group", "developers")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// Pod asks for a pod, given as YAML, as a developer does. Query may be "dryRun=All".
func (c *Client) Pod(namespace, query, text string) (status int, answer string) {
	var pod map[string]any
	if err := yaml.Unmarshal([]byte(text), &pod); err != nil {
		return http.StatusBadRequest, err.Error()
	}
	return c.Post("/api/v1/namespaces/"+namespace+"/pods?"+query, "developer", pod)
}

// Create makes the objects of a YAML stream, and returns the server's copy of the last.
func (c *Client) Create(documents string) string {
	c.t.Helper()
	answer, err := c.TryCreate(documents)
	if err != nil {
		c.t.Fatalf("%v", err)
	}
	return answer
}

// TryCreate is Create for any goroutine.
func (c *Client) TryCreate(documents string) (answer string, err error) {
	for decoder := yaml.NewDecoder(strings.NewReader(documents)); ; {
		var object map[string]any
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			return answer, nil
		} else if err != nil {
			return "", err
		}
		var status int
		if status, answer = c.Post(collection(object), "", object); status != http.StatusCreated {
			return "", errors.New(answer)
		}
	}
}

func collection(object map[string]any) string {
	version, _ := object["apiVersion"].(string)
	kind, _ := object["kind"].(string)
	metadata, _ := object["metadata"].(map[string]any)
	root := "/apis/" + version
	if version == "v1" {
		root = "/api/v1"
	}
	if namespace, ok := metadata["namespace"].(string); ok {
		root += "/namespaces/" + namespace
	}
	return path.Join(root, strings.NewReplacer("policys", "policies", "classs", "classes").Replace(strings.ToLower(kind)+"s"))
}

// Namespace returns a namespace with its default service account, as YAML.
func Namespace(name string) string {
	return "---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}\n" +
		"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: " + name + "}}\n"
}

// Workload returns a Deployment, DaemonSet or ReplicaSet as YAML. The pod's spec is YAML on one line.
func Workload(kind, namespace, name, pod string) string {
	labels := "{app: " + name + "}"
	return "---\n{apiVersion: apps/v1, kind: " + kind + ", metadata: {name: " + name + ", namespace: " + namespace + "}, " +
		"spec: {selector: {matchLabels: " + labels + "}, template: {metadata: {labels: " + labels + "}, spec: " + pod + "}}}\n"
}
