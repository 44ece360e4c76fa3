// Package podsecurityconfig is the module pod_security_config, the hosts' part of the
// role pod_security. It links none of Kubernetes' libraries.
package podsecurityconfig

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/node/admission/server"
)

// Module is pod_security_config.
var Module = ansible.New("pod_security_config", ansible.Doc{
	Short: "Give one API server a cluster-wide Pod Security default",
	Description: `Writes the admission configuration of a k3s, RKE2 or kubeadm server and restarts its API server. All else in the files is kept, and a level is never lowered. If the API server does not come back, the old files are put back.

This is a step of the role C(certwright.kube.pod_security), which labels the namespaces first and restarts one server at a time. A default without the labels would stop workloads.`,
	Examples: `- name: Enforce restricted in namespaces that have no label
  certwright.kube.pod_security_config:
    program: rke2
    dir: /etc/rancher/rke2
    default: {level: restricted, minor: 24, exempt: [kube-system]}
    health_command: /var/lib/rancher/rke2/bin/kubectl --kubeconfig /etc/rancher/rke2/rke2.yaml get --raw /readyz
  throttle: 1
`,
}, server.Run)
