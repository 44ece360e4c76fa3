// Command certwright-pod-security is the module pod_security. It links Kubernetes'
// libraries, so it stays on the controller; certwright hands that module over to it.
package main

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/controller/cli"
	"github.com/certwright/certwright/modules/podsecurity"
)

func main() {
	program := cli.Program{
		Name:    "certwright-pod-security",
		Summary: "certwright-pod-security moves a cluster from PodSecurityPolicy to Pod Security Admission.",
		Modules: []ansible.Module{podsecurity.Module},
	}
	program.Main()
}
