package psp

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

const (
	accountPrefix = "system:serviceaccount:"
	allAccounts   = "system:serviceaccounts"
)

// Grants knows who may use which policy, as far as RBAC says. Add roles before bindings.
type Grants struct {
	policies []*Policy
	roles    map[roleKey]use
	// bindings are by namespace, and those for the whole cluster are under "".
	bindings map[string][]binding
	// making holds the roles that may make pods, and makers the users that are bound to one.
	making map[roleKey]bool
	makers map[string]bool
}

type (
	roleKey struct{ namespace, name string }
	use     struct {
		policies []*Policy
		// incidental marks a role that may do everything, and so also this.
		incidental bool
	}
	binding struct {
		use
		subjects []rbacv1.Subject
	}
)

// NewGrants starts with the policies that exist, and no grant.
func NewGrants(policies []*Policy) *Grants {
	return &Grants{policies: policies, roles: map[roleKey]use{}, bindings: map[string][]binding{}, making: map[roleKey]bool{}, makers: map[string]bool{}}
}

// AddRole takes a Role, or a ClusterRole read as one.
func (g *Grants) AddRole(role *rbacv1.Role) {
	u := use{incidental: true}
	for _, rule := range role.Rules {
		if listed(rule.APIGroups, "") && listed(rule.Verbs, "create") && listed(rule.Resources, "pods") {
			g.making[roleKey{role.Namespace, role.Name}] = true
		}
		inGroup := listed(rule.APIGroups, "policy") || slices.Contains(rule.APIGroups, "extensions")
		if !inGroup || !listed(rule.Verbs, "use") || !listed(rule.Resources, "podsecuritypolicies") {
			continue
		}
		u.incidental = u.incidental && slices.Contains(rule.Resources, anything)
		for _, p := range g.policies {
			if len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, p.Name) {
				u.policies = append(u.policies, p)
			}
		}
	}
	if len(u.policies) > 0 {
		g.roles[roleKey{role.Namespace, role.Name}] = u
	}
}

// AddBinding takes a RoleBinding, or a ClusterRoleBinding read as one.
func (g *Grants) AddBinding(b *rbacv1.RoleBinding) {
	key := roleKey{name: b.RoleRef.Name}
	if b.RoleRef.Kind == "Role" {
		key.namespace = b.Namespace
	}
	subjects := slices.Clone(b.Subjects)
	for i, s := range subjects {
		if s.Kind == rbacv1.ServiceAccountKind {
			subjects[i] = rbacv1.Subject{Kind: rbacv1.UserKind, Name: AccountUser(cmp.Or(s.Namespace, b.Namespace), s.Name)}
		}
		if g.making[key] && subjects[i].Kind == rbacv1.UserKind {
			g.makers[subjects[i].Name] = true
		}
	}
	if u, ok := g.roles[key]; ok {
		g.bindings[b.Namespace] = append(g.bindings[b.Namespace], binding{u, subjects})
	}
}

// PodMakers returns the users and accounts that a binding lets make pods somewhere.
func (g *Grants) PodMakers() []string { return slices.Sorted(maps.Keys(g.makers)) }

// ForPod returns the policies for a pod that runs as a service account and is made by
// one of Kubernetes' controllers, named by its account in kube-system, or "".
func (g *Grants) ForPod(namespace, account, controller string) []*Policy {
	return g.collect(namespace, func(_ use, s rbacv1.Subject, _ bool) bool {
		return isAccount(s, namespace, cmp.Or(account, "default")) || controller != "" && isAccount(s, "kube-system", controller)
	})
}

// ForAccounts returns the policies that were given to service accounts of a namespace.
// For the namespace "" they are those that every new namespace starts with.
func (g *Grants) ForAccounts(namespace string) []*Policy {
	return g.collect(namespace, func(u use, s rbacv1.Subject, _ bool) bool {
		return isAccount(s, namespace, "default") ||
			!u.incidental && s.Kind == rbacv1.UserKind && strings.HasPrefix(s.Name, AccountUser(namespace, ""))
	})
}

