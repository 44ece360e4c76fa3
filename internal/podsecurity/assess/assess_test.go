package assess

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/pod-security-admission/api"
	"sigs.k8s.io/yaml"

	"github.com/certwright/certwright/internal/podsecurity/psp"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.Unmarshal([]byte(strings.ReplaceAll(text, "\t", " ")), value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

const (
	hardened = `{metadata: {name: hardened}, spec: {allowPrivilegeEscalation: false, requiredDropCapabilities: [ALL],
		volumes: [secret, emptyDir, persistentVolumeClaim], runAsUser: {rule: MustRunAsNonRoot}, seLinux: {rule: RunAsAny},
		fsGroup: {rule: MustRunAs, ranges: [{min: 1, max: 65535}]}}}`
	ordinary = `{metadata: {name: ordinary, annotations: {seccomp.security.alpha.kubernetes.io/allowedProfileNames: '*'}},
		spec: {volumes: [secret], allowedCapabilities: [NET_ADMIN], seLinux: {rule: RunAsAny}}}`
	open   = `{metadata: {name: open}, spec: {privileged: true, hostNetwork: true, volumes: ['*']}}`
	fenced = `{metadata: {name: fenced}, spec: {volumes: [hostPath], allowedHostPaths: [{pathPrefix: /var/log}]}}`
	adding = `{metadata: {name: adding, annotations: {seccomp.security.alpha.kubernetes.io/allowedProfileNames: '*'}}, spec: {defaultAddCapabilities: [CHOWN]}}`

	locked     = `securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}`
	bare       = `{containers: [{name: c}]}`
	explicit   = `{containers: [{name: c, ` + locked + `}]}`
	withClaim  = `{volumes: [{name: v, persistentVolumeClaim: {claimName: c}}], containers: [{name: c, ` + locked + `}]}`
	strict     = `{securityContext: {seccompProfile: {type: RuntimeDefault}}, containers: [{name: c, ` + locked + `}]}`
	hostNet    = `{hostNetwork: true, containers: [{name: c}]}`
	hostLogs   = `{volumes: [{name: v, hostPath: {path: /var/log/pods}}], containers: [{name: c}]}`
	superLabel = `{securityContext: {seLinuxOptions: {type: spc_t}}, containers: [{name: c}]}`
	netAdmin   = `{containers: [{name: c, securityContext: {capabilities: {add: [NET_ADMIN]}}}]}`
)

// cluster has one namespace, and one policy that everyone may use.
func cluster(t *testing.T, policy, namespace, label string) *Assessor {
	t.Helper()
	policies := []*psp.Policy{parse[psp.Policy](t, policy)}
	grants := psp.NewGrants(policies)
	grants.AddRole(parse[rbacv1.Role](t, `{metadata: {name: r}, rules: [{apiGroups: [policy], resources: [podsecuritypolicies], verbs: [use]}]}`))
	grants.AddBinding(parse[rbacv1.RoleBinding](t, `{roleRef: {kind: ClusterRole, name: r}, subjects: [{kind: Group, name: "system:authenticated"}]}`))
	a, err := New(24, policies, grants)
	if err != nil {
		t.Fatal(err)
	}
	ns := parse[corev1.Namespace](t, `{metadata: {name: `+namespace+`}}`)
	if label != "" {
		ns.Labels = map[string]string{api.EnforceLevelLabel: label}
	}
	a.AddNamespace(ns, "")
	return a
}

func deployment(t *testing.T, namespace, pod string) *Object {
	return parse[Object](t, `{metadata: {name: app, uid: d, namespace: `+namespace+`}, spec: {template: {spec: `+pod+`}}}`)
}

// decide answers the open questions by reading the policies, and returns the first namespace's plan.
func decide(t *testing.T, a *Assessor) *Namespace {
	t.Helper()
	a.AddProbes()
	for _, q := range a.Questions() {
		if err := a.Try(q, nil); err != nil {
			t.Fatal(err)
		}
	}
	return a.Decide()[0]
}

// stoppers leaves out what the probes find.
func stoppers(n *Namespace) string {
	var kinds []string
	for _, b := range n.Blockers {
		if b.Stops() && b.Cause == "" {
			kinds = append(kinds, b.Kind)
		}
	}
	return strings.Join(kinds, " ")
}

func TestLevelsAndBlockers(t *testing.T) {
	for _, c := range []struct {
		name, policy, namespace, label, pod string
		choices                             Choices
		level                               api.Level
		relabel                             bool
		stops                               string
	}{
		{name: "empty and hardened", policy: hardened, level: "restricted", relabel: true},
		{name: "empty with loose SELinux and seccomp", policy: ordinary, level: "baseline", relabel: true},
		{name: "empty and open", policy: open, level: "privileged", relabel: true},
		{name: "open but not needed", policy: open, pod: bare, level: "baseline", relabel: true},
		{name: "filled in by PSP", policy: hardened, pod: bare, level: "baseline", relabel: true, stops: Mutated},
		{name: "a group that no volume needs", policy: hardened, pod: explicit, level: "baseline", relabel: true},
		{name: "a group that storage needs", policy: hardened, pod: withClaim, level: "baseline", relabel: true, stops: Mutated},
		{name: "caught in the seccomp trap", policy: hardened, pod: strict, level: "restricted", relabel: true},
		{name: "PSP adds what restricted refuses", policy: adding, pod: strict, level: "baseline", relabel: true, stops: Mutated},
		{name: "host-level and admitted", policy: open, pod: hostNet, level: "privileged", relabel: true},
		{name: "host-level and refused", policy: hardened, pod: hostNet, level: "restricted", relabel: true},
		{name: "host paths lose their fence", policy: fenced, pod: hostLogs, level: "privileged", relabel: true, stops: NoEquivalent},
		{name: "SELinux opens nothing", policy: ordinary, pod: superLabel, level: "baseline", relabel: true, stops: Refused},
		{name: "nor does a lesser capability", policy: ordinary, pod: netAdmin, level: "baseline", relabel: true, stops: Refused},
		{name: "exempt", policy: hardened, pod: hostNet, choices: Choices{Exempt: []string{"shop"}}, level: "privileged", relabel: true},
		{name: "exempt but labelled", policy: hardened, label: "baseline", choices: Choices{Exempt: []string{"shop"}}, level: "baseline"},
		{name: "a stricter label stays", policy: open, label: "restricted", pod: hostNet, level: "restricted"},
		{name: "an unreadable label is restricted", policy: open, label: "Baseline", pod: bare, level: "restricted"},
		{name: "a looser label is raised", policy: hardened, label: "privileged", level: "restricted", relabel: true},
		{name: "system software that PSP let in", policy: open, namespace: "kube-system", pod: strict, level: "privileged", relabel: true},
		{name: "system software that it did not", policy: hardened, namespace: "cattle-monitoring-system", pod: hostNet, level: "restricted", relabel: true},
		{name: "a system namespace without the need", policy: open, namespace: "cert-manager", pod: bare, level: "baseline", relabel: true},
		{name: "accepted", policy: hardened, pod: bare, choices: Choices{Accept: []string{"shop/deployment/app"}}, level: "baseline", relabel: true},
		{name: "another's accepted", policy: hardened, pod: bare, choices: Choices{Accept: []string{"sho", "shop/Deployment/ap", Refused, "False"}}, level: "baseline", relabel: true, stops: Mutated},
		{name: "afterwards labels are the operator's", policy: hardened, label: "privileged", pod: bare, choices: Choices{Settled: true}, level: "privileged"},
		{name: "afterwards the default is not undercut", policy: hardened, pod: bare, choices: Choices{Settled: true, Defaults: map[string]api.Level{"shop": "restricted"}}, level: "restricted"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.namespace == "" {
				c.namespace = "shop"
			}
			a := cluster(t, c.policy, c.namespace, c.label)
			a.Choices = c.choices
			if c.pod != "" {
				a.AddWorkload(Kinds()[0], deployment(t, c.namespace, c.pod))
			}
			n := decide(t, a)
			if n.Level != c.level || n.Relabel != c.relabel || stoppers(n) != c.stops {
				t.Errorf("got %s (%s), relabel %t, blockers %q; want %s, %t, %q", n.Level, n.Why, n.Relabel, n.Blockers, c.level, c.relabel, c.stops)
			}
		})
	}
}

