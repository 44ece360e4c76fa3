package kubeapi

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/wire"
)

const serviceAccountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

type source struct {
	ConfigMap           struct{ Name string }
	ServiceAccountToken *struct{}
}

func (s source) fromCluster() bool { return s.ConfigMap.Name == rootCA || s.ServiceAccountToken != nil }

type container struct {
	Name         string
	VolumeMounts []struct{ Name, MountPath string }
	State        struct {
		Running struct{ StartedAt time.Time }
	}
}

type pod struct {
	Metadata struct {
		metadata
		CreationTimestamp time.Time
		DeletionTimestamp *time.Time
		OwnerReferences   []struct {
			APIVersion, Kind, Name string
			Controller             bool
		}
	}
	Spec struct {
		NodeName                   string
		Containers, InitContainers []container
		Volumes                    []struct {
			source
			Name      string
			EmptyDir  *struct{}
			Projected struct{ Sources []source }
		}
	}
	Status struct {
		ContainerStatuses, InitContainerStatuses []container
		Conditions                               []condition
	}
}

type condition struct{ Type, Status string }

func (p *pod) summary() wire.Pod {
	m := &p.Metadata
	out := wire.Pod{
		Namespace: m.Namespace, Name: m.Name, UID: m.UID, Node: p.Spec.NodeName, Kind: "pod", Workload: m.Name, Created: m.CreationTimestamp,
		Ready: slices.Contains(p.Status.Conditions, condition{"Ready", "True"}), Ending: m.DeletionTimestamp != nil,
	}
	for _, owner := range m.OwnerReferences {
		if !owner.Controller {
			continue
		}
		out.Kind, out.Workload = strings.ToLower(owner.Kind), owner.Name
		// Another project's StatefulSet need not behave as Kubernetes' does.
		if group, _, named := strings.Cut(owner.APIVersion, "/"); named && strings.Contains(group, ".") {
			out.Kind += "." + group
		}
		if name, ok := strings.CutSuffix(owner.Name, "-"+m.Labels["pod-template-hash"]); ok && out.Kind == "replicaset" {
			out.Kind, out.Workload = "deployment", name
		}
	}
	given := map[string]bool{}
	for _, v := range p.Spec.Volumes {
		given[v.Name] = v.fromCluster() || slices.ContainsFunc(v.Projected.Sources, source.fromCluster)
		out.Scratch = out.Scratch || v.EmptyDir != nil
	}
	reads := map[string]bool{}
	for _, c := range slices.Concat(p.Spec.Containers, p.Spec.InitContainers) {
		for _, mount := range c.VolumeMounts {
			reads[c.Name] = reads[c.Name] || given[mount.Name] || mount.MountPath == serviceAccountPath
		}
	}
	for _, c := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
		if at := c.State.Running.StartedAt; reads[c.Name] && !at.IsZero() && (out.Since.IsZero() || at.Before(out.Since)) {
			out.Since = at
		}
	}
	return out
}

// Pods lists those that match in a namespace, or in all if that is empty.
func (c *Client) Pods(ctx context.Context, namespace string, match func(wire.Pod) bool) (pods []wire.Pod, err error) {
	err = Each(ctx, c, Pods, Filter{PageSize: smallPage, Namespace: namespace, Fields: "status.phase!=Succeeded,status.phase!=Failed"}, func(p *pod) {
		if found := p.summary(); match(found) {
			pods = append(pods, found)
		}
	})
	return pods, err
}

// Evict asks for this very pod to go, which the server refuses if a disruption budget has no room. One that has gone needs nothing.
func (c *Client) Evict(ctx context.Context, p wire.Pod) error {
	err := c.Do(ctx, Request{Method: http.MethodPost, Path: Pods.Path(p.Namespace, p.Name) + "/eviction", once: true, Body: map[string]any{
		"apiVersion": "policy/v1", "kind": "Eviction",
		"metadata":      map[string]string{"namespace": p.Namespace, "name": p.Name},
		"deleteOptions": map[string]any{"preconditions": map[string]string{"uid": p.UID}},
	}}, nil)
	if code := Status(err); code == http.StatusNotFound || code == http.StatusConflict {
		return nil
	}
	return err
}
