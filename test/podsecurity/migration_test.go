package podsecurity_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/certwright/certwright/test/hardened"
	"github.com/certwright/certwright/test/lab"
)

const (
	rke2Config = "/etc/rancher/rke2"
	password   = "correct-horse-battery"
)

// startLikeRKE2 makes each API server take its further flags from RKE2's configuration
// files at its next start. RKE2 itself cannot run here.
func (c *cluster) startLikeRKE2() {
	for i, h := range c.hosts {
		api := c.servers[i]
		c.WriteFile(h.FS(rke2Config+"/config.yaml"), "profile: cis-1.6\nkube-apiserver-arg:\n  - event-ttl=2h\n")
		if i == 0 {
			// This one keeps JSON in the file that RKE2 1.25 overwrites.
			own := c.WriteFile(h.FS(rke2Config+"/rke2-pss.yaml"), `{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": []}`)
			c.WriteFile(h.FS(rke2Config+"/config.yaml.d/10-site.yaml"), "kube-apiserver-arg+:\n  - admission-control-config-file="+own+"\n")
		}
		script := `exec "$@" $(cat "$0"/config.yaml "$0"/config.yaml.d/*.yaml 2>/dev/null | sed -n 's/^ *- /--/p')`
		api.Path, api.Args = "/bin/sh", append([]string{"-c", script, h.FS(rke2Config), api.Path}, api.Args...)
		h.Vars["pki_restart_command"] = api.RestartCommand()
	}
}

func (c *cluster) helm(program, verb, release string, settings ...string) *lab.Result {
	args := []string{verb, release, c.Checkout("test/podsecurity/testdata/agent"), "--namespace=logging", "--kubeconfig=" + c.kubeconfig}
	for _, setting := range settings {
		args = append(args, "--set="+setting)
	}
	return c.Run(program, args...)
}

func (c *cluster) awaitPod(namespace, app string) {
	c.t.Helper()
	c.Eventually("a pod of "+app, func() error {
		if c.kubectl("get", "pods", "-o", "name", "-n", namespace, "-l", "app="+app).Stdout == "" {
			return errors.New("there is none")
		}
		return nil
	})
}

