// Package certdeploy is the module cert_deploy. Its action plugin runs it on the controller, from
// where it calls the CA host and the member.
package certdeploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/ansible"
	"github.com/certwright/certwright/internal/ansible/dispatch"
	"github.com/certwright/certwright/internal/ca"
	"github.com/certwright/certwright/internal/controller/config"
	"github.com/certwright/certwright/internal/controller/deploy"
	"github.com/certwright/certwright/internal/controller/site"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/node"
	"github.com/certwright/certwright/internal/sys/install"
)

// Module is cert_deploy.
var Module = ansible.New("cert_deploy", ansible.Doc{
	Short: "Bring a tarball of keys and certificates from the CA host to a member",
	Description: `Installs, on the task's host, the tarball that M(certwright.kube.etcd_cert), M(certwright.kube.certificate), M(certwright.kube.kubeconfig) or M(certwright.kube.cluster_secrets) has returned. Run it for the member, with no C(delegate_to) and on every run: C(changed), check mode and the diff describe the member's files, so a wiped member gets them again, and handlers run when they should.

A run may end after this task and before its handlers. The next run then reports a change again if I(endpoints) show the old files or, without those, if the task has C(notify) and the programs that were started with the paths of the replaced files all still run. For etcd and the parts of Kubernetes it does so until they restart. For any other program, which a handler may have reloaded, it does so once.

The member first verifies that each certificate matches its key and its CA, and is valid by its own clock. Then all files switch together. Other files in I(dest) are left alone, and nothing is restarted.

Keys are encrypted on the CA host so that only the member can read them. None is in any output or on the controller's disk, so the task needs no C(no_log). The member needs neither Python nor tar. Each of the two hosts is reached over its own connection and with its own C(become).

It refuses to replace a CA with an unrelated one, as a rebuilt CA host would send, and to replace a shared secret that the CA directory has never had.

It records in the CA directory what the member has. The option I(rotation) of M(certwright.kube.cluster_ca) goes by that record.

Check mode works before the CA or the tarball exists. If the task that makes the tarball is registered, check mode also shows what that task would change.`,
	Examples: `- name: Issue this member's certificates on the CA host
  certwright.kube.etcd_cert:
    ca_path: /var/lib/etcd-ca
    name: "{{ inventory_hostname }}"
    sans: ["{{ ansible_host }}", localhost, 127.0.0.1]
  delegate_to: ca-1
  register: certs

- name: Install ca.crt, server.crt, server.key, peer.crt and peer.key
  certwright.kube.cert_deploy:
    src: "{{ certs.tarball }}"
    ca_host: ca-1
    dest: /etc/etcd/pki
    owner: etcd
    endpoints: ["{{ ansible_host }}:2379", "{{ ansible_host }}:2380"]
  # Give this handler "throttle: 1", and have it wait until the member is healthy.
  notify: Restart etcd

- name: Install the service-account key that cluster_secrets has made, readable by a group
  certwright.kube.cert_deploy:
    src: "{{ secrets.tarball }}"
    ca_host: ca-1
    dest: /etc/kubernetes/pki
    group: kube
    mode: "0640"`,
	OwnAction: true,
}, run)

type options struct {
	Src    string `json:"src" required:"true" doc:"The tarball's path on I(ca_host): the C(tarball) that the module which made it has returned."`
	CAHost string `json:"ca_host" doc:"The inventory host that has I(src), or C(localhost). Unset, the member itself."`
	Dest   string `json:"dest" required:"true" doc:"The folder on the member, as an absolute path. It is made if it is absent."`
	install.Ownership
	Endpoints []string `json:"endpoints" doc:"The member's own listeners that use these files, each as C(host:port). A handshake then shows whether the service has restarted. If it still runs on earlier files, as after a run that ended before its handlers, the task reports a change again. A rotation takes the handshake as proof of a restart. A port on which nothing listens is no error."`
	CAPath    string   `json:"ca_path" doc:"The CA directory on I(ca_host). It is needed only if I(src) lies outside it. Without it, such a deployment is not recorded, and the member's old CA cannot be dropped."`
	Overwrite bool     `json:"overwrite" default:"false" doc:"Also replace a CA or a secret that is unrelated to the tarball's. A copy stays beside each such file. A member that is in a running cluster is locked out by this."`
}

func run(c *ansible.Context, o *options) (*ansible.Result, error) {
	task := deploy.TaskOf(c)
	if task == nil {
		if o.CAHost != "" {
			return nil, errors.New("only the collection can reach ca_host; call the module as certwright.kube.cert_deploy, or leave out ca_host if src is on this host")
		}
		name, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		task = &deploy.Task{Job: &site.Job{Transport: here{}}, Host: name}
	}
	task.Check, task.Diff = c.Check, c.Diff
	endpoints, err := config.ParseListeners(strings.Join(o.Endpoints, ","))
	if err != nil {
		return nil, fmt.Errorf("endpoints: %w", err)
	}
	m := wire.Deploy{Owner: o.Owner, Group: o.Group, Overwrite: o.Overwrite, Endpoints: endpoints}
	if mode, err := install.ParseMode(o.Mode); err != nil {
		return nil, err
	} else if mode != 0 {
		m.Mode = fmt.Sprintf("%o", mode)
	}
	m.Src, m.CAPath, m.Dest = filepath.Clean(o.Src), o.CAPath, filepath.Clean(o.Dest)
	out, err := task.Run(c, cmp.Or(o.CAHost, task.Host), m)
	if out == nil {
		return nil, err
	}
	c.WarnAll(out.Warnings)
	return &ansible.Result{Changes: out.Changes, Changed: out.Changed}, err
}

// here is the transport of a plain binary module, for which the CA host and the member are this machine.
type here struct{}

func (here) Call(ctx context.Context, _, name string, args []byte) ([]byte, error) {
	out, _ := dispatch.Table{Messages: slices.Concat(node.Handlers, ca.Handlers)}.Run(ctx, name, args)
	return out, nil
}
