package kubeapi

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"
)

const serviceAccountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

// A Pod is one that runs, or is meant to.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	Node      string `json:"node,omitempty"`
	// Kind and Workload name what makes it, as kubectl does: deployment and web. A bare pod is its own.
	Kind     string    `json:"kind"`
	Workload string    `json:"workload"`
	Created  time.Time `json:"created"`
	// Since is the start of its oldest running container that is given the cluster's CA or a token, if it has one.
	Since  time.Time `json:"since,omitzero"`
	Ready  bool      `json:"ready,omitempty"`
	Ending bool      `json:"ending,omitempty"`
	// Scratch is set if it has an emptyDir, whose data would go with it.
	Scratch bool `json:"scratch,omitempty"`
}

// Sibling reports whether both are of one workload.
func (p Pod) Sibling(other Pod) bool {
	return p.Namespace == other.Namespace && p.Kind == other.Kind && p.Workload == other.Workload
}

// refresh is how long a kubelet may take to bring a changed ConfigMap into a pod that exists.
const refresh = 2 * time.Minute

// Predates reports whether one of its programs may have read its CA and token as they were before a time. Most do so only once.
func (p Pod) Predates(when time.Time) bool {
	return !p.Since.IsZero() && !p.Ending && p.Created.Before(when) && p.Since.Before(when.Add(refresh))
}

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

func (p *pod) summary() Pod {
	m := &p.Metadata
	out := Pod{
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
func (c *Client) Pods(ctx context.Context, namespace string, match func(Pod) bool) (pods []Pod, err error) {
	path := "/api/v1/pods"
	if namespace != "" {
		path = "/api/v1/namespaces/" + namespace + "/pods"
	}
	err = each(ctx, c, path, "status.phase!=Succeeded,status.phase!=Failed", "", func(p pod) {
		if found := p.summary(); match(found) {
			pods = append(pods, found)
		}
	})
	return pods, err
}

// Evict asks for this very pod to go, which the server refuses if a disruption budget has no room. One that has gone needs nothing.
func (c *Client) Evict(ctx context.Context, p Pod) error {
	err := c.do(ctx, http.MethodPost, "/api/v1/namespaces/"+p.Namespace+"/pods/"+p.Name+"/eviction", "", map[string]any{
		"apiVersion": "policy/v1", "kind": "Eviction",
		"metadata":      map[string]string{"namespace": p.Namespace, "name": p.Name},
		"deleteOptions": map[string]any{"preconditions": map[string]string{"uid": p.UID}},
	}, nil)
	if code := Status(err); code == http.StatusNotFound || code == http.StatusConflict {
		return nil
	}
	return err
}
