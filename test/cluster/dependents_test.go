//go:build long

package cluster_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/certwright/certwright/test/lab"
	"github.com/certwright/certwright/test/nodes"
)

// delicate are pods that lose something when they are replaced.
const delicate = `
{apiVersion: v1, kind: Pod, metadata: {name: bare, labels: {kind: delicate}}, spec: {containers: [{name: c, image: "lab.test/pause:1"}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {metadata: {labels: {kind: delicate}},
 spec: {restartPolicy: Never, containers: [{name: c, image: "lab.test/pause:1"}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: scratch}, spec: {selector: {matchLabels: {app: scratch}},
 template: {metadata: {labels: {app: scratch, kind: delicate}},
  spec: {volumes: [{name: data, emptyDir: {}}], containers: [{name: c, image: "lab.test/pause:1", volumeMounts: [{name: data, mountPath: /data}]}]}}}}
`

// webhook has no rules, so nobody calls it.
const webhook = `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: policy},
 webhooks: [{name: policy.lab.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: policy}, caBundle: %s}}]}
`

func TestWhatDependsOnOldKeys(t *testing.T) {
	c := manage(t, nodes.Up(t, "cp1", "w1"), lab.Vars{"pki_adopt": true, "pki_accept_downtime": true})
	c.play("site", nil).OK()
	c.step("the timer catches up", (*cluster).timerCatchesUp)
	c.step("dependents hold up drop", (*cluster).dependentsHoldUpDrop)
	c.step("a short overlap of tokens", (*cluster).rotateTokensQuickly)
	c.step("a control plane joins", func(c *cluster) {
		joiner := c.Add("cp2")[0]
		c.play("site", nil).OK()
		c.Join(joiner)
		c.mustContain(joiner.Run(nodes.Kubectl+"--server https://"+joiner.Address+":6443 get nodes"), "w1")
		c.works()
	})
}

func (c *cluster) timerCatchesUp() {
	before, controller := c.certificates(), c.Node("w1")
	c.installTimer(controller, "RandomizedDelaySec=0")
	// The timer last ran two days ago, and a certificate has gone since.
	c.Node("cp1").Run("rm " + pki + "etcd/healthcheck-client.crt")
	controller.Run("mkdir -p /var/lib/systemd/timers; touch -d '2 days ago' /var/lib/systemd/timers/stamp-certwright-renew.timer; systemctl start certwright-renew.timer")
	c.Eventually("the missed run", func() error {
		if log := controller.Run("journalctl --unit=certwright-renew.service"); !strings.Contains(log, "Finished certwright-renew") {
			return errors.New(log)
		}
		return nil
	})
	controller.Run("systemctl stop certwright-renew.timer")
	if after := c.certificates(); len(after) != len(before) {
		c.t.Errorf("there are %d of %d certificates", len(after), len(before))
	}
}

func (c *cluster) dependentsHoldUpDrop() {
	trustCluster := func() {
		c.Apply(fmt.Sprintf(webhook, base64.StdEncoding.EncodeToString([]byte(c.Node("cp1").Read(pki+"ca.crt")))))
	}
	pods := func(selector string) string {
		return c.Kubectl("get pods --all-namespaces --selector '" + selector + `' --output jsonpath='{range .items[*]}{.metadata.uid}{.metadata.deletionTimestamp} {end}'`)
	}
	stillOpen := func(old authorities) {
		c.t.Helper()
		for _, d := range old.doors {
			if !c.opens(d) {
				c.t.Fatalf("%s has dropped the old CA", d.url)
			}
		}
	}
	trustCluster()
	c.Apply(delicate)
	c.Eventually("three delicate pods", func() error {
		if phases := c.Kubectl("get pods --selector kind=delicate --output jsonpath='{..status.phase}'"); phases != "Running Running Running" {
			return errors.New(phases)
		}
		return nil
	})
	names := []string{"default/bare", "default/job", "default/scratch"}
	old, everyone, delicatePods, workloads := c.authorities(), pods("!tier"), pods("kind=delicate"), pods("app in (agent, web)")

	c.play("rotate_ca", nil).Fails("kube-proxy", "agent", "web", "kubectl", "pki_restart_pods", "webhook/policy")
	stillOpen(old)
	if pods("!tier") != everyone {
		c.t.Error("pods were replaced without pki_restart_pods")
	}

	c.play("rotate_ca", lab.Vars{"pki_restart_pods": true}).Fails(append(names, "webhook/policy")...)
	stillOpen(old)
	if pods("kind=delicate") != delicatePods {
		c.t.Error("a delicate pod was replaced without being named")
	}

	trustCluster()
	c.play("rotate_ca", lab.Vars{"pki_restart_pods": names}).OK("is complete")
	left := pods("!tier")
	for uid := range strings.FieldsSeq(delicatePods + " " + workloads) {
		if strings.Contains(left, uid+" ") || strings.HasSuffix(left, uid) {
			c.t.Errorf("pod %s has outlived the old CA", uid)
		}
	}
	c.Kubectl("delete --ignore-not-found job/job deployment/scratch pod/bare validatingwebhookconfiguration/policy")
	c.nothingTrusts(old)
	c.works()
}

func (c *cluster) rotateTokensQuickly() {
	leaked := c.Kubectl("create token default")
	accepted := func() bool {
		return c.Node("cp1").Run("curl --silent --insecure --output /dev/null --write-out '%{http_code}' --oauth2-bearer "+leaked+" https://127.0.0.1:6443/api") == "200"
	}
	if !accepted() {
		c.t.Fatal("a new token is refused")
	}
	report := c.watch(func() {
		vars := lab.Vars{"pki_rotate_secrets": "service-account", "pki_token_overlap": "10s", "pki_restart_pods": true}
		c.play("rotate_secrets", vars).OK("is complete")
		time.Sleep(10 * time.Second)
	})
	c.noWriteLost(report)
	// The only API server has to stop, so calls fail; but none for its token.
	for _, call := range report.FailedTwice {
		if strings.HasPrefix(call.RetryError, "401") {
			c.t.Errorf("a pod was cut off: %s", call)
			break
		}
	}
	if accepted() {
		c.t.Error("a token of the old key is still accepted")
	}
	if log := c.Kubectl("logs --namespace kube-system --selector k8s-app=kube-proxy --since=10s --tail=-1"); strings.Contains(log, "Unauthorized") {
		c.t.Errorf("kube-proxy is cut off:\n%s", log)
	}
	c.works()
}
