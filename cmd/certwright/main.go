// Command certwright is the collection's modules and its command line, in one static
// binary. It runs on the controller and on the CA host; other hosts get certwright-node.
package main

import (
	"github.com/certwright/certwright/internal/controller/cli"
	"github.com/certwright/certwright/modules"
)

func main() {
	program := cli.Program{
		Name:     "certwright",
		Summary:  "certwright issues, distributes, rotates and audits the PKI of etcd and Kubernetes clusters.",
		Modules:  modules.All(),
		Messages: modules.Messages(),
		Commands: cli.Commands(),
		Siblings: map[string]string{"pod_security": "certwright-pod-security"},
	}
	program.Main()
}
