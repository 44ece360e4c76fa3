package site

import (
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/words"
)

// misfits says which of the inventory's settings cannot have their effect.
func (r *Run) misfits() (warnings []string, err error) {
	c := r.Cluster
	for _, n := range c.Needs() {
		for _, variable := range n.Variables {
			switch {
			case n.Met || !c.AsksFor(variable):
			case n.Vital:
				err = errors.Join(err, fmt.Errorf("%s can have no effect, because %s; take it out, or correct pki_layout", variable, n.Lack))
			default:
				warnings = append(warnings, fmt.Sprintf("%s has no effect, because %s", variable, n.Lack))
			}
		}
	}
	if c.Vars.String("pki_layout") == "" {
		if nodes := c.With(layout.ControlPlane | layout.Worker); len(nodes) > 0 {
			err = fmt.Errorf("pki_layout is not set, and its default, %s, has no files for the Kubernetes hosts %s; "+
				"set it to kubeadm, kubespray, k3s or rke2, or to %[1]s if only etcd's PKI is wanted", layout.Default, words.List(nodes))
		}
	}
	var passedOver []string
	for _, name := range c.With(layout.Etcd | layout.EtcdClient) {
		if c.Layout.Program != "" && c.Roles[name]&layout.ControlPlane == 0 {
			passedOver = append(passedOver, name)
		}
	}
	if len(passedOver) > 0 {
		warnings = append(warnings, fmt.Sprintf("the layout %s has etcd's files only for servers, so %s get none", c.Layout.Name, words.List(passedOver)))
	}
	return append(warnings, r.idleNames()...), err
}

// idleNames warns of hosts that are given names of their own, and have no certificate to carry them.
func (r *Run) idleNames() []string {
	var idle []string
	for _, name := range r.Targets {
		if h, _ := r.Host(name); len(h.ExtraNames) > 0 && r.Cluster.Owns(name, "pki_extra_sans") { // Served has read it.
			w, _ := layout.For(h)
			if !slices.ContainsFunc(w.Items, func(it layout.Item) bool {
				return it.Cert != nil && slices.Contains(slices.Concat(it.Cert.Names, it.Cert.OptionalNames), h.ExtraNames[0])
			}) {
				idle = append(idle, name)
			}
		}
	}
	if idle == nil {
		return nil
	}
	return []string{fmt.Sprintf("pki_extra_sans has no effect on %s, which get no certificate for etcd or an API server to serve", words.List(idle))}
}
