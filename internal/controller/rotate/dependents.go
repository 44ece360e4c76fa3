package rotate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
)

// A dependent is something outside the run's reach that the next phase would cut off.
// Its ID is "kind/name", by which, or by its kind, the user accepts that.
type dependent struct{ id, what string }

// accepts reports whether the user has accepted a dependent, by its ID or by a beginning of that.
func (o *options) accepts(id string) bool {
	return slices.ContainsFunc(o.accepted, func(a string) bool { return a == "all" || strings.HasPrefix(id+"/", a+"/") })
}

// accept returns an error that lists the dependents which the user has not accepted.
func (r *run) accept(dependents []dependent) error {
	for _, d := range dependents {
		if r.accepts(d.id) {
			r.Warn(fmt.Sprintf("going on in spite of %s: %s", d.id, d.what))
		}
	}
	lines, remedy := r.unaccepted(dependents), ""
	if lines == "" {
		return nil
	}
	if !r.restartPods && strings.Contains(lines, "  pods/") {
		remedy = " set pki_restart_pods: true to have the pods replaced,"
	}
	return fmt.Errorf("the next phase would cut these off:\n%sSee to them and run again,%s or name them in pki_accept_dependents (each, a kind such as node, or all)", lines, remedy)
}

func (r *run) unaccepted(dependents []dependent) string {
	return lines(slices.DeleteFunc(slices.Clone(dependents), func(d dependent) bool { return r.accepts(d.id) }))
}

func lines(dependents []dependent) string {
	const most = 50
	var text strings.Builder
	for _, d := range dependents[:min(most, len(dependents))] {
		fmt.Fprintf(&text, "  %s: %s\n", d.id, d.what)
	}
	if len(dependents) > most {
		fmt.Fprintf(&text, "  and %d more\n", len(dependents)-most)
	}
	return text.String()
}

// inquire asks the API server for dependents. One that cannot be asked is itself on the list.
func (r *run) inquire(ctx context.Context, req wire.Inquire, nodes func(wire.Node) bool) (dependents []dependent) {
	answer, err := askAnyAPI(ctx, r, req)
	if err != nil {
		return []dependent{{unknownAPI, fmt.Sprintf("whatever the API server knows of, since it cannot be asked (%v)", err)}}
	}
	for _, n := range r.Strangers(answer.Nodes) {
		if nodes(n) {
			dependents = append(dependents, dependent{"node/" + n.Name, "a Node that the inventory lacks; add it there, or delete the Node"})
		}
	}
	for _, c := range answer.Callees {
		what := "its caBundle has only the old CA; add the new one, and give its server a certificate from that: kubectl edit " + c.Object
		if c.Serves {
			what = "the server of " + c.Object + " has a certificate from the old CA; give it one from the new"
		}
		dependents = append(dependents, dependent{c.Kind + "/" + c.Name, what})
	}
	for _, name := range answer.Tokens {
		dependents = append(dependents, dependent{"token/" + name, "a Secret with a token that the old key signed; make the Secret anew, and give its users the new token"})
	}
	return dependents
}

func anyNode(wire.Node) bool { return true }

// controlPlaneNode picks the Nodes that may run an API server, which would lack a new key.
func controlPlaneNode(n wire.Node) bool { return n.ControlPlane }

func (r *run) gateCAs(ctx context.Context, settled *wire.Stepped) error {
	rot := settled.Rotation
	// Until the last phase, leaves carry the old CA's word for the new one, and outsiders go on working.
	if rot.Phase == cadir.Trust && !rot.NoCross {
		return nil
	}
	dependents := r.outsiders(ctx, settled)
	if rot.Phase == cadir.Switch {
		dependents = append(dependents, r.ownCertificates(ctx, rot.CAs)...)
	}
	if r.podsTrust(rot.CAs) && !rot.Abandoned {
		left, err := r.renewPods(ctx, rot.Trusted, r.mayReplace)
		if err != nil && !slices.ContainsFunc(dependents, func(d dependent) bool { return d.id == unknownAPI }) {
			return err
		}
		dependents = append(dependents, r.podDependents(left, onlyOldCA)...)
	}
	return cmp.Or(ctx.Err(), r.accept(dependents))
}

const (
	unknownAPI = "unknown/api"
	onlyOldCA  = "they may know only the old CA"
)

// foreseeDependents returns those that will hold up a CA's last phase, as far as they can be known before.
func (r *run) foreseeDependents(ctx context.Context, begun *wire.Stepped) []dependent {
	rot, dependents := begun.Rotation, r.outsiders(ctx, begun)
	if !r.podsTrust(rot.CAs) || rot.Abandoned {
		return dependents
	}
	workloads, _ := r.oldWorkloads(ctx, cmp.Or(rot.Trusted, begun.Now.Add(time.Second))) // An API server that cannot be asked is on the list.
	return append(dependents, r.podDependents(slices.DeleteFunc(workloads, r.mayReplace), onlyOldCA)...)
}

// outsiders returns the dependents of the CAs that are to go, other than pods and listeners.
func (r *run) outsiders(ctx context.Context, step *wire.Stepped) (dependents []dependent) {
	rot, signs := step.Rotation, r.Cluster.Layout.Signs
	if step.Unrecorded {
		dependents = append(dependents, dependent{"unknown/ledger", "certificates outside the inventory, since the ledger has lost lines; bring those back with certwright restore"})
	}
	for _, e := range step.Live {
		dependents = append(dependents, dependent{"certificate/" + cmp.Or(e.Host, e.Serial), fmt.Sprintf("%s (%s, serial %s) lasts until %s; issue it again, or revoke it",
			cmp.Or(e.File, "a certificate"), e.Subject, e.Serial, e.NotAfter.Format(time.DateOnly))})
	}
	if r.Cluster.Layout.ServiceCIDR != "" && (slices.Contains(rot.CAs, signs.APIServer) || slices.Contains(rot.CAs, signs.APIClient)) {
		var going plan.Certs
		for _, name := range rot.CAs {
			if ca := r.CA.View.CAs[name]; rot.StillSigns(name) {
				going = append(going, ca.Signer())
			} else {
				going = append(going, ca.Also...)
			}
		}
		dependents = append(dependents, r.inquire(ctx, wire.Inquire{Going: going}, anyNode)...)
	}
	// A program that never restarted still has the CA that an abandoned rotation keeps.
	if slices.Contains(rot.CAs, signs.EtcdServer) && !rot.Abandoned {
		for _, m := range r.where(func(m *member) bool { return m.want.Host.Roles == layout.EtcdClient && len(m.services) == 0 }) {
			dependents = append(dependents, dependent{"client/" + m.name, "nothing restarts its programs, which may have read their etcd certificates only once; " +
				"give it a pki_restart_command of its own, or restart them and accept it"})
		}
		// Where all pods are seen to, a network plugin's are among them.
		if dirs := r.members[0].want.Host.Cluster.PluginDirs; len(dirs) > 0 && !r.podsTrust(rot.CAs) {
			dependents = append(dependents, dependent{"plugin/network", "the network plugin's pods read etcd's CA from " + list(dirs) + " only when they start; " +
				"restart them, as with kubectl -n kube-system rollout restart, and accept it"})
		}
	}
	return dependents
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
