package podsecurity_test

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/certwright/certwright/test/hardened"
	"github.com/certwright/certwright/test/lab"
)

const (
	binding      = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/certwright-unrestricted"
	unrestricted = "certwright-unrestricted"
)

// stoppers returns the IDs of a namespace's blockers, without its name and those that stop nothing.
func (o outcome) stoppers(namespace string) string {
	var ids []string
	for _, blocker := range o.Namespaces[namespace].Blockers {
		if id, _, _ := strings.Cut(strings.TrimPrefix(blocker, namespace+"/"), ": "); id != "no_equivalent" {
			ids = append(ids, id)
		}
	}
	return strings.Join(slices.Compact(ids), " ")
}

// acceptLine returns the entries of the line that a report offers.
func acceptLine(t *testing.T, report string) []string {
	t.Helper()
	lines := regexp.MustCompile(`pod_security_accept_blockers: (\[.*\])`).FindAllStringSubmatch(report, -1)
	if len(lines) != 1 {
		t.Fatalf("%d lines to accept with in\n%s", len(lines), report)
	}
	return parse[[]string](lines[0][1])
}

// makePod makes a pod as a user, once the server lets it.
func (c *cluster) makePod(namespace, as, metadata, spec string) {
	c.t.Helper()
	c.Eventually("a pod in "+namespace, func() error {
		if status, answer := c.clients[0].Post("/api/v1/namespaces/"+namespace+"/pods", as, parse[lab.Vars]("{metadata: "+metadata+", spec: "+spec+"}")); status != http.StatusCreated {
			return errors.New(answer)
		}
		return nil
	})
}

func (c *cluster) patch(path, patch string) {
	c.t.Helper()
	if status, answer := c.clients[0].Send(http.MethodPatch, path, "", parse[lab.Vars](patch)); status != http.StatusOK {
		c.t.Fatal(answer)
	}
}

func TestTheServerHasTheLastWord(t *testing.T) {
	l := lab.New(t)
	config := strings.NewReplacer("restricted", "baseline", "unguarded]", "unguarded], runtimeClasses: [sandbox], usernames: [robot]").Replace(admissionFile)
	c := newCluster(t, l, 1, "--admission-control-config-file="+l.WriteFile("admission.yaml", config))
	c.webhook(injector, "net-admin")
	c.webhook(func(_ string, pod *corev1.Pod) {
		if pod.Annotations["kubernetes.io/psp"] == unrestricted {
			injector("net-admin", pod)
		}
	}, "fickle")
	c.webhook(injector, "down").Close()
	t.Run("blockers", func(t *testing.T) { c.with(t).findBlockers() })
	t.Run("step b", func(t *testing.T) { c.with(t).compareAfterStepB() })
	t.Run("another cluster", func(t *testing.T) { c.with(t).refuseAnotherCluster() })
}

func (c *cluster) with(t *testing.T) *cluster {
	sub := *c
	sub.t, sub.Lab = t, c.With(t)
	return &sub
}

