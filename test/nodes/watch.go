package nodes

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/certwright/certwright/test/load"
	"github.com/certwright/certwright/test/nodes/calls"
)

// A Report is what a cluster's users saw while it was watched.
type Report struct {
	Took time.Duration
	// Calls counts the calls of the pods and of a writer outside the cluster. Failed are
	// those that failed, and FailedTwice those whose retry a second later failed too.
	Calls               int
	Failed, FailedTwice []calls.Call
	// Writes counts the acknowledged writes, and LostWrites those that cannot be read back.
	Writes, LostWrites int
	// NotReady names the nodes that were not ready at some time.
	NotReady []string
	// Restarted names the programs that have a new process or none, as in "cp1/etcd".
	Restarted []string
}

func (r Report) String() string {
	text := fmt.Sprintf("%.0f s: %d of %d calls failed, %d of them twice; %d of %d writes lost; not ready: %v; restarted: %v",
		r.Took.Seconds(), len(r.Failed), r.Calls, len(r.FailedTwice), r.LostWrites, r.Writes, r.NotReady, r.Restarted)
	for _, call := range r.Failed[:min(len(r.Failed), 40)] {
		text += "\n  " + call.String()
	}
	return text
}

// Watch starts a writer and watches the pods, the nodes and their processes, until report is called.
func (c *Cluster) Watch() (report func() Report) {
	c.t.Helper()
	began, before := time.Now(), c.Processes()
	label := fmt.Sprint(began.UnixNano())
	var made []calls.Call
	var written []string
	writer := &admin{cluster: c}
	stopWriter := load.Start(500*time.Millisecond, func(n int) error {
		name := fmt.Sprint("write-", label, "-", n)
		call := calls.Make("writer", func() error {
			return writer.do(http.MethodPost, writes, fmt.Sprintf(`{"metadata": {"name": %q, "labels": {"watch": %q}}}`, name, label), nil)
		})
		if made = append(made, call); call.RetryError == "" {
			written = append(written, name)
		}
		return nil
	})
	notReady := c.watchNodes()
	return func() Report {
		c.t.Helper()
		r := Report{Took: time.Since(began)}
		stopWriter()
		r.NotReady = notReady()
		for _, call := range append(made, c.podCalls(began)...) {
			r.Calls++
			if call.Error != "" {
				r.Failed = append(r.Failed, call)
			}
			if call.RetryError != "" {
				r.FailedTwice = append(r.FailedTwice, call)
			}
		}
		slices.SortFunc(r.Failed, func(a, b calls.Call) int { return a.Began.Compare(b.Began) })
		var stored corev1.ConfigMapList
		c.Get(writes+"?labelSelector=watch="+label, &stored)
		missing := map[string]bool{}
		for _, name := range written {
			missing[name] = true
		}
		for _, item := range stored.Items {
			delete(missing, item.Name)
		}
		r.Writes, r.LostWrites = len(written), len(missing)
		after := c.Processes()
		for _, program := range slices.Sorted(maps.Keys(before)) {
			if after[program] != before[program] {
				r.Restarted = append(r.Restarted, program)
			}
		}
		return r
	}
}

const writes = "/api/v1/namespaces/kube-public/configmaps"

// watchNodes goes by the time of each node's last change, so it also sees what happens between two looks.
func (c *Cluster) watchNodes() (stop func() []string) {
	since, notReady := map[string]time.Time{}, map[string]bool{}
	client := &admin{cluster: c}
	look := func() error {
		var list corev1.NodeList
		err := client.do(http.MethodGet, "/api/v1/nodes", "", &list)
		for _, node := range list.Items {
			for _, condition := range node.Status.Conditions {
				if condition.Type != corev1.NodeReady {
					continue
				}
				last, known := since[node.Name]
				if known && (condition.Status != corev1.ConditionTrue || !condition.LastTransitionTime.Time.Equal(last)) {
					notReady[node.Name] = true
				} else if condition.Status == corev1.ConditionTrue {
					since[node.Name] = condition.LastTransitionTime.Time
				}
			}
		}
		return err
	}
	c.Eventually("the list of nodes", look)
	stopLooking := load.Start(5*time.Second, func(int) error {
		_ = look() // The writer counts the API's failures.
		return nil
	})
	return func() []string {
		stopLooking()
		c.Eventually("the list of nodes", look)
		return slices.Sorted(maps.Keys(notReady))
	}
}

func (c *Cluster) podCalls(since time.Time) (made []calls.Call) {
	for _, n := range c.Nodes {
		log, err := os.ReadFile(n.File(calls.Folder + "/" + calls.File))
		if !errors.Is(err, fs.ErrNotExist) {
			check(c.t, err)
		}
		for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
			var call calls.Call
			check(c.t, json.Unmarshal(line, &call))
			if call.Began.After(since) {
				made = append(made, call)
			}
		}
	}
	return made
}

// Processes returns the process ids of etcd, the control plane and the kubelets, by names such as
// "cp1/kube-apiserver". A node that is off has none.
func (c *Cluster) Processes() map[string]string {
	ids := map[string]string{}
	for _, n := range c.Nodes {
		out, _ := n.Try("ps -e -o pid=,args=")
		for line := range strings.Lines(out) {
			fields := strings.Fields(line)
			switch program := strings.TrimPrefix(fields[1], "/usr/local/bin/"); program {
			case "etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet":
				ids[n.Name+"/"+program] = fields[0]
			}
		}
	}
	return ids
}

// Get reads a path of the API into out, as the administrator.
func (c *Cluster) Get(path string, out any) {
	c.t.Helper()
	client := &admin{cluster: c}
	c.Eventually(path, func() error { return client.do(http.MethodGet, path, "", out) })
	client.client.CloseIdleConnections()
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
	var config struct {
		Clusters []struct {
			Cluster struct {
				CA []byte `json:"certificate-authority-data"`
			}
		}
		Users []struct{ User map[string][]byte }
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(config.Users[0].User["client-certificate-data"], config.Users[0].User["client-key-data"])
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(config.Clusters[0].Cluster.CA)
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
