// Package certservice is the module cert_service.
package certservice

import (
	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node/service"
)

type options struct {
	Request *wire.Envelope `json:"request" required:"true" opaque:"true" secret:"true" doc:"The host's settings, the public side of the CA directory, and what to do."`
}

type result struct {
	ansible.Result
	Reply *wire.Reply[any] `json:"reply" opaque:"true" doc:"How the host's services are, or what was done to them. It holds no secret."`
}

// Module is a host's part of a renewal or rotation.
var Module = ansible.New("cert_service", ansible.Doc{
	Short: "Check and restart a host's services during a renewal or rotation",
	Description: `It shakes hands with the host's listeners, restarts its services and waits until they use their files. On a control-plane host it also asks the API server what depends on an old key, and rewrites Secrets.

Its request and answer are messages between the parts of one release of certwright. Playbooks use the role C(pki_rotate) instead.`,
	Examples: `- name: Renew what is due, one member at a time
  ansible.builtin.import_role:
    name: certwright.kube.pki_rotate
`,
}, func(ctx *ansible.Context, o *options) (*result, error) {
	reply, err := service.Do(ctx, o.Request, ctx.Check)
	r := &result{Reply: reply}
	if reply != nil {
		r.Changes, r.Changed = reply.Changes, len(reply.Restarted) > 0
	}
	return r, err
})
