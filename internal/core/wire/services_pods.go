package wire

import "time"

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

// Predates reports whether one of its programs may have read its CA and token as they were before a time. Most do so only once.
func (p Pod) Predates(when time.Time) bool {
	return !p.Since.IsZero() && !p.Ending && p.Created.Before(when) && p.Since.Before(when.Add(refresh))
}

// A Node is one that has joined the cluster.
type Node struct {
	Name         string   `json:"name"`
	Addresses    []string `json:"addresses,omitempty"`
	ControlPlane bool     `json:"control_plane,omitempty"`
}

// refresh is how long a kubelet may take to bring a changed ConfigMap into a pod that exists.
const refresh = 2 * time.Minute
