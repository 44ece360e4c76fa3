package rotate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/certwright/certwright/internal/controller/roll"
	"github.com/certwright/certwright/internal/core/cadir"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/core/words"
	"github.com/certwright/certwright/internal/sys/clock"
)

// A caGate keeps an old CA for as long as something in the cluster needs it.
type caGate struct{ *operation }

// pass is the gate after the phases trust and switch.
func (g caGate) pass(ctx context.Context, settled *wire.Stepped) error {
	rot := settled.Rotation
	for _, name := range rot.CAs {
		if names := g.declaredServers(name); len(names) > 0 {
			ca := g.CA.View.CAs[name]
			// A webhook that this does not reach is found below, before the old CA goes.
			_, _ = roll.AskAPI(ctx, g.Fleet, wire.ExtendTrust{Names: names, CAs: slices.Concat(ca.Chain[:1], ca.Also)})
		}
	}
	// Until the last phase, leaves carry the old CA's word for the new one, and outsiders go on working.
	if rot.Phase == cadir.Trust && !rot.NoCross {
		return nil
	}
	dependents := g.outsiders(ctx, settled)
	if rot.Phase == cadir.Switch {
		dependents = append(dependents, g.ownCertificates(ctx, rot.CAs)...)
	}
	if g.podsTrust(rot.CAs) && !rot.Abandoned {
		left, err := g.renewPods(ctx, rot.Trusted, g.pods.mayReplace)
		if err != nil && !slices.ContainsFunc(dependents, func(d dependent) bool { return d.id == unknownAPI }) {
			return err
		}
		dependents = append(dependents, g.podDependents(left, onlyOldCA)...)
	}
	return cmp.Or(ctx.Err(), g.accept(dependents))
}

