// Package modules lists the Ansible modules of the certwright binary. Each lives in a
// package below this one. After changing one, run "go generate ./cmd/...".
package modules

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/modules/certinstall"
	"github.com/certwright/certwright/modules/certservice"
	"github.com/certwright/certwright/modules/certsurvey"
	"github.com/certwright/certwright/modules/clusterca"
	"github.com/certwright/certwright/modules/clustercert"
	"github.com/certwright/certwright/modules/clusterrotation"
	"github.com/certwright/certwright/modules/clustersecrets"
	"github.com/certwright/certwright/modules/etcdcert"
	"github.com/certwright/certwright/modules/kubeconfig"
	"github.com/certwright/certwright/modules/openshift"
	"github.com/certwright/certwright/modules/podsecurityconfig"
)

// All returns every module that may run on a host.
func All() []ansible.Module {
	return []ansible.Module{
		// One line a module.
		clusterca.Module,
		clustersecrets.Module,
		certsurvey.Module,
		clustercert.Module,
		certinstall.Module,
		certservice.Module,
		clusterrotation.Module,
		etcdcert.Module,
		kubeconfig.Module,
		kubeconfig.UserCert,
		openshift.CA,
		openshift.Survey,
		openshift.Cert,
		openshift.Install,
		podsecurityconfig.Module,
	}
}
