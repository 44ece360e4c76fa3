package layout

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/certwright/certwright/internal/core/pki"
)

// Role is a set of parts that a host plays.
type Role uint8

// The roles.
const (
	Etcd Role = 1 << iota
	EtcdClient
	ControlPlane
	Worker
	// Other is the role of a host that has only what it declares.
	Other

	everyone = Etcd | EtcdClient | ControlPlane | Worker | Other
)

// A Host is all that the inventory says about one host, checked and in canonical form.
// What only a layout's table reads does not travel.
type Host struct {
	// ID is the inventory name, and Name the identity in certificates and file names.
	ID    string `json:"id"`
	Name  string `json:"name"`
	Roles Role   `json:"roles"`
	// First is set on the first control-plane host.
	First bool `json:"-"`
	// FirstEtcd is set on the first member, where an installer signs.
	FirstEtcd bool `json:"-"`
	// Node is its name in Kubernetes, if that is not Name.
	Node string `json:"node,omitempty"`
	// Addresses are in the inventory's order: the first is the one that the host advertises.
	Addresses  []string `json:"addresses,omitempty"`
	ExtraNames []string `json:"extra_names,omitempty"`
	// ByRoute lists the addresses that the host must look up itself.
	ByRoute []Route `json:"by_route,omitempty"`
	// Stated lists the names that the inventory asks for in so many words, as against by default.
	Stated []string `json:"stated,omitempty"`

	// Layout and Table are filled in by Resolve. The layout has only the CAs and secrets that concern the host.
	Layout *Layout `json:"layout"`
	Table  Table   `json:"table"`
	// Root, Config, StateDir, Owner and Group are empty for their defaults.
	Root     string `json:"root,omitempty"`
	Config   string `json:"config,omitempty"`
	StateDir string `json:"state_dir,omitempty"`
	Owner    string `json:"owner,omitempty"`
	Group    string `json:"group,omitempty"`
	// ConfigGuessed is set where Config only follows a Root that was moved.
	ConfigGuessed bool `json:"config_guessed,omitempty"`
	// CertDir and ManifestDir replace the usual folders for kubeadm's files. Each is absolute, or starts with InConfig.
	CertDir     string `json:"cert_dir,omitempty"`
	ManifestDir string `json:"manifest_dir,omitempty"`
	// CertGroup is the group that the installer gives the encryption configuration.
	CertGroup string `json:"-"`
	// EtcdOwner and EtcdGroup own etcd's files where the layout gives those an owner of their own.
	EtcdOwner string `json:"-"`
	EtcdGroup string `json:"-"`

	KeyType     pki.KeyType   `json:"key_type,omitempty"`
	ValidFor    time.Duration `json:"valid_for,omitempty"`
	RenewBefore time.Duration `json:"renew_before,omitempty"`
	// Declares is set if it is in the group pki_hosts or has pki_certificates, even an empty one.
	Declares bool `json:"-"`
	// RestartsClient is set on a host that is only an etcd client, and has a restart command of its own.
	RestartsClient bool `json:"restarts_client,omitempty"`
	// AlwaysRestart has a service restart for a file that it would take by itself.
	AlwaysRestart bool `json:"always_restart,omitempty"`
	// Endpoints is nil for the layout's listeners, and empty for none.
	Endpoints []string `json:"endpoints,omitzero"`
	// KubeletDir has the kubelet's certificates, and is empty for the default.
	KubeletDir string `json:"kubelet_dir,omitempty"`
	// KubeletServing gives the kubelet a certificate to serve.
	KubeletServing bool `json:"-"`
	// Overwrite allows replacing CAs and secrets that the CA directory does not know.
	Overwrite bool `json:"overwrite,omitempty"`
	// RemoveDroppedKeys allows removing the keys of the CAs that rotations have dropped.
	RemoveDroppedKeys bool `json:"remove_dropped_keys,omitempty"`

	// JoinsSeeded is set if the installer's "kubeadm join" accepts a kubelet.conf that is already there.
	JoinsSeeded bool `json:"-"`
	// Unread says which of the installer's variables cannot be followed.
	Unread string `json:"unread,omitempty"`

	Cluster Cluster `json:"cluster,omitzero"`
	Found   Found   `json:"found,omitzero"`
}

// A Peer is a control-plane host as the others know it.
type Peer struct {
	Name  string
	Names []string
}

// Cluster is what is the same for all hosts.
type Cluster struct {
	// OwnEndpoint means that the inventory gives no endpoint, so that it is the first control-plane host's.
	OwnEndpoint bool `json:"own_endpoint,omitempty"`
	// Endpoint is https://host:port, and APIPort the port on each control-plane host.
	Endpoint     string         `json:"endpoint,omitempty"`
	APIPort      int            `json:"api_port,omitempty"`
	ServiceCIDRs []netip.Prefix `json:"service_cidrs,omitempty"`
	Domain       string         `json:"domain,omitempty"`
	Version      Version        `json:"version,omitempty"`
	// APINames and EtcdNames go in every API server's and every etcd member's certificate.
	APINames  []string `json:"api_names,omitempty"`
	EtcdNames []string `json:"etcd_names,omitempty"`
	// ControlPlanes are in the inventory's order.
	ControlPlanes []Peer `json:"-"`
	// NoEtcdGroup means that the inventory lists no etcd members, and ExternalEtcd
	// that etcd's PKI is someone else's.
	NoEtcdGroup  bool `json:"no_etcd_group,omitempty"`
	ExternalEtcd bool `json:"external_etcd,omitempty"`
	// DefaultValidFor and DefaultKeyType are the installer's, and replace the layout's.
	DefaultValidFor time.Duration `json:"default_valid_for,omitempty"`
	DefaultKeyType  pki.KeyType   `json:"default_key_type,omitempty"`
	// InstallerSigns means that kubespray goes on issuing etcd's certificates.
	InstallerSigns bool `json:"-"`
	// EtcdEvents means that each member runs a second etcd, for events.
	EtcdEvents bool `json:"-"`
	// PluginDirs are where network plugins have their own copies of etcd's client files.
	PluginDirs []string `json:"plugin_dirs,omitempty"`
	// EtcdValidFor and EtcdKeyType replace the layout's defaults for kubespray's etcd leaves.
	EtcdValidFor time.Duration `json:"-"`
	EtcdKeyType  pki.KeyType   `json:"-"`
	// KubeadmEtcd means that kubespray leaves etcd to kubeadm.
	KubeadmEtcd bool `json:"-"`
	// ExternalCA keeps CA keys off the hosts.
	ExternalCA bool `json:"external_ca,omitempty"`
	// Hardened is RKE2's cis profile.
	Hardened bool `json:"-"`
	// AgentToken means that agents have a password of their own.
	AgentToken bool `json:"agent_token,omitempty"`
	// Encrypt means that the cluster has a key for its Secrets, or is to get one.
	Encrypt bool `json:"encrypt,omitempty"`
}