func (c *cluster) findBlockers() {
	const (
		open       = enforce + ": privileged"
		restricted = enforce + ": restricted"
		operated   = "{name: db-0, ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, uid: x, controller: true}]}"
		seccomp    = "securityContext: {seccompProfile: {type: RuntimeDefault}}, "
		private    = "{volumes: [{name: v, projected: {sources: [{secret: {name: s, items: [{key: k, path: k, mode: 288}]}}]}}], containers: [{name: c, image: app, " + locked + "}]}"
	)
	all := func(namespace, annotations, spec string) string {
		return policy("a-"+namespace, annotations, spec) + grant(namespace, "all", "a-"+namespace, "{kind: Group, name: 'system:serviceaccounts'}")
	}
	agent := func(namespace string) string {
		return account(namespace, "agent") + grant(namespace, "agent", "use-unrestricted", "{kind: ServiceAccount, name: agent}")
	}
	loose := func(more string) string { return "{volumes: [secret, projected], " + more + anyIDs + "}" }
	admin := c.clients[0]
	admin.Create(reader + "---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: fast}, handler: fast}\n" +
		labelled("debug", open) +
		labelled("one", open) + agent("one") + hardened.Workload("DaemonSet", "one", "agent", "{serviceAccountName: agent, "+privileged[1:]) +
		labelled("pinned", restricted+", "+enforce+"-version: v1.7") +
		labelled("no-drop", open) + all("no-drop", "{}", strings.Replace(loose(""), "RunAsAny", "MustRunAsNonRoot", 1)) +
		labelled("operator", open) +
		labelled("cron", open+", inject: net-admin") + all("cron", "{}", loose("allowedCapabilities: [NET_ADMIN], ")) + controlled("CronJob", "cron", "nightly", "{}", barePod) +
		labelled("ci", open) + agent("ci") + hardened.Workload("Deployment", "ci", "runner", explicitPod) +
		labelled("class", open) + all("class", "{}", loose("runtimeClass: {allowedRuntimeClassNames: ['*'], defaultRuntimeClassName: fast}, ")) +
		labelled("armor", open) + all("armor", "{apparmor.security.beta.kubernetes.io/defaultProfileName: runtime/default}", loose("")) +
		labelled("private", open) + hardened.Workload("Deployment", "private", "web", private) +
		labelled("defaults", restricted) + all("defaults", anySeccomp, tightPolicy) + hardened.Workload("Deployment", "defaults", "web", "{"+seccomp+barePod[1:]) +
		labelled("full", open) + hardened.Workload("Deployment", "full", "web", explicitPod) +
		"---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: none, namespace: full}, spec: {hard: {pods: '0'}}}\n" +
		labelled("down", open+", inject: down") + hardened.Workload("Deployment", "down", "web", explicitPod))
	c.patch("/api/v1/namespaces/full/resourcequotas/none/status", "{status: {hard: {pods: '0'}, used: {pods: '0'}}}")
	c.makePod("debug", "", "{name: debug}", "{hostPID: true, "+barePod[1:])
	c.patch("/api/v1/namespaces/debug/pods/debug/status", "{status: {phase: Succeeded}}")
	c.makePod("operator", "operator", operated, strings.Replace(explicitPod, "[ALL]", "[NET_RAW]", 1))
	c.makePod("class", "operator", operated, barePod)
	c.makePod("armor", "operator", operated, barePod)

	plan := c.expect(c.module(), false, false)
	for namespace, want := range map[string]string{
		"debug": "", "one": "opened", "pinned": "", "no-drop": "opened", "operator": "opened Database/db/mutated",
		"cron": "CronJob/nightly/refused", "ci": "ServiceAccount/agent/refused opened", "class": "Database/db/mutated", "armor": "Database/db/mutated",
		"private": "opened Deployment/web/mutated", "defaults": "Deployment/web/refused Deployment/web/mutated", "full": "opened", "down": "opened", "kube-system": "",
	} {
		// The webhook's container is in the probes too, so baseline takes every grant away.
		if got := plan.stoppers(namespace); got != want && (namespace != "cron" || got != "refused "+want) {
			c.t.Errorf("%s: want %q, got %q", namespace, want, plan.Namespaces[namespace].Blockers)
		}
	}
	c.expectLevels(plan, map[string]string{"debug": "restricted", "one": "privileged", "ci": "baseline"})
	if !plan.Namespaces["no-drop"].Looser || !strings.Contains(plan.Namespaces["full"].Unasked["Deployment/web"], "quota") ||
		!strings.Contains(plan.Namespaces["down"].Unasked["Deployment/web"], `webhook "down.example.com" does not answer`) {
		c.t.Errorf("got %s", strings.Join(plan.Report, "\n"))
	}
	if got := c.module(lab.Vars{"exempt_namespaces": []string{"one"}}).stoppers("one"); got != "" {
		c.t.Errorf("an exempt namespace has %s", got)
	}
	listing := c.expect(c.module(lab.Vars{"kubeconfig": hardened.Kubeconfig(c.Lab, c.servers[0], "reader")}), false, false)
	if listing.run.Says("Could not ask the API server", "right to impersonate"); listing.stoppers("private") != plan.stoppers("private") {
		c.t.Errorf("a user who may only list got %q", listing.stoppers("private"))
	}

	c.module(lab.Vars{"state": "labelled"}).run.Fails("left unlabelled", "cron/CronJob/nightly/refused", "ci/ServiceAccount/agent/refused")
	c.kubectl("get", "namespace", "pinned", "--show-labels").OK("enforce-version=v1.24")
	c.kubectl("get", "namespace", "ci", "--show-labels").OK("enforce=privileged")
	for namespace := range plan.Namespaces {
		if !strings.HasPrefix(namespace, "kube-") && namespace != "default" {
			c.remove("/api/v1/namespaces/" + namespace)
		}
	}
}

