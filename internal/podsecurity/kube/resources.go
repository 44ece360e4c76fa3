package kube

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"strings"
)

// A Resource is a kind of object, by its plural name.
type Resource struct{ Group, Version, Name string }

// RBACGroup is the API group of roles and their bindings.
const RBACGroup = "rbac.authorization.k8s.io"

// The resources that a migration reads or writes, workloads aside.
var (
	Namespaces          = Resource{"", "v1", "namespaces"}
	Nodes               = Resource{"", "v1", "nodes"}
	Pods                = Resource{"", "v1", "pods"}
	Secrets             = Resource{"", "v1", "secrets"}
	ConfigMaps          = Resource{"", "v1", "configmaps"}
	PodSecurityPolicies = Resource{"policy", "v1beta1", "podsecuritypolicies"}
	Roles               = Resource{RBACGroup, "v1", "roles"}
	RoleBindings        = Resource{RBACGroup, "v1", "rolebindings"}
	ClusterRoles        = Resource{RBACGroup, "v1", "clusterroles"}
	ClusterRoleBindings = Resource{RBACGroup, "v1", "clusterrolebindings"}
	MutatingWebhooks    = Resource{"admissionregistration.k8s.io", "v1", "mutatingwebhookconfigurations"}
	RuntimeClasses      = Resource{"node.k8s.io", "v1", "runtimeclasses"}
	AccessReviews       = Resource{"authorization.k8s.io", "v1", "subjectaccessreviews"}
	ownAccessReviews    = Resource{"authorization.k8s.io", "v1", "selfsubjectaccessreviews"}
)

// APIVersion is what an object of the resource has as its apiVersion.
func (r Resource) APIVersion() string { return path.Join(r.Group, r.Version) }

// Path is the URL path of one object or, with an empty name, of the collection.
func (r Resource) Path(namespace, name string) string {
	root := "/apis"
	if r.Group == "" {
		root = "/api"
	}
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join(root, r.APIVersion(), namespace, r.Name, name)
}

// A Permission is the right to do something to a resource, in all namespaces unless one is named.
type Permission struct {
	Verb      string
	Resource  Resource
	Namespace string
}

// May lists the permissions for several verbs on one resource.
func May(r Resource, verbs ...string) []Permission {
	var permissions []Permission
	for _, verb := range verbs {
		permissions = append(permissions, Permission{Verb: verb, Resource: r})
	}
	return permissions
}

// Require fails, naming them all, if the user lacks any of the permissions.
func (c *Client) Require(ctx context.Context, purpose string, permissions []Permission) error {
	var missing []string
	for _, p := range permissions {
		var review struct{ Status struct{ Allowed bool } }
		body := map[string]any{"spec": map[string]any{"resourceAttributes": map[string]string{
			"verb": p.Verb, "group": p.Resource.Group, "resource": p.Resource.Name, "namespace": p.Namespace,
		}}}
		if _, err := c.Do(ctx, Request{Method: http.MethodPost, Path: ownAccessReviews.Path("", ""), Body: body}, &review); err != nil {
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
func (c *Client) Impersonates(ctx context.Context) (bool, error) {
	if c.config.Impersonate.UserName != "" {
		return false, nil
	}
	var review struct{ Status struct{ Allowed bool } }
	body := map[string]any{"spec": map[string]any{"resourceAttributes": map[string]string{"verb": "impersonate", "resource": "users"}}}
	_, err := c.Do(ctx, Request{Method: http.MethodPost, Path: ownAccessReviews.Path("", ""), Body: body, User: "certwright-nobody"}, &review)
	if Code(err) != 0 {
		return true, nil
	}
	return !review.Status.Allowed, err
}

// Version returns the server's release, and the minor number in it.
func (c *Client) Version(ctx context.Context) (release string, minor int, err error) {
	var info struct{ GitVersion string }
	if _, err := c.Do(ctx, Request{Method: http.MethodGet, Path: "/version"}, &info); err != nil {
		return "", 0, err
	}
	if _, err := fmt.Sscanf(info.GitVersion, "v1.%d", &minor); err != nil {
		return "", 0, fmt.Errorf("%s reports the unsupported version %.40q; is it a Kubernetes API server?", c.Server, info.GitVersion)
	}
	return info.GitVersion, minor, nil
}
