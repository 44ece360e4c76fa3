package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/test/hardened"
	"github.com/certwright/certwright/test/lab"
)

func init() {
	register("pod-security", "a plan for 1,000 namespaces and 10,000 pods, beside kubectl get", benchPodSecurity)
}

const (
	podsPerNamespace = 10
	benchPod         = `{containers: [{name: app, image: "app:1.0", args: [--verbose], ports: [{containerPort: 8080}], ` +
		`env: [{name: MODE, value: production}], resources: {requests: {cpu: 100m, memory: 64Mi}}, readinessProbe: {httpGet: {port: 8080}}}]}`
)

func benchPodSecurity(b *bench) {
	h := b.Host("server")
	h.UseLayout("rke2")
	b.Certwright("apply", "-i", b.Inventory(lab.Groups{"control_plane": {h}}, nil)).OK()
	api := b.APIServer(h.Node("rke2"), b.Etcd(h.Node("rke2")), lab.KubeOptions{Version: lab.Kube124, Flags: []string{hardened.Plugin}})
	admin, kubeconfig, namespaces := hardened.Connect(b, api), hardened.Kubeconfig(b.Lab, api, ""), b.scaled(1000)
	admin.Create(hardened.Policies)

	var filling errgroup.Group
	filling.SetLimit(16)
	for i := range namespaces {
		filling.Go(func() error { return fillNamespace(admin, fmt.Sprintf("team-%d", i)) })
	}
	b.check(filling.Wait())

	var ours, theirs usage
	t := b.medians(func() time.Duration {
		text, u := b.module("pod_security", lab.Vars{"kubeconfig": kubeconfig})
		var plan podsecurity.Outcome
		b.check(json.Unmarshal([]byte(text), &plan))
		if last := plan.Namespaces[fmt.Sprintf("team-%d", namespaces-1)]; len(plan.Namespaces) < namespaces || len(last.Gaps) != 1+podsPerNamespace/2 || len(last.Unasked) > 0 {
			b.Fatalf("bench: the plan misses workloads, or did not ask the server: %+v", last)
		}
		ours.Peak = max(ours.Peak, u.Peak)
		return u.Wall
	}, func() time.Duration {
		result, u := b.metered(b.Command(b.Tool("kubectl", lab.Kube124), "--kubeconfig="+kubeconfig, "get", "-A", "-o", "name", "namespaces,replicasets,pods"))
		result.OK()
		theirs.Peak = max(theirs.Peak, u.Peak)
		return u.Wall
	})
	b.show("namespaces", namespaces)
	b.show("pods", namespaces*podsPerNamespace)
	b.show("plan", t[0])
	b.under("memory of the plan", ours.Peak, 150)
	b.show("kubectl get -o name, of the same objects", t[1])
	b.show("memory of kubectl", theirs.Peak)
	b.atMost("plan / kubectl", ratio(t[0], t[1]), 2)
}

// fillNamespace gives half of the pods an owner. The others cost more, as each is a workload of its own.
func fillNamespace(admin *hardened.Client, name string) error {
	created, err := admin.TryCreate(hardened.Namespace(name) + hardened.Workload("ReplicaSet", name, "web", benchPod))
	if err != nil {
		return err
	}
	var owner struct{ Metadata struct{ UID string } }
	if err := json.Unmarshal([]byte(created), &owner); err != nil {
		return err
	}
	for i := range podsPerNamespace {
		owners := ""
		if i%2 == 0 {
			owners = "{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true, uid: '" + owner.Metadata.UID + "'}"
		}
		// As a developer's, so that the restricted PSP fills it in.
		pod := fmt.Sprintf("{metadata: {name: web-%d, ownerReferences: [%s]}, spec: %s}", i, owners, benchPod)
		if status, answer := admin.Pod(name, "", pod); status != http.StatusCreated {
			return errors.New(answer)
		}
	}
	return nil
}
