package assess

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/pod-security-admission/api"

	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/podsecurity/psp"
)

// causes lists the open blockers that have one, as "ID=cause".
func causes(n *Namespace) string {
	var list []string
	for _, b := range n.Blockers {
		if b.Stops() && b.Cause != "" {
			list = append(list, b.ID()+"="+b.Cause)
		}
	}
	return strings.Join(list, " ")
}

func TestWhatOpensAndWhatIsTakenAway(t *testing.T) {
	const toBaseline = "shop/opened=opened/baseline/root+escalation+capabilities"
	for _, c := range []struct {
		name, namespace, label, pod string
		// agent is a policy for the account of that name, beside the hardened one for all.
		agent   string
		choices Choices
		want    string
	}{
		{name: "nothing"},
		{name: "a looser level", pod: explicit, want: toBaseline},
		{name: "accepted by its cause", pod: explicit, choices: Choices{Accept: []string{"opened/baseline/root+escalation+capabilities"}}},
		{name: "another cause", pod: explicit, choices: Choices{Accept: []string{"opened/baseline/root", "opened/privileged/root+escalation+capabilities"}}, want: toBaseline},
		{name: "exempt", pod: hostNet, choices: Choices{Exempt: []string{"shop"}}},
		{name: "one account's privilege", agent: open, want: "shop/opened=opened/privileged/privileged+host+root+escalation+capabilities"},
		{name: "a system account's privilege", namespace: "kube-system", agent: open},
		{name: "a system account's part of the node", namespace: "kube-system", agent: fenced, want: "kube-system/opened=opened/privileged/privileged+host+root+escalation+capabilities"},
		{name: "an idle account", agent: open, pod: strict, want: "shop/ServiceAccount/agent/refused=refused/restricted/privileged+host+root+escalation"},
		{name: "an idle account's host paths", agent: fenced, pod: explicit, want: "shop/ServiceAccount/agent/refused=refused/baseline/host " + toBaseline},
		{name: "a baseline label keeps a grant", agent: adding, label: "baseline", pod: strict, want: toBaseline},
		{
			name: "a workload starts", pod: `{securityContext: {runAsUser: 0}, containers: [{name: c}]}`,
			want: toBaseline + " shop/Deployment/app/opened=opened/refused-workloads",
		},
		{
			name: "exemptions", choices: Choices{Exemptions: wire.Exemptions{Users: []string{"robot"}, RuntimeClasses: []string{"kata"}}},
			want: "shop/opened=opened/runtime-class/kata shop/opened=opened/user/robot",
		},
		{name: "an exempt namespace", choices: Choices{Exemptions: wire.Exemptions{Namespaces: []string{"shop"}}}, want: "shop/opened=opened/exempt-in-admission-file"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.namespace == "" {
				c.namespace = "shop"
			}
			a := cluster(t, hardened, c.namespace, c.label)
			if a.Choices = c.choices; c.agent != "" {
				own := parse[psp.Policy](t, c.agent)
				grants := psp.NewGrants(append(a.policies, own))
				for name, subject := range map[string]string{"hardened": `{kind: Group, name: "system:authenticated"}`, own.Name: `{kind: ServiceAccount, name: agent, namespace: ` + c.namespace + `}`} {
					grants.AddRole(parse[rbacv1.Role](t, `{metadata: {name: `+name+`}, rules: [{apiGroups: [policy], resources: [podsecuritypolicies], verbs: [use], resourceNames: [`+name+`]}]}`))
					grants.AddBinding(parse[rbacv1.RoleBinding](t, `{roleRef: {kind: ClusterRole, name: `+name+`}, subjects: [`+subject+`]}`))
				}
				a.grants, a.policies = grants, append(a.policies, own)
			}
			if c.pod != "" {
				a.AddWorkload(Kinds()[0], deployment(t, c.namespace, c.pod))
			}
			if got := causes(decide(t, a)); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestWhatHasFinishedOpensNothing(t *testing.T) {
	a := cluster(t, open, "shop", "")
	a.AddWorkload(Kinds()[0], deployment(t, "shop", bare))
	a.AddWorkload(Kinds()[5], parse[Object](t, `{metadata: {name: once, namespace: shop, uid: j}, spec: {template: {spec: `+hostNet+`}}, status: {conditions: [{type: Complete, status: "True"}]}}`))
	for _, owners := range []string{"", "{kind: Job, name: once, uid: j, controller: true}"} {
		a.AddPod(parse[corev1.Pod](t, `{metadata: {name: p, namespace: shop, annotations: {kubernetes.io/psp: open}, ownerReferences: [`+owners+`]}, spec: `+hostNet+`, status: {phase: Failed}}`))
	}
	if n := decide(t, a); n.Level != api.LevelBaseline || stoppers(n) != "" || !n.Violated {
		t.Errorf("got %s (%s) and %q", n.Level, n.Why, n.Blockers)
	}
}

func TestNamespacesWithTheSameGrantsShareTheirProbes(t *testing.T) {
	a := cluster(t, hardened, "shop", "")
	for _, name := range []string{"a", "b", "c", "d"} {
		a.AddNamespace(parse[corev1.Namespace](t, `{metadata: {name: `+name+`}}`), "")
	}
	a.AddProbes()
	questions := a.Questions()
	if len(questions) != len(probesFor(a.policies)) {
		t.Errorf("%d questions", len(questions))
	}
	// A quota in the first namespace is no verdict, and the next is asked.
	for _, q := range questions {
		if err := a.Try(q, func(_ Identity, pod *corev1.PodTemplateSpec) (Answer, error) {
			if pod.Namespace == "a" {
				return Answer{Unasked: "quota"}, nil
			}
			return Answer{ByPSP: true}, nil
		}); err != nil || !q.trial.asked || q.trial.unasked != "" {
			t.Errorf("%v: %+v", err, q.trial)
		}
	}
}

func TestAllowingSeccompMayLetAnotherPolicyWin(t *testing.T) {
	a := cluster(t, hardened, "shop", "")
	a.Default = api.LevelRestricted
	own := parse[psp.Policy](t, ordinary)
	a.AddWorkload(Kinds()[0], deployment(t, "shop", `{securityContext: {seccompProfile: {type: RuntimeDefault}}, containers: [{name: c}]}`))
	a.questions[0].usable = append(a.questions[0].usable, own)
	n := decide(t, a)
	if b := n.Blockers[1]; !b.BySeccomp || !strings.Contains(b.Text, "runAsNonRoot: true") {
		t.Errorf("got %q", n.Blockers)
	}
}
