package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/layout"
	"github.com/certwright/certwright/internal/pki"
	"github.com/certwright/certwright/internal/plan"
	"github.com/certwright/certwright/internal/secret"
)

// A dialect reads an installer's own variables wherever ours are unset, so that its inventory works as it is.
type dialect struct {
	cluster func(*Cluster, *Vars)
	host    func(*Cluster, *Vars, *layout.Host)
}

var dialects = map[string]dialect{
	"kubespray":  {kubesprayCluster, kubesprayHost},
	"k3s":        {cluster: k3sAnsibleCluster},
	"k3s-legacy": {cluster: k3sAnsibleCluster},
}

var k3sAnsibleVariables = []string{"token", "api_endpoint", "api_port"}

func k3sAnsibleCluster(c *Cluster, v *Vars) {
	// Names as plain as these mean something else in other inventories.
	if len(c.inventory.Groups["server"]) == 0 {
		return
	}
	if passwords := &c.Settings.Secrets.Passwords; passwords.Server == "" {
		passwords.Server = readToken(v, "token")
	}
	if c.shared.APIPort == 0 {
		c.shared.APIPort = Read(v, parsePort, "api_port")
	}
	if c.shared.Endpoint == "" {
		if host := ReadText(v, pki.ParseName, "api_endpoint"); host != "" {
			c.shared.Endpoint = layout.URL(host, cmp.Or(c.shared.APIPort, 6443))
		}
	}
}

var kubesprayVariables = []string{
	"ip", "ip6", "access_ip", "access_ip6", "etcd_access_address", "etcd_cert_dir", "etcd_config_dir", "kube_config_dir", "etcd_owner", "etcd_cert_group",
	"etcd_cert_alt_names", "etcd_cert_alt_ips", "etcd_deployment_type", "certificates_duration", "certificates_key_size",
	"kube_version", "dns_domain", "cluster_name", "kube_service_addresses", "kube_service_addresses_ipv6", "ipv4_stack", "ipv6_stack", "enable_dual_stack_networks",
	"kube_apiserver_port", "loadbalancer_apiserver", "apiserver_loadbalancer_domain_name", "kube_vip_address", "supplementary_addresses_in_ssl_keys",
	"kube_encrypt_secret_data", "kube_encryption_algorithm", "kube_encryption_resources", "kube_external_ca_mode", "kube_network_plugin", "calico_datastore",
}

func kubesprayCluster(c *Cluster, v *Vars) {
	s := &c.shared
	if s.Minor == 0 {
		s.Minor = ReadText(v, parseMinor, "kube_version")
	}
	if s.Domain == "" {
		s.Domain = ReadText(v, parseDomain, "dns_domain", "cluster_name")
	}
	if s.APIPort == 0 {
		s.APIPort = Read(v, parsePort, "kube_apiserver_port")
	}
	if len(s.ServiceCIDRs) == 0 {
		s.ServiceCIDRs = kubesprayNetworks(c, v)
	}
	s.APINames = slices.Concat(s.APINames, v.Names("supplementary_addresses_in_ssl_keys"), v.Names("kube_vip_address"))
	s.EtcdNames = slices.Concat(s.EtcdNames, v.Names("etcd_cert_alt_names"), v.Names("etcd_cert_alt_ips"))
	if balancer := Read(v, parseBalancer, "loadbalancer_apiserver"); balancer.address != "" {
		name := cmp.Or(ReadText(v, pki.ParseName, "apiserver_loadbalancer_domain_name"), balancer.address)
		s.APINames = append(s.APINames, balancer.address, name)
		s.Endpoint = cmp.Or(s.Endpoint, layout.URL(name, cmp.Or(balancer.port, s.APIPort, 6443)))
	}
	s.KubeadmEtcd = v.String("etcd_deployment_type") == "kubeadm"
	s.EtcdValidFor = v.Duration("certificates_duration")
	s.EtcdKeyType = ReadText(v, func(bits string) (pki.KeyType, error) { return pki.ParseKeyType("rsa-" + bits) }, "certificates_key_size")
	s.ExternalCA = !v.BoolOr(!v.Bool("kube_external_ca_mode"), "pki_ca_keys_on_nodes")
	c.Settings.Secrets.Encrypt = v.Bool("pki_encrypt_secrets", "kube_encrypt_secret_data")
	s.Encryption = kubesprayEncryption(*c.Layout.Encryption, v)
	c.Settings.Secrets.Shape = s.Encryption
	plugin := cmp.Or(v.String("kube_network_plugin"), "calico")
	c.workersUseEtcd = !s.KubeadmEtcd && (plugin == "flannel" || plugin == "cilium" || (plugin == "calico" && v.String("calico_datastore") == "etcd"))
}