func TestGapNamesTheMissingFields(t *testing.T) {
	a := cluster(t, hardened, "shop", "")
	a.AddWorkload(Kinds()[0], deployment(t, "shop", explicit))
	n := decide(t, a)
	if want := map[string][]string{"Deployment/app": {"securityContext.seccompProfile.type: RuntimeDefault"}}; !n.Loosened() || !reflect.DeepEqual(n.Gaps, want) {
		t.Errorf("gaps: %q", n.Gaps)
	}
	if !slices.ContainsFunc(n.Blockers, func(b Blocker) bool {
		return strings.Contains(b.String(), "shop/no_equivalent: PSP hardened limits fsGroup")
	}) {
		t.Errorf("the lost limit is not named: %q", n.Blockers)
	}
}

func TestPrivilegedIsLooserThanPartOfTheNode(t *testing.T) {
	for policy, want := range map[string]string{open: "", fenced: "PSP admitted no privileged container", hardened: ""} {
		if n := decide(t, cluster(t, policy, "shop", "")); n.Narrower != want {
			t.Errorf("%s: got %q, want %q", n.Policies[0].Name, n.Narrower, want)
		}
	}
	a := cluster(t, open, "shop", "")
	a.grants = psp.NewGrants([]*psp.Policy{parse[psp.Policy](t, open)})
	a.grants.AddRole(parse[rbacv1.Role](t, `{metadata: {name: r}, rules: [{apiGroups: [policy], resources: [podsecuritypolicies], verbs: [use]}]}`))
	a.grants.AddBinding(parse[rbacv1.RoleBinding](t, `{roleRef: {kind: ClusterRole, name: r}, subjects: [{kind: ServiceAccount, name: agent, namespace: shop}]}`))
	if n := decide(t, a); n.Level != api.LevelPrivileged || !strings.Contains(n.Narrower, "only for some accounts") {
		t.Errorf("one account's policy: got %s and %q", n.Level, n.Narrower)
	}
}

