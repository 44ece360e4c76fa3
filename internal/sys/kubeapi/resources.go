package kubeapi

import "path"

// A Resource is a kind of object, by its plural name.
type Resource struct{ Group, Version, Name string }

// RBACGroup is the API group of roles and their bindings.
const RBACGroup = "rbac.authorization.k8s.io"

// The resources that certwright reads or writes, workloads aside.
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
	OwnAccessReviews    = Resource{"authorization.k8s.io", "v1", "selfsubjectaccessreviews"}
)

// Path is the URL path of one object or, with an empty name, of the collection.
func (r Resource) Path(namespace, name string) string {
	root := "/apis"
	if r.Group == "" {
		root = "/api"
	}
	if namespace != "" {
		namespace = "namespaces/" + namespace
	}
	return path.Join(root, r.Group, r.Version, namespace, r.Name, name)
}