func kubesprayEncryption(shape secret.Shape, v *Vars) *secret.Shape {
	shape.Provider = cmp.Or(v.String("kube_encryption_algorithm"), shape.Provider)
	if !slices.Contains(secret.LocalProviders, shape.Provider) {
		v.Fail("kube_encryption_algorithm", fmt.Errorf("%q is not one of %s", shape.Provider, strings.Join(secret.LocalProviders, ", ")))
	}
	if resources := Read(v, parseGroups, "kube_encryption_resources"); len(resources) > 0 {
		shape.Resources = resources
	}
	return &shape
}

func kubesprayNetworks(c *Cluster, v *Vars) []netip.Prefix {
	cidrs := Read(v, parseCIDRs, "kube_service_addresses")
	if !v.Bool("ipv6_stack", "enable_dual_stack_networks") {
		return cidrs
	}
	if len(cidrs) == 0 {
		cidrs = []netip.Prefix{netip.MustParsePrefix(c.Layout.ServiceCIDR)}
	}
	if !v.BoolOr(true, "ipv4_stack") {
		cidrs = nil
	}
	if six := Read(v, parseCIDRs, "kube_service_addresses_ipv6"); len(six) > 0 {
		return append(cidrs, six...)
	}
	return append(cidrs, netip.MustParsePrefix("fd85:ee78:d8a6:8607::1000/116"))
}

type balancer struct {
	address string
	port    int
}

func parseBalancer(raw any) (b balancer, err error) {
	fields, _ := raw.(map[string]any)
	if fields["address"] == nil {
		return b, errors.New("it has no address; give it address and port, as kubespray does")
	}
	if b.address, err = pki.ParseName(fmt.Sprint(fields["address"])); err == nil && fields["port"] != nil {
		b.port, err = parsePort(fields["port"])
	}
	return b, err
}

// configInRoot is the second folder's name inside a pki_root that was moved alone.
const configInRoot = "kubernetes"

func kubesprayHost(c *Cluster, v *Vars, h *layout.Host) {
	if h.Config == "" {
		h.Config = v.String("kube_config_dir")
	}
	// Whoever points pki_root at a folder of their own does not expect writes to the real /etc/kubernetes.
	if h.Config == "" && h.Root != "" && !strings.HasSuffix(path.Clean(h.Root), c.Layout.Root) && v.String("etcd_cert_dir", "etcd_config_dir") == "" {
		h.Config, h.ConfigGuessed = path.Join(h.Root, configInRoot), true
	}
	if h.Root == "" {
		h.Root = v.String("etcd_cert_dir")
	}
	if h.Root == "" {
		if dir := v.String("etcd_config_dir"); dir != "" {
			h.Root = dir + "/ssl"
		}
	}
	h.EtcdOwner, h.EtcdGroup = ReadText(v, parseAccount, "etcd_owner"), ReadText(v, parseAccount, "etcd_cert_group")
	if len(h.Addresses) == 0 {
		for _, name := range []string{"ip", "access_ip", "ip6", "access_ip6", "etcd_access_address"} {
			h.Addresses = append(h.Addresses, plan.Without(v.Names(name), h.Addresses)...)
		}
	}
	if c.workersUseEtcd && h.Is(layout.Worker) {
		h.Roles |= layout.EtcdClient
	}
}
