package rotate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/authority"
	"github.com/certwright/certwright/internal/kubeapi"
	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/service"
	"github.com/certwright/certwright/internal/store"
)

// A dependent is something outside the run's reach that the next phase would cut off.
// Its ID is "kind/name", by which, or by its kind, the user accepts that.
type dependent struct{ id, what string }

// accept returns an error that lists the dependents which the user has not accepted.
func (r *run) accept(dependents []dependent) error {
	const most = 50
	var lines []string
	for _, d := range dependents {
		kind, _, _ := strings.Cut(d.id, "/")
		if slices.ContainsFunc(r.accepted, func(a string) bool { return a == "all" || a == kind || a == d.id }) {
			r.Warn(fmt.Sprintf("going on in spite of %s: %s", d.id, d.what))
		} else {
			lines = append(lines, fmt.Sprintf("  %s: %s\n", d.id, d.what))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	if len(lines) > most {
		lines = append(lines[:most:most], fmt.Sprintf("  and %d more\n", len(lines)-most))
	}
	return fmt.Errorf("the next phase would cut these off:\n%sSee to them and run again, or name them in pki_accept_dependents (each, a kind such as node, or all)", strings.Join(lines, ""))
}

// inquire asks the API server for dependents. One that cannot be asked is itself on the list.
func (r *run) inquire(ctx context.Context, req service.Inquire, nodes func(kubeapi.Node) bool) (dependents []dependent) {
	answer, err := askAnyAPI(ctx, r, req)
	if err != nil {
		return []dependent{{"unknown/api", fmt.Sprintf("whatever the API server knows of, since it cannot be asked (%v)", err)}}
	}
	known := map[string]bool{}
	for _, m := range r.members {
		for _, name := range append([]string{strings.ToLower(m.name), m.want.Host.NodeName()}, m.want.Host.Addresses...) {
			known[name] = true
		}
	}
	for _, name := range r.Cluster.Settings.Retired {
		known[strings.ToLower(name)] = true
	}
	for _, n := range answer.Nodes {
		if nodes(n) && !known[n.Name] && !slices.ContainsFunc(n.Addresses, func(a string) bool { return known[a] }) {
			dependents = append(dependents, dependent{"node/" + n.Name, "a Node that the inventory lacks; add it there, or delete the Node"})
		}
	}
	for _, ns := range slices.Sorted(maps.Keys(answer.Pods)) {
		dependents = append(dependents, dependent{"pods/" + ns, fmt.Sprintf("%d pods have run since before %s, and may know only the old CA; restart them",
			answer.Pods[ns], req.PodsBefore.Format(time.RFC3339))})
	}
	for _, name := range answer.Tokens {
		dependents = append(dependents, dependent{"token/" + name, "a Secret with a token that the old key signed; make the Secret anew, and give its users the new token"})
	}
	return dependents
}

func anyNode(kubeapi.Node) bool { return true }

// controlPlaneNode picks the Nodes that may run an API server, which would lack a new key.
func controlPlaneNode(n kubeapi.Node) bool { return n.ControlPlane }

func (r *run) gateCAs(ctx context.Context, cas []string, settled *authority.Stepped) error {
	rot, signs := settled.Rotation, r.Cluster.Layout.Signs
	// Until the last phase, leaves carry the old CA's word for the new one, and outsiders go on working.
	if rot.Phase == store.Trust && !rot.Unbridged {
		return nil
	}
	var dependents []dependent
	for _, e := range settled.Live {
		dependents = append(dependents, dependent{"certificate/" + cmp.Or(e.Host, e.Serial), fmt.Sprintf("%s (%s, serial %s) lasts until %s; issue it again, or revoke it",
			cmp.Or(e.File, "a certificate"), e.Subject, e.Serial, e.NotAfter.Format(time.DateOnly))})
	}
	if r.Cluster.Layout.ServiceCIDR != "" && (slices.Contains(cas, signs.APIServer) || slices.Contains(cas, signs.APIClient)) {
		var req service.Inquire
		if slices.Contains(cas, signs.APIServer) && !rot.Abandoned {
			req.PodsBefore = rot.Trusted.Truncate(time.Second)
		}
		dependents = append(dependents, r.inquire(ctx, req, anyNode)...)
	}
	if rot.Phase == store.Switch {
		dependents = append(dependents, r.ownCertificates(ctx, cas)...)
		clients := r.where(func(m *member) bool { return m.want.Host.Roles == layout.EtcdClient && len(m.services) == 0 })
		if len(clients) > 0 && slices.Contains(cas, signs.EtcdServer) {
			r.Warn(fmt.Sprintf("nothing is restarted on %s, so a program there that read its etcd certificate once must be restarted; "+
				"a pki_restart_command of their own has that done in each phase", authority.List(names(clients))))
		}
	}
	return cmp.Or(ctx.Err(), r.accept(dependents))
}

// ownCertificates finds the listeners that got their certificate from the old CA by themselves.
func (r *run) ownCertificates(ctx context.Context, cas []string) (dependents []dependent) {
	hosts := r.where(func(m *member) bool { return m.status != nil && len(m.status.Own) > 0 })
	r.examine(ctx, hosts)
	for _, m := range slices.DeleteFunc(hosts, func(m *member) bool { return m.status == nil }) {
		for _, address := range slices.Sorted(maps.Keys(m.status.Own)) {
			certs := m.status.Own[address]
			if len(certs) > 0 && slices.ContainsFunc(cas, func(ca string) bool { return r.CA.View.CAs[ca].Also.Issued(certs[0]) }) {
				dependents = append(dependents, dependent{"listener/" + m.name, address + " serves a certificate that it got from the old CA; " +
					"for a kubelet, remove its kubelet-server-current.pem, restart it, and approve its request"})
			}
		}
	}
	return dependents
}
