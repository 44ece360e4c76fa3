package wire

import "time"

// A Grant is one certificate's right to a role. The cluster holds it as a binding of the
// certificate's own group, and nothing else keeps it.
type Grant struct {
	ID   string `json:"id"`
	User string `json:"user"`
	Role
	Serial   string    `json:"serial"`
	NotAfter time.Time `json:"not_after"`
	// Shared is set if somebody has added other subjects to the binding.
	Shared bool `json:"shared,omitempty"`
}

// GrantPrefix and a grant's ID make the name of its group and of its binding.
const GrantPrefix = "certwright:grant:"

// Group is the name of the grant's group and of its binding.
func (g Grant) Group() string { return GrantPrefix + g.ID }

// A Role is a Role or a ClusterRole, and where it holds. Without a namespace that is everywhere.
type Role struct {
	Kind      string `json:"role_kind"`
	Name      string `json:"role"`
	Namespace string `json:"namespace,omitempty"`
}

func (r Role) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name + " in all namespaces"
	}
	return r.Kind + " " + r.Name + " in namespace " + r.Namespace
}

// Grants asks the API server for all grants.
type Grants struct {
	toServices[Granted]
	// User, if set, is whose other bindings to look for, and Role one that is about to be granted.
	User string `json:"user,omitempty"`
	Role Role   `json:"role,omitzero"`
}

// Granted is the answer to Grants.
type Granted struct {
	Grants []Grant `json:"grants,omitempty"`
	// Others are the bindings that are no grants, and name the user or the group of one of the user's grants.
	Others []Binding `json:"others,omitempty"`
	// Missing names the role or its namespace, if that does not exist.
	Missing string `json:"missing,omitempty"`
	// Now is the time on a host of the control plane, by which a certificate ends.
	Now time.Time `json:"now"`
}

// A Binding is a RoleBinding or, without a namespace, a ClusterRoleBinding.
type Binding struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// Bind makes a grant's binding, unless it is there.
type Bind struct {
	toServices[Done]
	Grant Grant `json:"grant"`
}

// Unbind deletes the bindings of grants, as far as they are there.
type Unbind struct {
	toServices[Done]
	Grants []Grant `json:"grants"`
}
