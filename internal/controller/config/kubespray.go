package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
)

var kubesprayVariables = []string{
	"ip", "ip6", "access_ip", "access_ip6", "etcd_address", "etcd_access_address", "etcd_events_access_address", "kube_override_hostname",
	"etcd_cert_dir", "etcd_config_dir", "kube_config_dir", "kube_cert_dir", "kube_manifest_dir", "etcd_owner", "etcd_cert_group", "kube_cert_group",
	"etcd_cert_alt_names", "etcd_cert_alt_ips", "etcd_deployment_type", "etcd_kubeadm_enabled", "etcd_events_cluster_enabled",
	"cert_management", "force_etcd_cert_refresh", "kube_etcd_cacert_file", "kube_etcd_cert_file", "kube_etcd_key_file",
	"certificates_duration", "certificates_key_size", "kube_asymmetric_encryption_algorithm", "kube_cert_validity_period", "kube_ca_cert_validity_period",
	"kube_version", "dns_domain", "cluster_name", "kube_service_subnets", "kube_service_addresses", "kube_service_addresses_ipv6",
	"ipv4_stack", "ipv6_stack", "enable_dual_stack_networks",
	"kube_apiserver_port", "loadbalancer_apiserver", "apiserver_loadbalancer_domain_name", "kube_vip_address", "supplementary_addresses_in_ssl_keys",
	"kube_encrypt_secret_data", "kube_encryption_algorithm", "kube_encryption_resources", "kube_external_ca_mode", "kubeadm_ignore_preflight_errors",
	"kube_network_plugin", "calico_datastore", "calico_cert_dir", "cilium_deploy_additionally", "cilium_identity_allocation_mode", "cilium_cert_dir",
}

// kubesprayGroups are those that its playbooks make as they start, so that its inventories need not list them.
var kubesprayGroups = []inventory.Implied{
	{Name: "kube_control_plane", From: []string{"kube-master"}},
	{Name: "kube_node", From: []string{"kube-node"}},
	{Name: "calico_rr", From: []string{"calico-rr"}},
	{Name: "k8s_cluster", From: []string{"kube_node", "kube_control_plane", "calico_rr"}},
}

