package nodes

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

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
	for _, call := range r.Failed[:min(len(r.Failed), 15)] {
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
		missing := map[string]bool{}
		for _, name := range written {
			missing[name] = true
		}
		for _, item := range c.List(writes + "?labelSelector=watch=" + label) {
			delete(missing, item.Metadata.Name)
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
		var list struct{ Items []Object }
		err := client.do(http.MethodGet, "/api/v1/nodes", "", &list)
		for _, node := range list.Items {
			for _, condition := range node.Status.Conditions {
				if condition.Type != "Ready" {
					continue
				}
				last, known := since[node.Metadata.Name]
				if known && (condition.Status != "True" || !condition.LastTransitionTime.Equal(last)) {
					notReady[node.Metadata.Name] = true
				} else if condition.Status == "True" {
					since[node.Metadata.Name] = condition.LastTransitionTime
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
