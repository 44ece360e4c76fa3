package fleet

import (
	"errors"
	"fmt"
	"slices"

	"github.com/certwright/certwright/internal/authority"
	"github.com/certwright/certwright/internal/layout"
)

// A need is what some variables require of the cluster before they can have an effect.
type need struct {
	variables []string
	met       bool
	// lack says what is not there.
	lack string
	// vital is set for variables that add names or protect keys, whose user must not go on believing that they do.
	vital bool
}

func (c *Cluster) needs() []need {
	l := c.Layout
	kubernetes, rancher := l.ServiceCIDR != "", l.Program != ""
	noKubernetes := "the layout " + l.Name + " has no files for Kubernetes"
	return []need{
		{[]string{"pki_api_sans", "pki_encrypt_secrets"}, kubernetes, noKubernetes, true},
		{[]string{"pki_etcd_sans"}, !c.shared.ExternalEtcd || l.Discovery == "", "pki_external_etcd leaves etcd's certificates to someone else", true},
		{[]string{
			"pki_api_endpoint", "pki_api_port", "pki_service_cidr", "pki_cluster_domain", "pki_kubernetes_version", "pki_kubelet_serving", "pki_config_root",
		}, kubernetes, noKubernetes, false},
		{[]string{"pki_kubelet_serving"}, !rancher, "the kubelets of k3s and RKE2 get such a certificate in any case", false},
		{[]string{"pki_ca_keys_on_nodes"}, kubernetes, "the layout " + l.Name + " puts no CA key on any host", false},
		{[]string{"pki_external_etcd"}, l.Discovery != "", "the layout " + l.Name + " cannot do without etcd's files", false},
		{[]string{"pki_token", "pki_agent_token"}, rancher, "only k3s and RKE2 have join passwords", false},
		{[]string{"pki_hardened"}, l.Program == "rke2", "only RKE2 has the cis profile", false},
	}
}

// asksFor reports whether any member sets the variable to something other than "no" or "none".
func (c *Cluster) asksFor(variable string) bool {
	for _, h := range c.Vars.hosts {
		value := h.Vars[variable]
		if list, isList := value.([]any); empty(value) || (isList && !slices.ContainsFunc(list, func(v any) bool { return !empty(v) })) {
			continue
		}
		if v := HostVars(h); v.Bool(variable) || v.Err != nil {
			return true
		}
	}
	return false
}

// misfits says which of the inventory's settings cannot have their effect.
func (r *Run) misfits() (warnings []string, err error) {
	c := r.Cluster
	for _, n := range c.needs() {
		for _, variable := range n.variables {
			switch {
			case n.met || !c.asksFor(variable):
			case n.vital:
				err = errors.Join(err, fmt.Errorf("%s can have no effect, because %s; take it out, or correct pki_layout", variable, n.lack))
			default:
				warnings = append(warnings, fmt.Sprintf("%s has no effect, because %s", variable, n.lack))
			}
		}
	}
	if c.Vars.String("pki_layout") == "" {
		if nodes := c.with(layout.ControlPlane | layout.Worker); len(nodes) > 0 {
			err = fmt.Errorf("pki_layout is not set, and its default, %s, has no files for the Kubernetes hosts %s; "+
				"set it to kubeadm, kubespray, k3s or rke2, or to %[1]s if only etcd's PKI is wanted", layout.Default, authority.List(nodes))
		}
	}
	var passedOver []string
	for _, name := range c.with(layout.Etcd | layout.EtcdClient) {
		if c.Layout.Program != "" && c.roles[name]&layout.ControlPlane == 0 {
			passedOver = append(passedOver, name)
		}
	}
	if len(passedOver) > 0 {
		warnings = append(warnings, fmt.Sprintf("the layout %s has etcd's files only for servers, so %s get none", c.Layout.Name, authority.List(passedOver)))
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
	return []string{fmt.Sprintf("pki_extra_sans has no effect on %s, which get no certificate for etcd or an API server to serve", authority.List(idle))}
}

// with returns the members that have any of the roles.
func (c *Cluster) with(role layout.Role) []string {
	return slices.DeleteFunc(slices.Clone(c.Members), func(name string) bool { return c.roles[name]&role == 0 })
}
