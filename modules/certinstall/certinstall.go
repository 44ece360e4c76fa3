// Package certinstall is the module cert_install.
package certinstall

import (
	"errors"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/change"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
)

type options struct {
	Delivery *wire.Install  `json:"delivery" opaque:"true" secret:"true" doc:"The host's settings, and its tarball from C(cluster_cert)."`
	Rollback *wire.Rollback `json:"rollback" opaque:"true" doc:"In place of C(delivery), the settings of a host whose last install is to be undone."`
}

type result struct {
	ansible.Result
	Pending  []string        `json:"pending" doc:"The services that must restart before they use the files."`
	Reloaded []string        `json:"reloaded,omitempty" doc:"The services that have taken the files without a restart."`
	Undone   []change.Change `json:"undone,omitempty" opaque:"true" doc:"After C(rollback), each change with what it shows in diff mode."`
	Last     wire.Stamp      `json:"last,omitzero" opaque:"true" doc:"If C(rollback) asks for it, the run of the last install."`
	Stale    bool            `json:"stale" doc:"Whether the tarball was refused because the host has changed since its survey."`
}

// Module installs a tarball.
var Module = ansible.New("cert_install", ansible.Doc{
	Short: "Verify a host's tarball and switch its files",
	Description: `The last step of the roles on each host that changes. Every key, chain and date is verified first; then all files switch together, and the old ones are kept.

Its options are messages between the parts of one release of certwright. Playbooks use the roles instead.`,
	Examples: `- name: Survey, sign and install
  ansible.builtin.import_role:
    name: certwright.kube.pki
`,
}, run)

func run(ctx *ansible.Context, o *options) (*result, error) {
	var out *wire.Installed
	var err error
	switch {
	case (o.Delivery == nil) == (o.Rollback == nil):
		err = errors.New("give either delivery or rollback; the role certwright.kube.pki supplies them")
	case o.Delivery != nil:
		out, err = files.Install(o.Delivery, ctx.Check, ctx.Now)
	default:
		out, err = files.Undo(o.Rollback, ctx.Check, ctx.Now)
	}
	if err != nil {
		return &result{Stale: errors.Is(err, wire.ErrStale)}, err
	}
	for _, w := range out.Warnings {
		ctx.Warn("%s", w)
	}
	r := &result{Result: ansible.Result{Changes: out.Changes}, Last: out.Last, Pending: out.Pending, Reloaded: out.Reloaded}
	if o.Rollback != nil && ctx.Diff {
		r.Undone = out.Changes
	}
	return r, nil
}