func TestHardenedClusterGoesFrom124To125(t *testing.T) {
	l := lab.New(t)
	helm := installHelm(t, l)
	c := newCluster(t, l, 2)
	c.startLikeRKE2()
	admin := c.clients[0]
	admin.Create(hardened.Namespace("shop") + hardened.Workload("Deployment", "shop", "web", explicitPod) +
		hardened.Namespace("legacy") + hardened.Workload("Deployment", "legacy", "old", barePod) +
		hardened.Namespace(monitoring) + hardened.Workload("Deployment", monitoring, "node-exporter", nodeExporter) +
		hardened.Namespace("logging") + hardened.Namespace("empty") + hardened.Namespace("cattle-system") +
		hardened.Workload("Deployment", "kube-system", "proxy", privileged))
	c.helm(helm, "install", "agent", "global.cattle.psp.enabled=true", "password="+password).OK()
	// Without the namespace controller, a probe's namespace never finishes deleting.
	controllers := l.ControllerManager(c.servers[0], lab.KubeOptions{Flags: []string{"--leader-elect=false", "--controllers=deployment,replicaset,serviceaccount"}})
	for namespace, app := range map[string]string{"shop": "web", "legacy": "old", "logging": "agent", "kube-system": "proxy"} {
		c.awaitPod(namespace, app)
	}

	t.Log("the failure, and the seccomp trap")
	c.refuses(monitoring, nodeExporter, byPSP)
	c.refuses("empty", strictPod, byPSP)
	stop := c.keepTrying(attempt{"shop", privileged, false}, attempt{"empty", privileged, false},
		attempt{"shop", explicitPod, true}, attempt{"legacy", barePod, true}, attempt{"logging", agentPod, true}, attempt{"kube-system", privileged, true})

	t.Log("the plan and check mode change nothing")
	before, files := c.state(), l.Snapshot(c.hosts[0].FS("/"))
	plan := c.expect(c.module(), false, false)
	c.expectLevels(plan, map[string]string{
		"shop": "baseline", "legacy": "baseline", "empty": "restricted", "cattle-system": "restricted", "kube-public": "restricted",
		monitoring: "restricted", "logging": "privileged", "kube-system": "privileged",
	})
	plan.run.Says("legacy/Deployment/old/mutated", "seccompProfile.type: RuntimeDefault", "put "+monitoring+" in exempt_namespaces",
		"helm upgrade agent REPO/agent --namespace logging --version 102.0.0 --reuse-values --set global.cattle.psp.enabled=false")
	opened := acceptLine(t, strings.Join(c.module(lab.Vars{"exempt_namespaces": []string{monitoring}}).Report, "\n"))
	choices := lab.Vars{"state": "migrated", "exempt_namespaces": []string{monitoring}, "accept_blockers": append(opened, "legacy/Deployment/old")}
	c.expect(c.module(choices, lab.Vars{"_ansible_check_mode": true, "helm_upgrade": true}), true, false)
	c.module(lab.Vars{"state": "ready"}).run.Fails("Step a", "Step b", "Step c")
	vars := lab.Vars{"pod_security_kubeconfig": c.kubeconfig, "pod_security_exempt_namespaces": []string{monitoring}, "pod_security_state": "migrated"}
	play := func(args ...string) *lab.Play {
		return l.Playbook(l.Inventory(c.groups, vars), "certwright.kube.pod_security", args...)
	}
	vars["pod_security_accept_blockers"], vars["pki_accept_downtime"] = []string{"mutated", "opened"}, true
	play("--check", "--diff").Changed(c.hosts...).Says("certwright-admission.yaml", "namespaces/shop/labels")
	if after := c.state(); after != before || len(files.Diff(l.Snapshot(c.hosts[0].FS("/")))) > 0 {
		t.Fatalf("something changed:\n%s\n%s", before, after)
	}

	t.Log("without a default, the module labels and stops")
	c.module(choices).run.Fails("PSP stays in force: no cluster-wide default is in force")
	c.admits("empty", strictPod)
	c.refuses(monitoring, nodeExporter, byPSP)

	t.Log("the role rolls the default out, and a blocker stops step b")
	delete(vars, "pod_security_accept_blockers")
	play().Fails("legacy/Deployment/old/mutated", "shop/opened", "logging/opened")
	c.refuses(monitoring, nodeExporter, byPSP)

	t.Log("steps b and c")
	vars["pod_security_accept_blockers"], vars["pod_security_helm_upgrade"] = append(opened, "legacy/Deployment/old/mutated"), true
	if run := play("-vvv").Changed(c.hosts[0]).Says("Upgraded release logging/agent"); strings.Contains(run.Output, password) {
		t.Error("a release's value is in the output")
	}
	c.admits(monitoring, nodeExporter)
	play().Unchanged()
	for _, api := range c.servers {
		if api.Starts() != 2 {
			t.Errorf("%s was started %d times", api.URL, api.Starts())
		}
	}
	if left := c.kubectl("get", "psp", "-o", "jsonpath={..name}").OK().Stdout; left != "certwright-unrestricted global-restricted-psp system-unrestricted-psp" {
		t.Errorf("PSPs: %s", left)
	}
	c.kubectl("get", "secret", "agent", "-n", "logging", "-o", "go-template={{base64decode .data.password}}").OK(password)
	c.kubectl("rollout", "restart", "-n", monitoring, "deployment/node-exporter").OK()
	c.awaitPod(monitoring, "node-exporter")
	c.kubectl("create", "namespace", "later").OK()
	c.refuses("later", privileged, byAdmission)
	c.expect(c.module(lab.Vars{"state": "ready"}), false, true)

	t.Log("a file with which 1.25 would not start closes the gate")
	plugin := c.WriteFile(c.hosts[1].FS(rke2Config+"/config.yaml.d/20-psp.yaml"), "kube-apiserver-arg+: [enable-admission-plugins=PodSecurityPolicy]\n")
	vars["pod_security_state"], vars["pod_security_helm_upgrade"] = "ready", false
	play().Fails(plugin + " names the plugin PodSecurityPolicy")

	t.Log("so does a release that comes late")
	c.helm(helm, "install", "late", "global.cattle.psp.enabled=true", "password="+password).OK()
	// Without the upgrade's record, Helm reads the superseded one.
	c.helm(helm, "upgrade", "late", "global.cattle.psp.enabled=false").OK()
	c.kubectl("delete", "secret", "-n", "logging", "sh.helm.release.v1.late.v2").OK()
	c.module(lab.Vars{"state": "ready"}).run.Fails("logging/late")
	c.module(lab.Vars{"state": "repaired"}).run.Fails("A repair is for 1.25")
	stop()
	controllers.Stop()
	c.upgrade()

	t.Log("on 1.25")
	c.admits(monitoring, nodeExporter)
	c.admits("shop", explicitPod)
	c.refuses("shop", privileged, byAdmission)
	c.refuses("later", privileged, byAdmission)
	c.helm(helm, "upgrade", "agent").OK()
	c.repair(helm)
	c.expect(c.module(lab.Vars{"state": "ready"}), true, true)
	c.kubectl("get", "clusterrolebinding", "certwright-unrestricted").Fails("NotFound")
	c.expect(c.module(lab.Vars{"state": "migrated"}), false, true)
}

