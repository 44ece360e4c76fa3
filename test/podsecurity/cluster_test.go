// Package podsecurity_test runs pod_security against real API servers of 1.24.3 and 1.25.3.
package podsecurity_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/test/hardened"
	"github.com/certwright/certwright/test/lab"
)

// Pods' specs.
const (
	locked       = `securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`
	barePod      = `{containers: [{name: c, image: app}]}`
	explicitPod  = `{containers: [{name: c, image: app, ` + locked + `}]}`
	strictPod    = `{securityContext: {seccompProfile: {type: RuntimeDefault}}, containers: [{name: c, image: app, ` + locked + `}]}`
	agentPod     = `{hostNetwork: true, containers: [{name: c, image: agent}]}`
	privileged   = `{containers: [{name: c, image: app, securityContext: {privileged: true}}]}`
	nodeExporter = `{hostNetwork: true, hostPID: true, volumes: [{name: root, hostPath: {path: /}}], containers: [{name: c, image: node-exporter}]}`
)

const (
	byPSP       = "PodSecurityPolicy: unable to admit pod"
	byAdmission = "violates PodSecurity"
	monitoring  = "cattle-monitoring-system"
)

// A cluster is control-plane hosts with our own PKI in the rke2 layout.
type cluster struct {
	*lab.Lab
	t          *testing.T
	hosts      []*lab.Host
	groups     lab.Groups
	servers    []*lab.APIServer
	clients    []*hardened.Client
	kubeconfig string
	// program, if set, is another build of certwright-pod-security.
	program string
}

func newCluster(t *testing.T, l *lab.Lab, size int, flags ...string) *cluster {
	c := &cluster{Lab: l, t: t, hosts: l.Hosts("server", size, lab.HostOptions{NoPython: true})}
	for _, h := range c.hosts {
		h.UseLayout("rke2")
	}
	c.groups = lab.Groups{"control_plane": c.hosts, "etcd": c.hosts[:1]}
	l.Certwright("apply", "-i", l.Inventory(c.groups, nil)).OK()
	etcd := l.Etcd(c.hosts[0].Node("rke2"))
	for _, h := range c.hosts {
		api := l.APIServer(h.Node("rke2"), etcd, lab.KubeOptions{Version: lab.Kube124, Flags: append(flags, hardened.Plugin)})
		c.servers, c.clients = append(c.servers, api), append(c.clients, hardened.Connect(t, api))
	}
	c.kubeconfig = hardened.Kubeconfig(l, c.servers[0], "")
	c.clients[0].Create(hardened.Policies)
	return c
}

func (c *cluster) kubectl(args ...string) *lab.Result {
	c.t.Helper()
	return c.Kubectl(c.servers[0], c.kubeconfig, args...)
}

// state lists everything that a migration may change, with the version of each object.
func (c *cluster) state() string {
	c.t.Helper()
	return c.kubectl("get", "namespaces,psp,clusterroles,clusterrolebindings,secrets", "-A", "-o", "custom-columns=N:.metadata.name,V:.metadata.resourceVersion").OK().Stdout
}

type outcome struct {
	ansible.Result
	podsecurity.Outcome
	run *lab.Result
}

// module runs pod_security through the main binary.
func (c *cluster) module(options ...lab.Vars) outcome {
	c.t.Helper()
	args := lab.Vars{"kubeconfig": c.kubeconfig}
	for _, more := range options {
		maps.Copy(args, more)
	}
	text, err := json.Marshal(args)
	o := outcome{run: c.Run(cmp.Or(c.program, c.Binary()), "module", "pod_security", c.WriteFile("args.json", string(text)))}
	if err := errors.Join(err, json.Unmarshal([]byte(o.run.Stdout), &o)); err != nil {
		c.t.Fatalf("%v: %s", err, o.run.Output)
	}
	return o
}

func (c *cluster) expect(o outcome, changed, ready bool) outcome {
	c.t.Helper()
	if o.run.OK(); o.Changed != changed || o.Ready != ready {
		c.t.Fatalf("changed is %t and ready is %t:\n%v\n%s", o.Changed, o.Ready, o.Changes, strings.Join(o.Report, "\n"))
	}
	return o
}

func (c *cluster) expectLevels(o outcome, want map[string]string) {
	c.t.Helper()
	for name, level := range want {
		if got := o.Namespaces[name]; got.Level != level {
			c.t.Errorf("namespace %s: want %s, got %+v", name, level, got)
		}
	}
}

// tryPod asks for a pod as a developer does, in a dry run.
func tryPod(client *hardened.Client, namespace, spec string) (status int, answer string) {
	return client.Pod(namespace, "dryRun=All", "{metadata: {generateName: try-}, spec: "+spec+"}")
}

func (c *cluster) admits(namespace, spec string) {
	c.t.Helper()
	c.answers(namespace, spec, http.StatusCreated, "")
}

func (c *cluster) refuses(namespace, spec, by string) {
	c.t.Helper()
	c.answers(namespace, spec, http.StatusForbidden, by)
}

func (c *cluster) answers(namespace, spec string, want int, text string) {
	c.t.Helper()
	for _, client := range c.clients {
		c.Eventually(fmt.Sprintf("%d for %s in %s", want, spec, namespace), func() error {
			if status, answer := tryPod(client, namespace, spec); status != want || !strings.Contains(answer, text) {
				return errors.New(answer)
			}
			return nil
		})
	}
}

// An attempt is a pod that must always, or never, be admitted.
type attempt struct {
	namespace, spec string
	admitted        bool
}

// keepTrying makes the attempts on every server, over and over, until stop is called.
// It also fails the test if all servers are down at once.
func (c *cluster) keepTrying(attempts ...attempt) (stop func()) {
	done, rounds := make(chan struct{}), 0
	var running sync.WaitGroup
	running.Go(func() {
		for ; ; rounds++ {
			for _, a := range attempts {
				answered := false
				for _, client := range c.clients {
					status, answer := tryPod(client, a.namespace, a.spec)
					byPolicy := strings.Contains(answer, byPSP) || strings.Contains(answer, byAdmission)
					// A server that is starting refuses everything until its caches are full.
					if admitted := status == http.StatusCreated; admitted && !a.admitted || byPolicy && a.admitted {
						c.t.Errorf("in %s, %s got: %s", a.namespace, a.spec, answer)
						return
					}
					answered = answered || status == http.StatusCreated || byPolicy && !a.admitted
				}
				if !answered {
					c.t.Errorf("no server took %s in %s", a.spec, a.namespace)
					return
				}
			}
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(done)
		running.Wait()
		c.t.Logf("%d rounds of %d attempts on each server", rounds, len(attempts))
	})
	c.t.Cleanup(stop)
	return stop
}
