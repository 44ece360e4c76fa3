package layout

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/certwright/certwright/internal/pki"
)

// Role is a set of parts that a host plays.
type Role uint8

// The roles.
const (
	Etcd Role = 1 << iota
	EtcdClient
	ControlPlane
	Worker
)

// A Host is all that the inventory says about one host, checked and in canonical form.
type Host struct {
	// ID is the inventory name, and Name the identity in certificates and file names.
	ID    string `json:"id"`
	Name  string `json:"name"`
	Roles Role   `json:"roles"`
	// First is set on the first control-plane host.
	First bool `json:"first,omitempty"`
	// Addresses are in the inventory's order: the first is the one that the host advertises.
	Addresses  []string `json:"addresses,omitempty"`
	ExtraNames []string `json:"extra_names,omitempty"`

	Layout string `json:"layout"`
	// Root, Config, StateDir, Owner and Group are empty for their defaults.
	Root     string `json:"root,omitempty"`
	Config   string `json:"config,omitempty"`
	StateDir string `json:"state_dir,omitempty"`
	Owner    string `json:"owner,omitempty"`
	Group    string `json:"group,omitempty"`
	// EtcdOwner and EtcdGroup own etcd's files where the layout gives those an owner of their own.
	EtcdOwner string `json:"etcd_owner,omitempty"`
	EtcdGroup string `json:"etcd_group,omitempty"`

	KeyType     pki.KeyType   `json:"key_type,omitempty"`
	ValidFor    time.Duration `json:"valid_for,omitempty"`
	RenewBefore time.Duration `json:"renew_before,omitempty"`
	// Overwrite allows replacing CAs and secrets that the CA directory does not know.
	Overwrite bool `json:"overwrite,omitempty"`

	Cluster Cluster `json:"cluster,omitzero"`
}

// Cluster is what is the same for all hosts.
type Cluster struct {
	// Endpoint is https://host:port, and APIPort the port on each control-plane host.
	Endpoint     string         `json:"endpoint,omitempty"`
	APIPort      int            `json:"api_port,omitempty"`
	ServiceCIDRs []netip.Prefix `json:"service_cidrs,omitempty"`
	Domain       string         `json:"domain,omitempty"`
	// Minor is Kubernetes' minor version, or zero if it is not known.
	Minor int `json:"minor,omitempty"`
	// APINames and EtcdNames go in every API server's and every etcd member's certificate.
	APINames  []string `json:"api_names,omitempty"`
	EtcdNames []string `json:"etcd_names,omitempty"`
	// ControlPlanes holds the Name of each control-plane host.
	ControlPlanes []string `json:"control_planes,omitempty"`
	// NoEtcdGroup means that the inventory lists no etcd members, and ExternalEtcd
	// that etcd's PKI is someone else's.
	NoEtcdGroup  bool `json:"no_etcd_group,omitempty"`
	ExternalEtcd bool `json:"external_etcd,omitempty"`
	// KubeadmEtcd means that kubespray leaves etcd to kubeadm.
	KubeadmEtcd bool `json:"kubeadm_etcd,omitempty"`
	// ExternalCA keeps CA keys off the hosts.
	ExternalCA bool `json:"external_ca,omitempty"`
	// Hardened is RKE2's cis profile.
	Hardened bool `json:"hardened,omitempty"`
	// AgentToken means that agents have a password of their own.
	AgentToken bool `json:"agent_token,omitempty"`
}

// Is reports whether the host has any of the roles.
func (h *Host) Is(r Role) bool { return h.Roles&r != 0 }

// NodeName is the host's name as Kubernetes spells it.
func (h *Host) NodeName() string { return strings.ToLower(strings.TrimSuffix(h.Name, ".")) }

// ownNames are the host's name, if that can be in a certificate, its addresses and its extra names.
func (h *Host) ownNames() []string {
	var names []string
	if name, err := pki.ParseName(h.Name); err == nil && name != "" {
		names = append(names, name)
	}
	return slices.Concat(names, h.Addresses, h.ExtraNames)
}

// Address is the one that the host advertises.
func (h *Host) Address() string {
	if len(h.Addresses) > 0 {
		return h.Addresses[0]
	}
	return h.NodeName()
}

// APIPort is the port of the API server on a control-plane host.
func (h *Host) APIPort() int { return cmp.Or(h.Cluster.APIPort, 6443) }

// URL returns https://host:port.
func URL(host string, port int) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port))
}

func (h *Host) endpointHost() string {
	u, err := url.Parse(h.Cluster.Endpoint)
	if err != nil {
		return ""
	}
	return u.Hostname()
}

// localAPI is the URL of this host's own API server.
func (h *Host) localAPI() string {
	if h.Cluster.APIPort == 0 && slices.Contains(h.Addresses, h.endpointHost()) {
		return h.Cluster.Endpoint
	}
	return URL(h.Address(), h.APIPort())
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
	if host := h.endpointHost(); host != "" {
		names = append(names, host)
	}
	return slices.Concat(names, h.serviceIPs(), h.Cluster.APINames)
}

var loopback = []string{"localhost", "127.0.0.1", "::1"}
