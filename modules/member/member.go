// Package member lists the Ansible modules that run on a cluster's members. They are in
// certwright-node as well as in certwright, so they may import nothing of ca or controller.
package member

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/modules/certinfo"
	"github.com/certwright/certwright/modules/certrequest"
	"github.com/certwright/certwright/modules/openshift/host"
)

// Modules has a row for each. Give it Doc.Member, so that Ansible sends the small binary.
var Modules = []ansible.Module{
	certinfo.Module,
	certrequest.Module,
	host.Survey,
	host.Install,
}
