package psp

import (
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhoMayUseWhat(t *testing.T) {
	var policies []*Policy
	for _, name := range []string{"all", "chart", "controllers", "nodes", "people", "system"} {
		policies = append(policies, Unrestricted(name))
	}
	g := NewGrants(policies)
	grant := func(namespace, policy string, to rbacv1.Subject) {
		rule := rbacv1.PolicyRule{APIGroups: []string{"policy"}, Resources: []string{"podsecuritypolicies"}, Verbs: []string{"use"}, ResourceNames: []string{policy}}
		if policy == "" {
			rule = rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: []string{"*"}}
		}
		g.AddRole(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: "use-" + policy}, Rules: []rbacv1.PolicyRule{rule}})
		g.AddBinding(&rbacv1.RoleBinding{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "use-" + policy}, Subjects: []rbacv1.Subject{to},
		})
	}
	group := func(name string) rbacv1.Subject { return rbacv1.Subject{Kind: "Group", Name: name} }
	grant("", "all", group("system:authenticated"))
	grant("", "nodes", group("system:nodes"))
	grant("", "controllers", rbacv1.Subject{Kind: "ServiceAccount", Namespace: "kube-system", Name: "job-controller"})
	grant("", "", rbacv1.Subject{Kind: "ServiceAccount", Namespace: "ci", Name: "deployer"})
	grant("kube-system", "system", group("system:serviceaccounts"))
	grant("shop", "chart", rbacv1.Subject{Kind: "ServiceAccount", Name: "agent"})
	grant("shop", "people", rbacv1.Subject{Kind: "User", Name: "someone"})

	for i, c := range []struct {
		got  []*Policy
		want string
	}{
		{g.ForAccounts(""), "all"},
		{g.ForAccounts("ci"), "all"},
		{g.ForAccounts("kube-system"), "all controllers system"},
		{g.ForAccounts("shop"), "all chart"},
		{g.Applying("shop"), "all chart people"},
		{g.ForPod("shop", "", "replicaset-controller"), "all"},
		{g.ForPod("shop", "agent", "job-controller"), "all chart controllers"},
		{g.ForPod("other", "agent", ""), "all"},
		{g.ForPod("ci", "deployer", ""), "all chart controllers nodes people system"},
	} {
		if got := strings.Join(Names(c.got), " "); got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestSeccompFixKeepsWhatWasLegalAndWhatWasDemanded(t *testing.T) {
	for before, unsetLegal := range map[string]bool{"": true, "localhost/audit": false} {
		p := &Policy{}
		if before != "" {
			p.Annotations = map[string]string{SeccompAllowed: before}
		}
		after, needed := p.SeccompFix()
		p.Annotations = map[string]string{SeccompAllowed: after}
		if _, again := p.SeccompFix(); !needed || again || !p.allowsSeccomp(before) || p.allowsSeccomp("unconfined") != unsetLegal || p.allowsSeccomp("") != unsetLegal {
			t.Errorf("%q became %q", before, after)
		}
	}
}
