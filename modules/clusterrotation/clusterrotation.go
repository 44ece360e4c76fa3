// Package clusterrotation is the module cluster_rotation.
package clusterrotation

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/core/wire"
)

type options struct {
	Step *wire.Step `json:"step" required:"true" opaque:"true" secret:"true" doc:"What the inventory says about the CA directory, the run's lease, and the step to take."`
}

type result struct {
	ansible.Result
	Stepped *wire.Stepped `json:"stepped" opaque:"true" doc:"The rotation's state after the step. Any key in it is sealed."`
}

// Module is the CA host's part of a renewal or rotation.
var Module = ansible.New("cluster_rotation", ansible.Doc{
	Short: "Keep a rotation's phase and lease in the CA directory",
	Description: `Each call is one transaction on the CA host: it takes or renews the lease under which services restart, and may move a rotation to its next phase.

Its step and result are messages between the parts of one release of certwright. Playbooks use the role C(pki_rotate) instead.`,
	Examples: `- name: Replace the CAs
  ansible.builtin.import_role:
    name: certwright.kube.pki_rotate
    tasks_from: rotate_ca
`,
}, func(ctx *ansible.Context, o *options) (*result, error) {
	stepped, err := authority.Take(o.Step, ctx.Check, ctx.Now)
	if err != nil {
		return nil, err
	}
	return &result{Result: ansible.Result{Changes: stepped.Changes}, Stepped: stepped}, nil
})