// ForEveryAccount returns the policies that a namespace's pods may use, whichever account they run as.
func (g *Grants) ForEveryAccount(namespace string) []*Policy {
	return g.collect(namespace, func(_ use, s rbacv1.Subject, _ bool) bool {
		return s.Kind == rbacv1.GroupKind && isAccount(s, namespace, "")
	})
}

// Applying is ForAccounts with the policies that the namespace's own bindings give to people.
func (g *Grants) Applying(namespace string) []*Policy {
	local := g.collect(namespace, func(u use, _ rbacv1.Subject, local bool) bool { return local && !u.incidental })
	return Sorted(slices.Concat(g.ForAccounts(namespace), local))
}

// AccountUser returns the user name of a service account.
func AccountUser(namespace, account string) string { return accountPrefix + namespace + ":" + account }

// AccountGroups returns the groups of a namespace's service accounts.
func AccountGroups(namespace string) []string {
	return []string{"system:authenticated", allAccounts, allAccounts + ":" + namespace}
}

// ForUser returns the policies that were given to a user by name.
func (g *Grants) ForUser(namespace, user string) []*Policy {
	return g.collect(namespace, func(_ use, s rbacv1.Subject, _ bool) bool { return s.Kind == rbacv1.UserKind && s.Name == user })
}

// A Grantee is someone whose pods in a namespace have a set of policies.
type Grantee struct {
	// Kind is that of an RBAC subject, and empty for any account without a grant of its own.
	Kind, Name string
	Policies   []*Policy
}

// Grantees returns any account, and then those with policies of their own: the namespace's
// accounts, and whom its bindings name. Nodes and administrators are left out.
func (g *Grants) Grantees(namespace string) []Grantee {
	common, own := g.ForEveryAccount(namespace), map[[2]string][]*Policy{}
	for _, scope := range []string{"", namespace} {
		for _, b := range g.bindings[scope] {
			for _, s := range b.subjects {
				who := [2]string{s.Kind, s.Name}
				account, resident := strings.CutPrefix(s.Name, AccountUser(namespace, ""))
				if resident {
					who = [2]string{rbacv1.ServiceAccountKind, account}
				}
				builtIn := strings.HasPrefix(s.Name, "system:") && !strings.HasPrefix(s.Name, "system:serviceaccount")
				if more := without(b.policies, common); len(more) > 0 && !b.incidental && (resident || scope != "" && !builtIn) {
					own[who] = append(own[who], more...)
				}
			}
		}
	}
	grantees := []Grantee{{Policies: common}}
	for _, who := range slices.SortedFunc(maps.Keys(own), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		grantees = append(grantees, Grantee{who[0], who[1], Sorted(slices.Concat(common, own[who]))})
	}
	return grantees
}

func isAccount(s rbacv1.Subject, namespace, name string) bool {
	if s.Kind == rbacv1.GroupKind {
		return s.Name == "system:authenticated" || s.Name == allAccounts || s.Name == allAccounts+":"+namespace
	}
	return s.Name == AccountUser(namespace, name)
}

func (g *Grants) collect(namespace string, match func(u use, s rbacv1.Subject, local bool) bool) []*Policy {
	var found []*Policy
	for _, scope := range []string{"", namespace} {
		for _, b := range g.bindings[scope] {
			if slices.ContainsFunc(b.subjects, func(s rbacv1.Subject) bool { return match(b.use, s, scope != "") }) {
				found = append(found, b.policies...)
			}
		}
	}
	return Sorted(found)
}

// Sorted puts policies in the order of their names, and drops repeats.
func Sorted(policies []*Policy) []*Policy {
	slices.SortFunc(policies, func(a, b *Policy) int { return strings.Compare(a.Name, b.Name) })
	return slices.Compact(policies)
}

// Names returns the policies' names, and never nil.
func Names(policies []*Policy) []string {
	names := make([]string, len(policies))
	for i, p := range policies {
		names[i] = p.Name
	}
	return names
}
