package config

import (
	"slices"

	"github.com/certwright/certwright/internal/core/layout"
)

// A need is what some variables require of the cluster before they can have an effect.
type need struct {
	Variables []string
	Met       bool
	// Lack says what is not there.
	Lack string
	// Vital is set for variables that add names or protect keys, whose user must not go on believing that they do.
	Vital bool
}

func (c *Cluster) Needs() []need {
	l := c.Layout
	kubernetes, rancher := l.ServiceCIDR != "", l.Program != ""
	noKubernetes := "the layout " + l.Name + " has no files for Kubernetes"
	return []need{
		{[]string{"pki_api_sans", "pki_encrypt_secrets"}, kubernetes, noKubernetes, true},
		{[]string{"pki_etcd_sans"}, !c.Shared.ExternalEtcd || l.Discovery == "", "pki_external_etcd leaves etcd's certificates to someone else", true},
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

// AsksFor reports whether any member sets the variable to something other than "no" or "none".
func (c *Cluster) AsksFor(variable string) bool {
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

// With returns the members that have any of the roles.
func (c *Cluster) With(role layout.Role) []string {
	return slices.DeleteFunc(slices.Clone(c.Members), func(name string) bool { return c.Roles[name]&role == 0 })
}
