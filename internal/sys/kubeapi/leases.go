package kubeapi

import "context"

const leases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/"

type lease struct {
	Metadata metadata
	Spec     struct{ HolderIdentity string }
}

// Leader returns who holds the Lease of a controller, such as kube-scheduler.
func (c *Client) Leader(ctx context.Context, name string) (string, error) {
	var l lease
	err := c.Get(ctx, leases+name, &l)
	return l.Spec.HolderIdentity, err
}

// Resign frees a Lease on behalf of a holder that has ended. One that has passed to another stays theirs.
func (c *Client) Resign(ctx context.Context, name, holder string) error {
	var l lease
	if err := c.Get(ctx, leases+name, &l); err != nil || l.Spec.HolderIdentity != holder {
		return err
	}
	return c.Patch(ctx, leases+name, map[string]any{
		"metadata": map[string]string{"resourceVersion": l.Metadata.ResourceVersion},
		"spec":     map[string]string{"holderIdentity": ""},
	})
}