func TestTheWayOutOfARefusalWorks(t *testing.T) {
	const lower = "kubectl label --overwrite namespace shop pod-security.kubernetes.io/enforce=privileged"
	for label, needsLowering := range map[string]bool{"": false, "privileged": false, "baseline": true, "restricted": true} {
		a := cluster(t, hardened, "shop", label)
		a.AddWorkload(Kinds()[0], deployment(t, "shop", hostNet))
		notes := strings.Join(decide(t, a).Notes, "\n")
		if !strings.Contains(notes, "exempt_namespaces") || strings.Contains(notes, lower) != needsLowering {
			t.Errorf("label %q: %s", label, notes)
		}
	}
}

func TestOldReplicaSetsCountOnlyWhileTheyHaveReplicas(t *testing.T) {
	for replicas, want := range map[string]api.Level{"0": "baseline", "1": "privileged"} {
		a := cluster(t, open, "shop", "")
		a.AddWorkload(Kinds()[0], deployment(t, "shop", bare))
		a.AddWorkload(Kinds()[1], parse[Object](t, `{metadata: {name: old, namespace: shop, ownerReferences: [{uid: d, controller: true}]},
			spec: {replicas: `+replicas+`, template: {spec: `+hostNet+`}}}`))
		if n := decide(t, a); n.Level != want {
			t.Errorf("with %s replicas: %s", replicas, n.Level)
		}
	}
}

func TestAnOperatorsPodIsJudgedAsItWasSent(t *testing.T) {
	for sent, want := range map[string]string{
		`{}`: Mutated,
		`{"f:securityContext": {"f:runAsNonRoot": {}, "f:allowPrivilegeEscalation": {}, "f:capabilities": {"f:drop": {}}}}`: "",
	} {
		a := cluster(t, hardened, "shop", "")
		a.AddPod(parse[corev1.Pod](t, `{metadata: {name: db-0, namespace: shop, annotations: {kubernetes.io/psp: hardened},
			ownerReferences: [{kind: Database, name: db, uid: x, controller: true}],
			managedFields: [{fieldsV1: {"f:spec": {"f:containers": {'k:{"name":"c"}': `+sent+`}}}}]}, spec: `+explicit+`}`))
		if n := decide(t, a); stoppers(n) != want || want != "" && n.Blockers[1].ID() != "shop/Database/db/mutated" {
			t.Errorf("sent %s: %q", sent, n.Blockers)
		}
	}
}

func TestAHostLevelPodOpensOnlyIfAPolicyAdmittedIt(t *testing.T) {
	for annotation, want := range map[string]api.Level{"hardened": "privileged", "certwright-unrestricted": "baseline", "": "baseline"} {
		a := cluster(t, hardened, "shop", "")
		a.AddPod(parse[corev1.Pod](t, `{metadata: {name: p, namespace: shop, annotations: {kubernetes.io/psp: "`+annotation+`"}}, spec: `+hostNet+`}`))
		if n := decide(t, a); n.Level != want || n.Held() != (want == "baseline") {
			t.Errorf("admitted by %q: %s, held %t", annotation, n.Level, n.Held())
		}
	}
}