// upgrade starts 1.25.3 on the same etcd and configuration files, but for the one that RKE2 writes.
func (c *cluster) upgrade() {
	for _, api := range c.servers {
		api.Stop()
	}
	c.servers, c.clients = c.servers[:1], c.clients[:1]
	c.WriteFile(c.hosts[0].FS(rke2Config+"/rke2-pss.yaml"), strings.Replace(admissionFile, "restricted", "privileged", 1))
	api := c.servers[0]
	api.Args[slices.Index(api.Args, c.Tool("kube-apiserver", lab.Kube124))] = c.Tool("kube-apiserver", lab.Kube125)
	api.Args, api.Version = slices.DeleteFunc(api.Args, func(flag string) bool { return flag == hardened.Plugin }), lab.Kube125
	api.Start()
}

func (c *cluster) repair(helm string) {
	const stuck = `no matches for kind "PodSecurityPolicy"`
	c.helm(helm, "upgrade", "late", "global.cattle.psp.enabled=false").Fails(stuck)
	options := lab.Vars{"state": "repaired", "backup_dir": c.Path("backups")}
	c.expect(c.module(options, lab.Vars{"_ansible_check_mode": true}), true, false)
	if _, err := os.Stat(c.Path("backups")); err == nil {
		c.t.Error("check mode wrote a backup")
	}
	c.expect(c.module(options), true, true)

	backups := c.Snapshot(c.Path("backups"))
	if files := backups.Files(); len(files) != 1 || backups[files[0]].Mode.Perm() != 0o600 {
		c.t.Fatalf("backups: %q", files)
	}
	c.kubectl("replace", "--validate=false", "-f", filepath.Join(c.Path("backups"), backups.Files()[0])).OK()
	options["helm_charts"] = lab.Vars{"agent": c.Checkout("test/podsecurity/testdata/agent")}
	command := c.expect(c.module(lab.Vars{"helm_charts": options["helm_charts"]}), false, false).HelmReleases[0].Command
	c.Run("/bin/sh", "-c", command).Fails(stuck)
	c.expect(c.module(options), true, true)
	c.Run("/bin/sh", "-c", command).OK()
	c.expect(c.module(options), false, true)
}
