package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/words"
)

// checkFit finds the variables that are misspelled, or cannot have their effect.
func (c *Cluster) checkFit() {
	names := spellingOf(c.inventory)
	c.Warnings = append(names.warnings(), c.misspelledGroups()...)
	warn := func(format string, args ...any) { c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...)) }
	var err error
	for _, n := range c.needs() {
		for _, variable := range n.Variables {
			switch {
			case n.Met || !names[variable] || !c.asksFor(variable):
			case n.Vital:
				err = errors.Join(err, fmt.Errorf("%s can have no effect, because %s; take it out, or correct pki_layout", variable, n.Lack))
			default:
				warn("%s has no effect, because %s", variable, n.Lack)
			}
		}
	}
	if nodes := c.With(layout.ControlPlane | layout.Worker); len(nodes) > 0 && c.Vars().String("pki_layout") == "" {
		err = fmt.Errorf("pki_layout is not set, and its default, %s, has no files for the Kubernetes hosts %s; "+
			"set it to kubeadm, kubespray, k3s or rke2, or to %[1]s if only etcd's PKI is wanted", layout.Default, words.List(nodes))
	}
	if passedOver := plan.Without(c.With(layout.Etcd|layout.EtcdClient), c.With(layout.ControlPlane)); len(passedOver) > 0 && c.Layout.Datastore {
		warn("the layout %s has etcd's files only for servers, so %s get none", c.Layout.Name, words.List(passedOver))
	}
	if idle := slices.DeleteFunc(slices.Clone(c.Members), c.usesItsNames); len(idle) > 0 {
		warn("pki_extra_sans has no effect on %s, which get no certificate for etcd or an API server to serve", words.List(idle))
	}
	var outside []string
	for _, name := range slices.Sorted(maps.Keys(c.inventory.Hosts)) {
		// localhost takes the variables of "all" without being listed, and a template makes them look like its own.
		inherits := name == "localhost" && !empty(c.inventory.Hosts[c.Members[0]].Vars["pki_certificates"])
		if !inherits && c.isStranger(name) && c.Owns(name, "pki_certificates") {
			outside = append(outside, name)
		}
	}
	if len(outside) > 0 {
		warn("pki_certificates has no effect on %s, which are in none of the cluster's groups; put them in pki_hosts", words.List(outside))
	}
	if len(c.Layout.CAs) == 0 {
		err = errors.Join(err, fmt.Errorf("the layout %s has no CA of its own; declare one in pki_cas", c.Layout.Name))
	}
	c.Unsafe = errors.Join(names.slip(), err, c.Unsafe)
}

// usesItsNames is false for a host that is given names of its own, and has files but no certificate to carry them.
func (c *Cluster) usesItsNames(name string) bool {
	if !c.Owns(name, "pki_extra_sans") {
		return true
	}
	h, _ := c.Host(name) // One with a fault has no table, and says so when it is served.
	return len(h.ExtraNames) == 0 || len(h.Table.Items) == 0 || slices.ContainsFunc(h.Table.Items, func(it layout.Item) bool {
		return it.Cert != nil && slices.Contains(slices.Concat(it.Cert.Names, it.Cert.OptionalNames), h.ExtraNames[0])
	})
}

// A need is what some variables require of the cluster before they can have an effect.
type need struct {
	Variables []string
	Met       bool
	// Lack says what is not there.
	Lack string
	// Vital is set for variables that add names or protect keys, whose user must not go on believing that they do.
	Vital bool
}

func (c *Cluster) needs() []need {
	l := c.Layout
	kubernetes, rancher := l.Kubernetes, l.Datastore
	noKubernetes := "the layout " + l.Name + " has no files for Kubernetes"
	return []need{
		{[]string{"pki_api_sans", "pki_encrypt_secrets"}, kubernetes, noKubernetes, true},
		{[]string{"pki_etcd_sans"}, l.Signs.EtcdServer != "", "the layout " + l.Name + " has no files for etcd", true},
		{[]string{"pki_etcd_sans"}, !c.Shared.ExternalEtcd || !l.StaticPods, "pki_external_etcd leaves etcd's certificates to someone else", true},
		{[]string{
			"pki_api_endpoint", "pki_api_port", "pki_service_cidr", "pki_cluster_domain", "pki_kubernetes_version", "pki_kubelet_serving", "pki_config_root",
		}, kubernetes, noKubernetes, false},
		{[]string{"pki_kubelet_serving"}, !rancher, "the kubelets of k3s and RKE2 get such a certificate in any case", false},
		{[]string{"pki_ca_keys_on_nodes"}, kubernetes, "the layout " + l.Name + " puts no CA key on any host", false},
		{[]string{"pki_external_etcd"}, l.StaticPods, "the layout " + l.Name + " cannot do without etcd's files", false},
		{[]string{"pki_token", "pki_agent_token"}, rancher, "only k3s and RKE2 have join passwords", false},
		{[]string{"pki_hardened"}, l.Hardens, "only RKE2 has the cis profile", false},
	}
}

// asksFor reports whether any member sets the variable to something other than "no" or "none".
func (c *Cluster) asksFor(variable string) bool {
	for _, name := range c.Members {
		h := c.inventory.Hosts[name]
		if v := HostVars(h); len(fields(h.Vars[variable])) > 0 && (v.Bool(variable) || v.Err != nil) {
			return true
		}
	}
	return false
}
