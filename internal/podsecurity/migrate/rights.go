package migrate

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// A permission is the right to do something to a resource, in all namespaces unless one is named.
type permission struct {
	Verb      string
	Resource  kubeapi.Resource
	Namespace string
}

// may lists the permissions for several verbs on one resource.
func may(r kubeapi.Resource, verbs ...string) []permission {
	var permissions []permission
	for _, verb := range verbs {
		permissions = append(permissions, permission{Verb: verb, Resource: r})
	}
	return permissions
}

// Require fails, naming them all, if the user lacks any of the permissions.
func (c *server) Require(ctx context.Context, purpose string, permissions []permission) error {
	var missing []string
	for _, p := range permissions {
		var review struct{ Status struct{ Allowed bool } }
		body := map[string]any{"spec": map[string]any{"resourceAttributes": map[string]string{
			"verb": p.Verb, "group": p.Resource.Group, "resource": p.Resource.Name, "namespace": p.Namespace,
		}}}
		if _, err := c.Do(ctx, kubeapi.Request{Method: http.MethodPost, Path: kubeapi.OwnAccessReviews.Path("", ""), Body: body}, &review); err != nil {
			return err
		}
		if !review.Status.Allowed {
			what := p.Verb + " " + strings.TrimSuffix(p.Resource.Name+"."+p.Resource.Group, ".")
			if p.Namespace != "" {
				what += " in " + p.Namespace
			}
			missing = append(missing, what)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the kubeconfig's user lacks permission to %s: it may not %s; grant that, or use an administrator's kubeconfig",
			purpose, strings.Join(missing, ", "))
	}
	return nil
}

// Impersonates says whether a request in another's name would be judged as theirs. A
// proxy may drop the name, and a kubeconfig that acts as someone is not to be overruled.
// Whether the user has the right shows only in the request itself.
func (c *server) Impersonates(ctx context.Context) (bool, error) {
	if c.config.Impersonate.UserName != "" {
		return false, nil
	}
	var review struct{ Status struct{ Allowed bool } }
	body := map[string]any{"spec": map[string]any{"resourceAttributes": map[string]string{"verb": "impersonate", "resource": "users"}}}
	_, err := c.Do(ctx, kubeapi.Request{Method: http.MethodPost, Path: kubeapi.OwnAccessReviews.Path("", ""), Body: body, User: "certwright-nobody"}, &review)
	if kubeapi.Status(err) != 0 {
		return true, nil
	}
	return !review.Status.Allowed, err
}
