// Package modules lists the Ansible modules of the certwright binary. Each lives in a
// package below this one. After changing one, run "make docs".
package modules

import (
	"context"
	"slices"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ansible/dispatch"
	"github.com/certwright/certwright/internal/ca"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node"
	"github.com/certwright/certwright/modules/certdeploy"
	"github.com/certwright/certwright/modules/certificate"
	"github.com/certwright/certwright/modules/clusterca"
	"github.com/certwright/certwright/modules/clustersecrets"
	"github.com/certwright/certwright/modules/etcdcert"
	"github.com/certwright/certwright/modules/kubeconfig"
	"github.com/certwright/certwright/modules/member"
	"github.com/certwright/certwright/modules/openshift"
	"github.com/certwright/certwright/modules/usercert"
)

// All returns every module that may run on a host.
func All() []ansible.Module {
	return append([]ansible.Module{
		// One line a module.
		certdeploy.Module,
		certificate.Module,
		clusterca.Module,
		clustersecrets.Module,
		etcdcert.Module,
		kubeconfig.Module,
		usercert.Module,
		openshift.CA,
		openshift.Cert,
	}, member.Modules...)
}

// Messages returns the handlers of the private messages, for cluster hosts and for the CA host.
func Messages() []wire.Handler { return slices.Concat(node.Handlers, ca.Handlers) }

// Call runs a module, or answers a message, in this process.
func Call(ctx context.Context, name string, args []byte) []byte {
	out, _ := dispatch.Table{Modules: All(), Messages: Messages()}.Run(ctx, name, args)
	return out
}
