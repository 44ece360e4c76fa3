// Package clustercert is the module cluster_cert.
package clustercert

import (
	"fmt"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ca/authority"
	"github.com/certwright/certwright/internal/core/wire"
)

type options struct {
	State    string           `json:"state" default:"read" choices:"read,signed" doc:"C(read) describes the CA directory. C(signed) brings it up to date and signs for a batch of hosts."`
	Settings *wire.CASettings `json:"settings" opaque:"true" secret:"true" doc:"For C(read), what the inventory says about the CA directory."`
	Batch    *wire.Batch      `json:"batch" opaque:"true" secret:"true" doc:"For C(signed), the same settings and each host's survey."`
}

type result struct {
	ansible.Result
	Overview *wire.Overview `json:"overview,omitempty" opaque:"true" doc:"The public side of the CA directory."`
	Signed   *wire.Signed   `json:"signed,omitempty" opaque:"true" doc:"Each host's changes and its tarball, in which every secret is sealed."`
}

// Module is the CA host's part of a run.
var Module = ansible.New("cluster_cert", ansible.Doc{
	Short: "Sign for all hosts of a cluster in one call",
	Description: `The roles' step on the CA host. Under the directory's lock it makes or adopts what is missing, then signs and packs one tarball for each host that changes.

Its options and results are messages between the parts of one release of certwright. Playbooks use the roles instead.`,
	Examples: `- name: Survey, sign and install
  ansible.builtin.import_role:
    name: certwright.kube.pki
`,
}, run)

func run(ctx *ansible.Context, o *options) (r *result, err error) {
	r = &result{}
	switch {
	case o.State == "read" && o.Settings != nil:
		r.Overview, err = authority.Look(o.Settings, ctx.Check, ctx.Now)
	case o.State == "signed" && o.Batch != nil:
		if r.Signed, err = authority.Sign(o.Batch, ctx.Check, ctx.Diff, ctx.Now); err == nil {
			r.Changes = r.Signed.Changes
		}
	default:
		err = fmt.Errorf("state %s lacks its settings or batch; use the role certwright.kube.pki, which supplies them", o.State)
	}
	return r, err
}