func (c *cluster) compareAfterStepB() {
	admin := c.clients[0]
	admin.Create(hardened.Namespace("shop") + hardened.Workload("Deployment", "shop", "web", explicitPod) +
		"---\n{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: sandbox}, handler: sandbox}\n" + grant("", "robot", "make-pods", "{kind: User, name: robot}"))
	c.admits("shop", explicitPod)
	migrated := func(accept ...string) outcome {
		return c.module(lab.Vars{"state": "migrated", "accept_blockers": accept})
	}
	inForce := func() { c.t.Helper(); c.refuses("shop", privileged, byPSP) }

	c.t.Log("exemptions need consent, which one line gives")
	migrated().run.Fails("PSP stays in force", "opened/runtime-class/sandbox", "opened/user/robot", "shop/opened")
	inForce()
	accept := acceptLine(c.t, strings.Join(c.module().Report, "\n"))

	c.t.Log("a verdict that nothing foretold puts PSP back")
	admin.Create(labelled("fickle", "inject: fickle") + hardened.Workload("Deployment", "fickle", "web", explicitPod))
	migrated(accept...).run.Fails("PSP is put back in force", "fickle/Deployment/web/refused")
	inForce()
	c.remove("/api/v1/namespaces/fickle")
	c.expect(migrated(accept...), true, true)

	c.t.Log("what differs after a finished step b is only reported")
	c.expect(migrated(), false, true).run.Says("PSP is not put back", "shop/opened")

	c.t.Log("a run that was killed in step b is compared when it resumes")
	const killed = "{metadata: {annotations: {certwright.kube/compared: null}}}"
	c.patch(binding, killed)
	c.module(lab.Vars{"state": "ready"}).run.Fails("not compared")
	migrated().run.Fails("PSP is put back in force", "shop/opened")
	inForce()
	c.expect(migrated(accept...), true, true)
	c.patch(binding, killed)
	c.expect(migrated(accept...), true, true)

	c.t.Log("but not undone once step c has begun")
	c.patch(binding, killed)
	c.remove("/apis/policy/v1beta1/podsecuritypolicies/a-cron")
	c.expect(migrated(), true, true).run.Says("PSP is not put back")
	c.refuses("shop", privileged, byAdmission)

	c.t.Log("a revert clears what a killed probe left")
	admin.Create(policy("certwright-probe", "{}", openPolicy))
	c.expect(c.module(lab.Vars{"state": "reverted"}), true, false)
	c.kubectl("get", "psp", "certwright-probe").Fails("NotFound")
}

func (c *cluster) refuseAnotherCluster() {
	const other = "reaches another cluster"
	c.clients[0].Create(hardened.Namespace("untouched"))
	c.module(lab.Vars{"state": "labelled", "cluster_id": "0a1b"}).run.Fails(other)

	// These servers are down, so their CA is the evidence.
	h := c.Host("elsewhere")
	h.UseLayout("rke2")
	vars := lab.Vars{"pki_ca_dir": c.Path("other-ca"), "pki_key_type": "ecdsa-p256", "pod_security_kubeconfig": c.kubeconfig, "pod_security_state": "labelled"}
	inventory := c.Inventory(lab.Groups{"control_plane": {h}}, vars)
	c.Certwright("apply", "-i", inventory).OK()
	c.Playbook(inventory, "certwright.kube.pod_security").Fails(other)
	if labels := c.kubectl("get", "namespace", "untouched", "--show-labels").OK().Stdout; strings.Contains(labels, enforce) {
		c.t.Errorf("got %s", labels)
	}
}
