package migrate

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/certwright/certwright/internal/sys/kubeapi"
)

// A permission is the right to do something to a resource, in all namespaces and to all its objects unless one is named.
type permission struct {
	Verb            string
	Resource        kubeapi.Resource
	Namespace, Name string
}

// may lists the permissions for several verbs on one resource.
func may(r kubeapi.Resource, verbs ...string) []permission {
	var permissions []permission
	for _, verb := range verbs {
		permissions = append(permissions, permission{Verb: verb, Resource: r})
	}
	return permissions
}

// review returns the request that asks whether some groups have the permission or, with none, whether the caller has.
func (p permission) review(groups ...string) kubeapi.Request {
	reviews := kubeapi.OwnAccessReviews
	spec := map[string]any{"resourceAttributes": map[string]string{
		"verb": p.Verb, "group": p.Resource.Group, "resource": p.Resource.Name, "namespace": p.Namespace, "name": p.Name,
	}}
	if len(groups) > 0 {
		reviews, spec["groups"] = kubeapi.AccessReviews, groups
	}
	return kubeapi.Request{Method: http.MethodPost, Path: reviews.Path("", ""), Body: map[string]any{"spec": spec}}
}

// allows sends a review, and returns the authorizer's verdict.
func (c *server) allows(ctx context.Context, review kubeapi.Request) (bool, error) {
	var answer struct{ Status struct{ Allowed bool } }
	err := c.Do(ctx, review, &answer)
	return answer.Status.Allowed, err
}

// Require fails, naming them all, if the user lacks any of the permissions.
func (c *server) Require(ctx context.Context, purpose string, permissions []permission) error {
	var missing []string
	for _, p := range permissions {
		allowed, err := c.allows(ctx, p.review())
		if err != nil {
			return err
		}
		if !allowed {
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
	// A user who does not exist has no rights, so a yes means that the name was dropped.
	review := permission{Verb: "impersonate", Resource: kubeapi.Resource{Name: "users"}}.review()
	review.User = "certwright-nobody"
	allowed, err := c.allows(ctx, review)
	if kubeapi.Status(err) != 0 {
		return true, nil
	}
	return !allowed, err
}