func kubesprayCluster(c *Cluster, v *Vars) {
	s := &c.Shared
	if s.Version == 0 {
		s.Version = ReadText(v, parseVersion, "kube_version")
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
	balancer, name := Read(v, parseBalancer, "loadbalancer_apiserver"), ReadText(v, pki.ParseName, "apiserver_loadbalancer_domain_name")
	s.APINames = slices.Concat(s.APINames, v.Names("supplementary_addresses_in_ssl_keys"), v.Names("kube_vip_address"), plan.Without([]string{balancer.address, name}, []string{""}))
	if name = cmp.Or(name, balancer.address); balancer.given && name != "" {
		s.Endpoint = cmp.Or(s.Endpoint, layout.URL(name, cmp.Or(balancer.port, s.APIPort, 6443)))
	} else if balancer.given {
		v.Fail("loadbalancer_apiserver", errors.New("it has no address; give it address and port, as kubespray does"))
	}
	s.EtcdNames = slices.Concat(s.EtcdNames, v.Names("etcd_cert_alt_names"), v.Names("etcd_cert_alt_ips"))
	s.KubeadmEtcd = v.String("etcd_deployment_type") == "kubeadm" || v.Bool("etcd_kubeadm_enabled")
	s.EtcdEvents = v.Bool("etcd_events_cluster_enabled") && !s.KubeadmEtcd
	s.ExternalCA = !v.BoolOr(!v.Bool("kube_external_ca_mode"), "pki_ca_keys_on_nodes")
	c.Settings.Secrets.Encrypt = v.Bool("pki_encrypt_secrets", "kube_encrypt_secret_data")
	c.Layout.Encryption = kubesprayEncryption(*c.Layout.Encryption, v)
	kubesprayKeys(c, v)
	kubesprayPlugins(c, v)

	s.InstallerSigns = v.String("cert_management") != "none" && !s.KubeadmEtcd && !s.ExternalEtcd
	if s.InstallerSigns && !v.BoolOr(true, "force_etcd_cert_refresh") && !c.Settings.Adopt {
		c.Undone, c.Unsafe = true, errors.New("with force_etcd_cert_refresh: false, kubespray's next run would put the first member's old copies in place of "+
			"the other hosts' etcd certificates, so nothing is done; set cert_management: none")
	}
}

// kubesprayKeys reads the key types and lifetimes, which are others for etcd than for Kubernetes.
func kubesprayKeys(c *Cluster, v *Vars) {
	s := &c.Shared
	s.DefaultKeyType = ReadText(v, func(name string) (pki.KeyType, error) { return c.KeyType(strings.ToLower(name)) }, "kube_asymmetric_encryption_algorithm")
	s.DefaultValidFor = ReadText(v, time.ParseDuration, "kube_cert_validity_period")
	caValidFor := ReadText(v, time.ParseDuration, "kube_ca_cert_validity_period")
	s.EtcdValidFor = v.Duration("certificates_duration")
	s.EtcdKeyType = ReadText(v, func(bits string) (pki.KeyType, error) { return pki.ParseKeyType("rsa-" + bits) }, "certificates_key_size")
	for i := range c.Layout.CAs {
		ca, keyType, validFor := &c.Layout.CAs[i], s.DefaultKeyType, caValidFor
		if ca.Name == c.Layout.Signs.EtcdServer && !s.KubeadmEtcd {
			keyType, validFor = s.EtcdKeyType, s.EtcdValidFor
		}
		ca.KeyType, ca.ValidFor = cmp.Or(keyType, ca.KeyType), cmp.Or(validFor, ca.ValidFor)
	}
}

// kubesprayPlugins reads which network plugins are clients of etcd.
func kubesprayPlugins(c *Cluster, v *Vars) {
	s, plugin := &c.Shared, cmp.Or(v.String("kube_network_plugin"), "calico")
	calico, cilium := plugin == "calico" && v.String("calico_datastore") == "etcd", plugin == "cilium" || v.Bool("cilium_deploy_additionally")
	c.workersUseEtcd = !s.KubeadmEtcd && (plugin == "flannel" || plugin == "canal" || calico || cilium)
	if calico {
		s.PluginDirs = append(s.PluginDirs, cmp.Or(ReadText(v, absolute, "calico_cert_dir"), "/etc/calico/certs"))
	}
	if cilium && v.String("cilium_identity_allocation_mode") == "kvstore" {
		s.PluginDirs = append(s.PluginDirs, cmp.Or(ReadText(v, absolute, "cilium_cert_dir"), "/etc/cilium/certs"))
	}
}

func absolute(dir string) (string, error) {
	if !path.IsAbs(dir) || strings.ContainsFunc(dir, unicode.IsControl) || strings.Contains(dir, "{{") {
		return "", fmt.Errorf("%q is not an absolute path; give one that starts with /", dir)
	}
	return path.Clean(dir), nil
}

func kubesprayEncryption(shape secret.Shape, v *Vars) *secret.Shape {
	shape.Provider = cmp.Or(v.String("kube_encryption_algorithm"), shape.Provider)
	if !slices.Contains(secret.LocalProviders, shape.Provider) {
		v.Fail("kube_encryption_algorithm", fmt.Errorf("%q is not one of %s", shape.Provider, strings.Join(secret.LocalProviders, ", ")))
	}
	if resources := Read(v, ParseGroups, "kube_encryption_resources"); len(resources) > 0 {
		shape.Resources = resources
	}
	return &shape
}

func kubesprayNetworks(c *Cluster, v *Vars) []netip.Prefix {
	if both := Read(v, parseCIDRs, "kube_service_subnets"); len(both) > 0 {
		return both
	}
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
	given   bool
	address string
	port    int
}

func parseBalancer(raw any) (b balancer, err error) {
	fields, _ := raw.(map[string]any)
	if b.given = true; fields["address"] != nil {
		b.address, err = pki.ParseName(fmt.Sprint(fields["address"]))
	}
	if err == nil && fields["port"] != nil {
		b.port, err = parsePort(fields["port"])
	}
	return b, err
}

// configInRoot is the second folder's name inside a pki_root that was moved alone.
const configInRoot = "kubernetes"

func kubesprayFolders(c *Cluster, v *Vars, h *layout.Host) {
	config := cmp.Or(ReadText(v, absolute, "kube_config_dir"), c.Layout.Config)
	if h.Config == "" && config != c.Layout.Config {
		h.Config = config
	}
	// What lies in the second folder moves along with it.
	within := func(variable string) string {
		dir := ReadText(v, absolute, variable)
		if rest, inside := strings.CutPrefix(dir+"/", config+"/"); inside {
			return layout.InConfig + rest
		}
		return dir
	}
	h.CertDir, h.ManifestDir = within("kube_cert_dir"), within("kube_manifest_dir")
	// Whoever points pki_root at a folder of their own does not expect writes to the real /etc/kubernetes.
	if h.Config == "" && h.Root != "" && !strings.HasSuffix(path.Clean(h.Root), c.Layout.Root) && v.String("etcd_cert_dir", "etcd_config_dir") == "" {
		h.Config, h.ConfigGuessed = path.Join(h.Root, configInRoot), true
	}
	if h.Root == "" {
		h.Root = v.String("etcd_cert_dir")
	}
	if h.Root == "" && v.String("etcd_config_dir") != "" {
		h.Root = v.String("etcd_config_dir") + "/ssl"
	}
}

func kubesprayAddresses(v *Vars, h *layout.Host) {
	var given []string
	for _, name := range []string{"ip", "access_ip", "ip6", "access_ip6", "etcd_address", "etcd_access_address", "etcd_events_access_address"} {
		given = plan.Union(given, v.Names(name)...)
	}
	if v.BoolOr(true, "ipv4_stack") && len(v.Names("ip")) == 0 {
		h.ByRoute = append(h.ByRoute, layout.Route{Advertised: true})
	}
	if v.Bool("ipv6_stack", "enable_dual_stack_networks") && len(v.Names("ip6")) == 0 {
		h.ByRoute = append(h.ByRoute, layout.Route{IPv6: true, Advertised: !v.BoolOr(true, "ipv4_stack")})
	}
	// Kubespray puts only this one in all of a host's certificates.
	if h.Stated = append(h.Stated, v.Names("ip")...); len(given) > 0 {
		h.Addresses = given
	}
}

func kubesprayHost(c *Cluster, v *Vars, h *layout.Host, defaultAddresses bool) {
	kubesprayFolders(c, v, h)
	if defaultAddresses {
		kubesprayAddresses(v, h)
	}
	if v.String("pki_name") == "" {
		h.Node = ReadText(v, pki.ParseName, "kube_override_hostname")
	}
	h.EtcdOwner, h.EtcdGroup = ReadText(v, parseAccount, "etcd_owner"), ReadText(v, parseAccount, "etcd_cert_group")
	h.CertGroup = ReadText(v, parseAccount, "kube_cert_group")
	h.FirstEtcd = h.Is(layout.Etcd) && plan.Without(c.inventory.Groups["etcd"], c.retired)[0] == h.ID
	h.JoinsSeeded = slices.ContainsFunc(Read(v, ParseGroups, "kubeadm_ignore_preflight_errors"), func(check string) bool {
		return check == "all" || strings.HasSuffix(check, "-kubelet.conf")
	})
	for variable, usual := range map[string]string{
		"kube_etcd_cacert_file": "ca.pem", "kube_etcd_cert_file": "node-" + h.Name + ".pem", "kube_etcd_key_file": "node-" + h.Name + "-key.pem",
	} {
		if file := v.String(variable); file != "" && file != usual && !c.Shared.ExternalEtcd && !c.Shared.KubeadmEtcd {
			v.Fail(variable, fmt.Errorf("certwright keeps %s, and not %s; take the variable out, or set pki_external_etcd: true if etcd's files are someone else's", usual, file))
		}
	}
	if c.workersUseEtcd && h.Is(layout.Worker) {
		h.Roles |= layout.EtcdClient
	}
}
