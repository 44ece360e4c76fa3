// Package certsurvey is the module cert_survey.
package certsurvey

import (
	"errors"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/files"
)

type options struct {
	Request *wire.Survey      `json:"request" opaque:"true" secret:"true" doc:"The host's settings, and the public side of the CA directory."`
	Examine *wire.Examination `json:"examine" opaque:"true" secret:"true" doc:"In place of a request, for an audit. It writes nothing, and also reads other programs' certificates and shakes hands with the host's listeners."`
}

type result struct {
	ansible.Result
	Report   *wire.Surveyed `json:"report" opaque:"true" doc:"What the host has, and a certificate request for each key that it has prepared. It holds no secret in the clear."`
	Examined *wire.Examined `json:"examined,omitempty" opaque:"true" doc:"For an audit, what the host has and what it serves. It holds no secret."`
}

// Module reports what a host has.
var Module = ansible.New("cert_survey", ansible.Doc{
	Short: "Report a host's certificates, and prepare the keys that it needs",
	Description: `The first step of the roles on each host. It changes no file that a service reads; new keys wait in the host's private state folder.

Its request and report are messages between the parts of one release of certwright. Playbooks use the roles instead.`,
	Examples: `- name: Survey, sign and install
  ansible.builtin.import_role:
    name: certwright.kube.pki
`,
}, func(ctx *ansible.Context, o *options) (*result, error) {
	if o.Examine != nil {
		examined, err := files.Examine(ctx, o.Examine)
		return &result{Examined: examined}, err
	}
	if o.Request == nil {
		return nil, errors.New("option request is required; use the role certwright.kube.pki, which supplies it")
	}
	report, err := files.Survey(o.Request, ctx.Check, ctx.Now)
	return &result{Report: report}, err
})