// StatedNames are the names that the inventory asks for through the cluster's settings.
func (c Cluster) StatedNames() []string {
	h := Host{Cluster: c}
	names := slices.Concat(h.serviceIPs(), h.PublicNames(), c.EtcdNames)
	if c.Domain != "" {
		names = append(names, "kubernetes.default.svc."+c.Domain)
	}
	return names
}

// Is reports whether the host has any of the roles.
func (h *Host) Is(r Role) bool { return h.Roles&r != 0 }

// NodeName is the host's name as Kubernetes spells it.
func (h *Host) NodeName() string {
	return strings.ToLower(strings.TrimSuffix(cmp.Or(h.Node, h.Name), "."))
}

// ownNames are the host's name, if that can be in a certificate, its addresses and its extra names.
func (h *Host) ownNames() []string { return append([]string{nodeNames}, h.ExtraNames...) }

// NodeNames are the same without the extra ones.
func (h *Host) NodeNames() []string {
	var names []string
	for _, text := range []string{h.Name, h.Node} {
		if name, err := pki.ParseName(text); err == nil && name != "" {
			names = append(names, name)
		}
	}
	return append(names, h.Addresses...)
}

// Address is the one that the host advertises.
func (h *Host) Address() string {
	if len(h.Addresses) > 0 {
		return h.Addresses[0]
	}
	return h.NodeName()
}

// APIPort is the port of the API server on a control-plane host.
func (h *Host) APIPort() int { return cmp.Or(h.Rancher().Port, h.Cluster.APIPort, 6443) }

// URL returns https://host:port.
func URL(host string, port int) string { return "https://" + hostPort(host, port) }

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// HostOf returns the host in a server's URL, or "".
func HostOf(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	return strings.ToLower(u.Hostname())
}

// Local reports whether a server is on the host itself, as a node's own balancer is.
func Local(server string) bool { return slices.Contains(loopback, HostOf(server)) }

func (h *Host) endpointHost() string { return HostOf(h.Cluster.Endpoint) }

// localAPI is host:port of this host's own API server.
func (h *Host) localAPI() string {
	if h.Cluster.APIPort == 0 && !h.Cluster.OwnEndpoint && slices.Contains(h.Addresses, h.endpointHost()) {
		return strings.TrimPrefix(h.Cluster.Endpoint, "https://")
	}
	return hostPort(h.Address(), h.APIPort())
}

func (h *Host) domain() string { return cmp.Or(h.Cluster.Domain, "cluster.local") }

// serviceIPs are the first address of each service network.
func (h *Host) serviceIPs() []string {
	var ips []string
	for _, cidr := range h.Cluster.ServiceCIDRs {
		ips = append(ips, cidr.Masked().Addr().Next().String())
	}
	return ips
}

// apiNames are the names under which any API server of the cluster is reached.
func (h *Host) apiNames() []string {
	names := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + h.domain()}
	return slices.Concat(names, h.serviceIPs(), h.PublicNames())
}

// kubeletNames are the host's own, without any by which it could pass for an API server that it is not.
func (h *Host) kubeletNames() []string {
	api := append(h.apiNames(), h.endpointHost())
	return slices.DeleteFunc(h.NodeNames(), func(name string) bool {
		return slices.Contains(api, name) && (!h.Is(ControlPlane) || (name != h.Address() && name != h.NodeName()))
	})
}

var loopback = []string{"localhost", "127.0.0.1", "::1"}

// Check refuses a host whose name or folders could lead a path astray.
func (h *Host) Check() error {
	if h.Layout == nil {
		return errors.New("its layout is missing")
	}
	if err := pki.CheckFileName(h.Name); err != nil {
		return fmt.Errorf("pki_name: %w", err)
	}
	for _, setting := range [][2]string{{"pki_root", h.Root}, {"pki_config_root", h.Config}, {"pki_state_dir", h.StateDir}, {"pki_kubelet_dir", h.KubeletDir}} {
		name, dir := setting[0], setting[1]
		home := name == "pki_state_dir" && strings.HasPrefix(dir, "~")
		if dir != "" && ((!path.IsAbs(dir) && !home) || strings.ContainsFunc(dir, unicode.IsControl) || strings.Contains(dir, "{{")) {
			return fmt.Errorf("%s: %q is not an absolute path; give one that starts with /", name, dir)
		}
	}
	return nil
}

// only returns the values if the host has the role.
func (h *Host) only(r Role, values ...string) []string {
	if h.Is(r) {
		return values
	}
	return nil
}
