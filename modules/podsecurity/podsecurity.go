// Package podsecurity is the module pod_security. It links Kubernetes' libraries, so it
// is part of certwright-pod-security and never of the binary that goes to hosts.
package podsecurity

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/podsecurity"
	"github.com/certwright/certwright/internal/podsecurity/migrate"
)

// Module is pod_security.
var Module = ansible.New("pod_security", ansible.Doc{
	Controller: true,
	Short:      "Move a cluster from PodSecurityPolicy to Pod Security Admission",
	Description: `Plans and makes the move from PodSecurityPolicy (PSP) to Pod Security Admission on Kubernetes 1.23 or 1.24, and never leaves the cluster unprotected. It runs on the controller and talks only to the API.

It labels each namespace with the strictest level that its workloads pass. It loosens PSP only after dry runs show that Pod Security Admission refuses a privileged pod in every protected namespace and in a new one. That takes a cluster-wide default, which the role C(certwright.kube.pod_security) puts on the servers.

It also finds the Helm releases that hold a PSP, upgrades them, and repairs those that are stuck on 1.25.`,
	Examples: `- name: See what would happen
  certwright.kube.pod_security:
    kubeconfig: ~/.kube/production
  register: plan

- name: Show the plan
  ansible.builtin.debug:
    var: plan.report

- name: Hand over to Pod Security Admission, and let monitoring reach the nodes
  certwright.kube.pod_security:
    kubeconfig: ~/.kube/production
    state: migrated
    exempt_namespaces: [cattle-monitoring-system]
    accept_blockers: [shop/Deployment/web/mutated]
    helm_upgrade: true

- name: Stop here unless the cluster is ready for 1.25
  certwright.kube.pod_security:
    kubeconfig: ~/.kube/production
    state: ready
`,
}, run)

type result struct {
	ansible.Result
	podsecurity.Outcome
}

func run(c *ansible.Context, request *podsecurity.Request) (*result, error) {
	outcome, changes, err := migrate.Run(migrate.Call{Context: c, Check: c.Check, Warn: c.Warn}, request)
	if outcome == nil {
		return nil, err
	}
	return &result{Result: ansible.Result{Changes: changes}, Outcome: *outcome}, err
}
