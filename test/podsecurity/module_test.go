package podsecurity_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/hardened"
	"github.com/certwright/certwright/test/lab"
)

const admissionFile = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1beta1
      kind: PodSecurityConfiguration
      defaults: {enforce: restricted}
      exemptions: {namespaces: [kube-system, unguarded]}
`

const reader = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{verbs: [list], apiGroups: ["*"], resources: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader}, roleRef: {kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}
`

func TestModuleAloneWhereADefaultIsInForce(t *testing.T) {
	l := lab.New(t)
	c := newCluster(t, l, 1, "--admission-control-config-file="+l.WriteFile("admission.yaml", admissionFile))
	admin, migrated := c.clients[0], lab.Vars{"state": "migrated", "accept_blockers": []string{"opened"}}
	admin.Create(reader + hardened.Namespace("shop") + hardened.Workload("Deployment", "shop", "web", explicitPod) + hardened.Namespace("empty") +
		hardened.Namespace("strict") + hardened.Workload("Deployment", "strict", "web", explicitPod) + hardened.Namespace("unguarded"))
	c.kubectl("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted").OK()

	t.Run("our reading of PSP is the server's", func(t *testing.T) { comparePolicies(t, c, "unguarded") })

	t.Log("as a task, on a cluster that Rancher provisions")
	admin.Create("{apiVersion: v1, kind: Node, metadata: {name: n1, labels: {rke.cattle.io/machine: m1}}}")
	l.Ansible = lab.AnsibleOldest
	l.Playbook(l.Inventory(c.groups, nil), l.WriteYAML("plan.yml", []lab.Vars{{"hosts": "control_plane", "gather_facts": false, "tasks": []lab.Vars{
		{"certwright.kube.pod_security": lab.Vars{"kubeconfig": c.kubeconfig, "accept_blockers": true}, "register": "plan"},
		{"debug": lab.Vars{"var": "plan.report"}},
	}}})).Unchanged().Says("defaultPodSecurityAdmissionConfigurationTemplateName")
	c.kubectl("delete", "node", "n1").OK()

	t.Log("missing permissions stop it before any change")
	before := c.state()
	c.module(lab.Vars{"kubeconfig": hardened.Kubeconfig(l, c.servers[0], "nobody")}).run.Fails("may not list secrets")
	readOnly := lab.Vars{"kubeconfig": hardened.Kubeconfig(l, c.servers[0], "reader")}
	c.expect(c.module(readOnly), false, false)
	c.module(readOnly, migrated).run.Fails("patch namespaces", "create clusterrolebindings")
	if c.state() != before {
		t.Error("something changed")
	}

	t.Log("a bare pod that PSP filled in is a blocker, and one that was complete is not")
	for name, spec := range map[string]string{"filled": barePod, "complete": explicitPod} {
		admin.Create("{apiVersion: v1, kind: Namespace, metadata: {name: " + name + ", labels: {pod-security.kubernetes.io/enforce: baseline}}}\n---\n" +
			"{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: " + name + "}}")
		c.admits(name, spec)
		c.kubectl("create", "--validate=false", "--as=developer", "--as-group=developers", "-n", name, "-f",
			l.WriteFile("pod.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: "+spec)).OK()
	}
	if stopped := c.module(migrated).run.Fails("PSP stays in force", "filled/Pod/p/mutated"); strings.Contains(stopped.Stdout, "complete/Pod/p/") {
		t.Errorf("got %s", stopped.Stdout)
	}
	c.kubectl("delete", "pod", "p", "-n", "filled").OK()

	t.Log("so does a namespace that the configuration exempts, whatever its label says")
	c.module(migrated).run.Fails("PSP stays in force", "unguarded: it is admitted")
	c.refuses("unguarded", privileged, byPSP)
	c.kubectl("get", "psp", "certwright-probe").Fails("NotFound")
	c.kubectl("delete", "namespace", "unguarded", "--wait=false").OK()

	t.Log("steps a and b, after a run that was cut short, as a plain binary module")
	admin.Create(hardened.Namespace("new") + hardened.Workload("Deployment", "new", "web", explicitPod) +
		"---\n{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: certwright-probe}, spec: {privileged: true, hostPID: true, " +
		"runAsUser: {rule: RunAsAny}, fsGroup: {rule: RunAsAny}, supplementalGroups: {rule: RunAsAny}, seLinux: {rule: RunAsAny}}}")
	stop := c.keepTrying(attempt{"shop", privileged, false}, attempt{"new", privileged, false}, attempt{"shop", explicitPod, true})
	l.Run(l.Checkout("bin/modules/pod_security"), l.WriteFile("args.json", `{"state": "migrated", "accept_blockers": ["opened"], "kubeconfig": "`+c.kubeconfig+`"}`)).OK(`"changed":true`)
	c.expectLevels(c.expect(c.module(migrated), false, true), map[string]string{"new": "baseline", "empty": "restricted", "strict": "restricted", "kube-system": "privileged"})
	c.admits("new", explicitPod)
	c.refuses("shop", privileged, byAdmission)
	c.kubectl("get", "psp", "certwright-probe").Fails("NotFound")

	t.Log("step b can be undone, and done again")
	c.expect(c.module(lab.Vars{"state": "reverted"}), true, false)
	c.refuses("shop", privileged, byPSP)
	c.expect(c.module(lab.Vars{"state": "reverted"}), false, false)
	c.expect(c.module(migrated), true, true)
	stop()
	c.expect(c.module(), false, true).run.Says("as far as a plan can see", "Run state: ready")

	t.Log("the gate knows what kubeadm's upgrade would undo")
	admin.Create("{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system}, data: {ClusterConfiguration: 'enable-admission-plugins: PodSecurityPolicy'}}")
	c.module(lab.Vars{"state": "ready"}).run.Fails("would drop the cluster-wide default", "1.25 does not start")
	c.kubectl("delete", "configmap", "kubeadm-config", "-n", "kube-system").OK()

	t.Log("the unrestricted PSP stays while the plugin is on")
	c.expect(c.module(lab.Vars{"state": "ready"}), false, true)

	t.Log("no state says ready once the default has gone")
	api := c.servers[0]
	api.Stop()
	guarded := slices.Clone(api.Args)
	api.Args = slices.DeleteFunc(api.Args, func(flag string) bool { return strings.HasPrefix(flag, "--admission-control-config-file=") })
	api.Start()
	c.expect(c.module(), false, false).run.Says("has restarted since step b", "Use state: ready")
	c.expect(c.module(lab.Vars{"state": "ready", "_ansible_check_mode": true}), false, false)
	c.module(lab.Vars{"state": "ready"}).run.Fails("no cluster-wide default is in force")

	t.Log("the unrestricted PSP goes once the plugin is off")
	api.Stop()
	c.module().run.Fails("cannot reach the API server " + api.URL)
	api.Args = slices.DeleteFunc(guarded, func(flag string) bool { return flag == hardened.Plugin })
	api.Start()
	// After a restart, a plan needs a namespace without a label to see the default by.
	c.expect(c.module(), false, false)
	admin.Create(hardened.Namespace("bare"))
	c.expect(c.module(), false, true)
	c.expect(c.module(lab.Vars{"state": "ready"}), true, true)
	c.kubectl("get", "psp", "certwright-unrestricted").Fails("NotFound")
	c.expect(c.module(migrated), false, true)
}