// declaredServers returns the names of the declared servers of a CA, which an API server may call as webhooks.
func (g caGate) declaredServers(ca string) (names []string) {
	for _, m := range g.Members {
		for it := range m.Want.All() {
			if g.Cluster.Layout.Kubernetes && it.Declared != "" && it.CA == ca && it.Cert != nil && it.Cert.Usage&pki.ServerAuth != 0 {
				names = append(names, it.Cert.Names...)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func (g caGate) servesDeclared(ca string) bool { return len(g.declaredServers(ca)) > 0 }

const onlyOldCA = "they may know only the old CA"

// foresee reports those that will hold up a CA's last phase, as far as they can be known before.
func (g caGate) foresee(ctx context.Context, begun *wire.Stepped) {
	rot, dependents := begun.Rotation, g.outsiders(ctx, begun)
	if g.podsTrust(rot.CAs) && !rot.Abandoned {
		workloads, _ := g.oldWorkloads(ctx, cmp.Or(rot.Trusted, begun.Now.Add(time.Second))) // An API server that cannot be asked is on the list.
		dependents = append(dependents, g.podDependents(slices.DeleteFunc(workloads, g.pods.mayReplace), onlyOldCA)...)
	}
	if lines := g.unaccepted(dependents); lines != "" {
		g.Say("As things are, these would hold up the phase drop:\n%s", lines)
	}
}

// outsiders returns the dependents of the CAs that are to go, other than pods and listeners.
func (g caGate) outsiders(ctx context.Context, step *wire.Stepped) (dependents []dependent) {
	rot, signs := step.Rotation, g.Cluster.Layout.Signs
	if step.Unrecorded {
		dependents = append(dependents, dependent{"unknown/ledger", "certificates outside the inventory, since the ledger has lost lines; bring those back with certwright restore"})
	}
	for _, e := range step.Live {
		dependents = append(dependents, dependent{"certificate/" + cmp.Or(e.Host, e.Serial), fmt.Sprintf("%s (%s, serial %s) lasts until %s; issue it again, or revoke it",
			cmp.Or(e.File, "a certificate"), e.Subject, e.Serial, e.NotAfter.Format(time.DateOnly))})
	}
	forNodes := g.Cluster.Layout.Kubernetes && (slices.Contains(rot.CAs, signs.APIServer) || slices.Contains(rot.CAs, signs.APIClient))
	if forNodes || slices.ContainsFunc(rot.CAs, g.servesDeclared) {
		var going plan.Certs
		for _, name := range rot.CAs {
			if ca := g.CA.View.CAs[name]; rot.StillSigns(name) {
				going = append(going, ca.Signer())
			} else {
				going = append(going, ca.Also...)
			}
		}
		dependents = append(dependents, g.inquire(ctx, wire.FindDependents{Going: going}, func(wire.Node) bool { return forNodes })...)
	}
	// A program that never restarted still has the CA that an abandoned rotation keeps.
	if slices.Contains(rot.CAs, signs.EtcdServer) && !rot.Abandoned {
		for _, m := range g.Where(func(m *roll.Member) bool {
			return m.Want.Host.Roles == layout.EtcdClient && len(m.Want.OwnServices()) == 0
		}) {
			dependents = append(dependents, dependent{"client/" + m.Name, "nothing restarts its programs, which may have read their etcd certificates only once; " +
				"give it a pki_restart_command of its own, or restart them and accept it"})
		}
		// Where all pods are seen to, a network plugin's are among them.
		if dirs := g.Members[0].Want.Host.Cluster.PluginDirs; len(dirs) > 0 && !g.podsTrust(rot.CAs) {
			dependents = append(dependents, dependent{"plugin/network", "the network plugin's pods read etcd's CA from " + list(dirs) + " only when they start; " +
				"restart them, as with kubectl -n kube-system rollout restart, and accept it"})
		}
	}
	return dependents
}

// ownCertificates finds the listeners that got their certificate from the old CA by themselves.
func (g caGate) ownCertificates(ctx context.Context, cas []string) (dependents []dependent) {
	hosts := g.Where(func(m *roll.Member) bool { return m.Status != nil && len(m.Status.Own) > 0 })
	g.Roller(wire.Expect{CAs: cas}).Examine(ctx, hosts)
	for _, m := range slices.DeleteFunc(hosts, func(m *roll.Member) bool { return m.Status == nil }) {
		for _, address := range slices.Sorted(maps.Keys(m.Status.Own)) {
			certs := m.Status.Own[address]
			if len(certs) > 0 && slices.ContainsFunc(cas, func(ca string) bool { return g.CA.View.CAs[ca].Also.Issued(certs[0]) }) {
				dependents = append(dependents, dependent{"listener/" + m.Name, address + " serves a certificate that it got from the old CA; " +
					"for a kubelet, remove its kubelet-server-current.pem, restart it, and approve its request"})
			}
		}
	}
	return dependents
}

// podsTrust reports whether the CA that pods are given is among these.
func (g caGate) podsTrust(cas []string) bool {
	return g.Cluster.Layout.Kubernetes && slices.Contains(cas, g.Cluster.Layout.Signs.APIServer)
}

// publishing is how long the controller manager may go without giving another namespace the present CAs.
const publishing = time.Minute

// publish ends a phase only when new pods get its CAs, so that a pod's age tells which it knows.
func (g caGate) publish(ctx context.Context, rot *cadir.Rotation) error {
	if err := g.awaitNamespaces(ctx, rot); err != nil || rot.Phase == cadir.Switch || !rot.Settled.IsZero() {
		return err
	}
	return g.refreshKubelets(ctx)
}

// refreshKubelets restarts the kubelets that restarted before their API server, as they do where that is a static pod.
// Such a kubelet has lost its watch on the CAs. It may wait a minute to try again, and gives new pods the former ones meanwhile.
func (g caGate) refreshKubelets(ctx context.Context) error {
	hosts := g.Where(func(m *roll.Member) bool { return m.Condition(layout.ServiceAPIServer).Pod })
	if len(hosts) == 0 {
		return nil
	}
	return g.restartKubelets(ctx, wire.Expect{}, func(m *roll.Member) bool { return slices.Contains(hosts, m) })
}

// awaitNamespaces waits until the controller manager has given each namespace the present CAs.
func (g caGate) awaitNamespaces(ctx context.Context, rot *cadir.Rotation) (err error) {
	var lagging []string
	fewest, since := math.MaxInt, clock.Now(ctx)
	clock.Wait{Pause: time.Second}.Until(ctx, func() bool {
		if lagging, err = roll.AskAnyAPI(ctx, g.Fleet, wire.Publish{}); err != nil || len(lagging) == 0 || rot.Phase == cadir.Switch {
			lagging = nil
			return true
		}
		if len(lagging) < fewest {
			g.Announce("wait for the controller manager to give %d namespaces the CAs", len(lagging))
			fewest, since = len(lagging), clock.Now(ctx)
		}
		return clock.Since(ctx, since) > g.Patience(publishing)
	})
	if len(lagging) == 0 {
		return err
	}
	return cmp.Or(ctx.Err(), g.accept([]dependent{{"configmap/kube-root-ca.crt", fmt.Sprintf(
		"pods in %s are not given the present CAs; see that a controller manager leads, and that its --root-ca-file is the cluster's CA file", words.List(lagging))}}))
}

// distrust takes the dropped CAs out of the cluster's objects, and out of the pods that read them beside the new ones.
func (g caGate) distrust(ctx context.Context, rot *cadir.Rotation) error {
	signs := g.Cluster.Layout.Signs
	if !g.Cluster.Layout.Kubernetes || !slices.ContainsFunc(rot.CAs, func(ca string) bool {
		return g.servesDeclared(ca) || (ca != signs.EtcdServer && ca != signs.EtcdPeer && !g.Cluster.Layout.IsDeclared(ca))
	}) {
		return nil
	}
	if _, err := roll.AskAnyAPI(ctx, g.Fleet, wire.Distrust{}); err != nil || !g.podsTrust(rot.CAs) {
		return err
	}
	// A Job that was named has lost its work once, and will end by itself.
	left, err := g.renewPods(ctx, rot.Settled, func(w *workload) bool { return g.pods.mayReplace(w) && w.pod().Kind != "job" })
	if lines := lines(g.podDependents(left, "they read both CAs at their start")); err == nil && lines != "" {
		g.Say("These pods work, but may trust the dropped CA too until they are replaced:\n%s", lines)
	}
	return err
}
