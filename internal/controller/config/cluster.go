// Package config turns an inventory's variables, and those of other tools, into one cluster.
// It calls no host.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/proc"
)

// groups lists the inventory groups that give each role: ours, then kubespray's and k3s-ansible's.
var groups = []struct {
	role  layout.Role
	names []string
}{
	{layout.ControlPlane, []string{"control_plane", "kube_control_plane", "kube-master", "server"}},
	{layout.Etcd, []string{"etcd"}},
	{layout.EtcdClient, []string{"etcd_clients"}},
	{layout.Worker, []string{"workers", "kube_node", "kube-node", "calico_rr", "calico-rr", "agent"}},
}

// ImpliedGroups are the groups that kubespray's playbooks make as they start, so that its inventories need not list them.
func ImpliedGroups() []inventory.Implied {
	return []inventory.Implied{
		{Name: "kube_control_plane", From: []string{"kube-master"}},
		{Name: "kube_node", From: []string{"kube-node"}},
		{Name: "calico_rr", From: []string{"calico-rr"}},
		{Name: "k8s_cluster", From: []string{"kube_node", "kube_control_plane", "calico_rr"}},
	}
}

// A Cluster is the inventory as the engine needs it, with every value checked.
type Cluster struct {
	// CAHost is empty if the inventory names none.
	CAHost   string
	Settings wire.CASettings
	Layout   *layout.Layout
	// Members are the hosts of the known groups: control plane first, in inventory order.
	Members []string
	// Vars reads further variables that hold for the whole cluster.
	Vars *Vars
	// IgnoreUnreachable lets a CA be made although a host could not be asked.
	IgnoreUnreachable bool
	// ConfirmDir accepts a CA directory that knows none of these hosts.
	ConfirmDir bool

	inventory *inventory.Inventory
	Roles     map[string]layout.Role
	Shared    layout.Cluster
	// workersUseEtcd is set where the network plugin keeps its state in etcd.
	workersUseEtcd bool
	// Unsafe is set where the installer would undo any change.
	Unsafe error
}

// NewCluster reads what holds for the whole cluster.
func NewCluster(inv *inventory.Inventory) (*Cluster, error) {
	c := &Cluster{inventory: inv, Roles: map[string]layout.Role{}, Vars: &Vars{}}
	var all []string
	for _, g := range groups {
		all = append(all, g.names...)
		for _, group := range g.names {
			for _, name := range inv.Groups[group] {
				if c.Roles[name] == 0 {
					c.Members, c.Vars.hosts = append(c.Members, name), append(c.Vars.hosts, inv.Hosts[name])
				}
				c.Roles[name] |= g.role
			}
		}
	}
	if len(c.Members) == 0 {
		return nil, fmt.Errorf("the inventory has no host in any group that certwright knows; put the hosts in one of %s", strings.Join(all, ", "))
	}
	v := c.Vars
	retired := Read(v, parseHosts, "pki_retired_hosts")
	if c.dropRetired(retired); len(c.Members) == 0 {
		return nil, errors.New("pki_retired_hosts lists every host of the cluster; leave in it only those that have gone")
	}
	c.CAHost = ReadText(v, c.parseCAHost, "pki_ca_host")
	v.fallback = inv.Hosts[c.CAHost]
	c.Layout = ReadText(v, layout.Get, "pki_layout")
	if c.Layout == nil {
		c.Layout, _ = layout.Get(layout.Default) // It exists.
	}
	c.readCA(v)
	c.readRecord(v, retired)
	c.readKubernetes(v)
	if read := dialects[c.Layout.Name].cluster; read != nil {
		read(c, v)
	}
	c.IgnoreUnreachable, c.ConfirmDir = v.Bool("pki_ignore_unreachable"), v.Bool("pki_confirm_ca_dir")
	if v.Err != nil {
		return nil, v.Err
	}
	return c, c.readControlPlane()
}

// dropRetired takes hosts out of the cluster, whether or not the inventory still lists them.
func (c *Cluster) dropRetired(names []string) {
	for _, name := range names {
		delete(c.Roles, name)
	}
	c.Members = plan.Without(c.Members, names)
	c.Vars.hosts = slices.DeleteFunc(c.Vars.hosts, func(h *inventory.Host) bool { return !c.IsMember(h.Name) })
}

func (c *Cluster) parseCAHost(name string) (string, error) {
	if c.inventory.Hosts[name] == nil && name != "localhost" {
		return "", fmt.Errorf("%q is not in the inventory; name one of its hosts, or localhost", name)
	}
	return name, nil
}

func caPath(dir string) (string, error) {
	if (!path.IsAbs(dir) && !strings.HasPrefix(dir, "~")) || strings.Contains(dir, "{{") || strings.ContainsAny(dir, "\r\n") {
		return "", fmt.Errorf("%q is not an absolute path, and a relative one would move with the working folder; start it with /, ~/ or {{ inventory_dir }}", dir)
	}
	return dir, nil
}

func pemOrPath(text string) (string, error) {
	if strings.Contains(text, "-----BEGIN") {
		return text, nil
	}
	return caPath(text)
}

func fileName(name string) (string, error) { return name, pki.CheckFileName(name) }

func (c *Cluster) KeyType(text string) (pki.KeyType, error) {
	t, err := pki.ParseKeyType(text)
	return t, cmp.Or(err, c.Layout.CheckKeyType(t))
}

func readToken(v *Vars, name string) string {
	password, err := secret.ParseToken(v.Secret(name))
	v.Fail(name, err)
	return password
}

func (c *Cluster) readCA(v *Vars) {
	c.Settings = wire.CASettings{
		Path:          ReadText(v, caPath, "pki_ca_dir"),
		Layout:        c.Layout.Name,
		Cluster:       ReadText(v, fileName, "pki_cluster_name"),
		Passphrase:    v.Secret("pki_ca_passphrase"),
		OldPassphrase: v.Secret("pki_ca_old_passphrase"),
		CA: wire.CAOptions{
			Request:          v.Bool("pki_ca_csr"),
			SignedCerts:      ReadText(v, pemOrPath, "pki_ca_signed_certs"),
			EncryptKeys:      v.Choice("pki_ca_encrypt_keys"),
			LeaveParent:      v.Bool("pki_ca_leave_parent"),
			KeyType:          ReadText(v, c.KeyType, "pki_ca_key_type"),
			ValidFor:         v.Duration("pki_ca_valid_for"),
			ParentCert:       ReadText(v, caPath, "pki_parent_cert"),
			ParentKey:        ReadText(v, caPath, "pki_parent_key"),
			ParentPassphrase: v.Secret("pki_parent_passphrase", "pki_ca_passphrase"),
			AcceptSharedRoot: v.Bool("pki_accept_shared_root"),
			Renew:            v.Bool("pki_renew_ca"),
			Persistent:       v.Bool("pki_ca_dir_persistent"),
		},
		Secrets: wire.SecretOptions{
			Passwords: secret.Passwords{Server: readToken(v, "pki_token"), Node: readToken(v, "pki_agent_token")},
			Encrypt:   v.Bool("pki_encrypt_secrets"),
		},
		Adopt:       v.Bool("pki_adopt"),
		KeyLost:     v.Bool("pki_ca_key_lost"),
		DropNames:   v.Bool("pki_drop_names"),
		DropAdopted: v.Bool("pki_drop_adopted"),
	}
	// The job's environment does not survive become, so the controller looks for it.
	if ca := c.inventory.Hosts[c.CAHost]; c.CAHost == "localhost" || (ca != nil && ca.Vars["ansible_connection"] == "local") {
		c.Settings.CA.Ephemeral, c.Settings.CA.Workspaces = proc.JobMarker(), proc.Workspaces()
		if id, name := v.Raw("awx_job_id", "tower_job_id"); id != nil {
			c.Settings.CA.Ephemeral = name
		}
	}
}

func (c *Cluster) readKubernetes(v *Vars) {
	c.Shared = layout.Cluster{
		Endpoint:     ReadText(v, ParseEndpoint, "pki_api_endpoint"),
		APIPort:      Read(v, parsePort, "pki_api_port"),
		ServiceCIDRs: Read(v, parseCIDRs, "pki_service_cidr"),
		Domain:       ReadText(v, parseDomain, "pki_cluster_domain"),
		Version:      ReadText(v, parseVersion, "pki_kubernetes_version"),
		APINames:     v.Names("pki_api_sans"),
		EtcdNames:    v.Names("pki_etcd_sans"),
		NoEtcdGroup:  len(c.inventory.Groups["etcd"]) == 0,
		ExternalEtcd: v.Bool("pki_external_etcd"),
		ExternalCA:   !v.BoolOr(true, "pki_ca_keys_on_nodes"),
		Hardened:     v.Bool("pki_hardened"),
	}
	if c.Shared.ExternalCA && c.Layout.Program != "" {
		v.Fail("pki_ca_keys_on_nodes", fmt.Errorf("%s replaces any CA whose key it does not find on a server; leave this unset", c.Layout.Program))
	}
}

// readControlPlane fills in what other hosts need to know of the first control-plane host.
func (c *Cluster) readControlPlane() error {
	if c.Layout.ServiceCIDR == "" {
		return nil
	}
	if c.Roles[c.Members[0]]&layout.ControlPlane == 0 {
		if c.Shared.Endpoint == "" && slices.ContainsFunc(c.Members, func(name string) bool { return c.Roles[name]&layout.Worker != 0 }) {
			return errors.New("the inventory has workers but no control-plane host; add the group control_plane, or set pki_api_endpoint")
		}
		return nil
	}
	first, err := c.Host(c.Members[0])
	if err != nil {
		return err
	}
	for _, name := range c.With(layout.ControlPlane) {
		// A host with a fault in its variables says so when it is served.
		if h, err := c.Host(name); err == nil && c.Layout.Peers {
			c.Shared.ControlPlanes = append(c.Shared.ControlPlanes, layout.Peer{Name: h.Name, Names: h.NodeNames()})
		}
	}
	if c.Shared.OwnEndpoint = c.Shared.Endpoint == ""; c.Shared.OwnEndpoint {
		c.Shared.Endpoint = layout.URL(first.Address(), first.APIPort())
	}
	return nil
}

// IsMember reports whether the host is in one of the known groups.
func (c *Cluster) IsMember(name string) bool { return c.Roles[name] != 0 }

// Owns reports whether a host has a variable that it does not just share with the first
// member, as it does with a command that was meant for the servers but set for all.
func (c *Cluster) Owns(name, variable string) bool {
	own, first := c.inventory.Hosts[name].Vars[variable], c.Members[0]
	return !empty(own) && (c.Roles[first] == layout.EtcdClient || !same(own, c.inventory.Hosts[first].Vars[variable]))
}

// Host reads one member's identity and settings.
func (c *Cluster) Host(name string) (layout.Host, error) {
	v := HostVars(c.inventory.Hosts[name])
	h := layout.Host{
		ID: name, Name: cmp.Or(v.String("pki_name"), name), Roles: c.Roles[name],
		First:     name == c.Members[0] && c.Roles[name]&layout.ControlPlane != 0,
		Addresses: Read(v, orderedNames, "pki_addresses"), ExtraNames: v.Names("pki_extra_sans"),
		Layout: c.Layout.Name, Root: v.String("pki_root"), Config: v.String("pki_config_root"), StateDir: v.String("pki_state_dir"),
		Owner: ReadText(v, parseAccount, "pki_owner"), Group: ReadText(v, parseAccount, "pki_group"),
		KeyType: ReadText(v, c.KeyType, "pki_key_type"), ValidFor: v.Duration("pki_valid_for"), RenewBefore: v.Duration("pki_renew_before"),
		Overwrite: v.Bool("pki_overwrite"), Cluster: c.Shared,
		AlwaysRestart: ReadText(v, parseRestart, "pki_restart"), Endpoints: Read(v, layout.ParseEndpoints, "pki_endpoints"),
		KubeletDir: v.String("pki_kubelet_dir"), KubeletServing: v.Bool("pki_kubelet_serving"),
	}
	h.RestartsClient = h.Roles == layout.EtcdClient && c.Owns(name, "pki_restart_command")
	h.Stated = slices.Concat(h.Addresses, h.ExtraNames, c.Shared.StatedNames())
	// Only [] says "no address". A list of blanks comes from variables that are empty, and must not take the address away.
	given, _ := v.Raw("pki_addresses")
	list, isList := given.([]any)
	byDefault, connection := len(h.Addresses) == 0 && (!isList || len(list) > 0), HostVars(c.inventory.Hosts[name])
	if byDefault {
		h.Addresses = connection.Names("ansible_host", "ansible_ssh_host")
	}
	if read := dialects[c.Layout.Name].host; read != nil {
		read(c, v, &h, byDefault)
	}
	if v.Err != nil {
		return h, v.Err
	}
	if connection.Err != nil && len(h.Addresses) == 0 {
		return h, fmt.Errorf("%w; set pki_addresses to what its peers call it", connection.Err)
	}
	if err := cmp.Or(h.Check(), checkName(&h)); err != nil {
		return h, fmt.Errorf("host %q: %w", name, err)
	}
	return h, nil
}

func parseRestart(text string) (always bool, err error) {
	if text = strings.ToLower(text); text != "needed" && text != "always" {
		return false, fmt.Errorf("%q is neither needed nor always; give one of those", text)
	}
	return text == "always", nil
}

var label = regexp.MustCompile(`^[\w.@+-]+$`)

// checkName refuses a name that is neither a host name nor a plain label, and a host that nothing could reach by its certificate.
func checkName(h *layout.Host) error {
	_, err := pki.ParseName(h.Name)
	if err != nil && (!label.MatchString(h.Name) || !strings.ContainsAny(h.Name, "_@+") || len(h.Addresses)+len(h.ExtraNames) == 0) {
		return fmt.Errorf("pki_name: %w; set pki_name to a host name, or give pki_addresses", err)
	}
	if n := len(h.Addresses) + len(h.ExtraNames); n > pki.MaxNames {
		return fmt.Errorf("pki_addresses and pki_extra_sans hold %d names, and the limit is %d; use a wildcard", n, pki.MaxNames)
	}
	return nil
}

// readRecord reads what the CA directory needs for its record of the hosts.
func (c *Cluster) readRecord(v *Vars, retired []string) {
	s := &c.Settings
	s.Members, s.Retired = c.Members, retired
	s.CRL, s.KeysOnNodes = v.Choice("pki_crl"), v.Bool("pki_ca_keys_on_nodes")
	if slices.Contains(retired, c.CAHost) {
		s.RetiredCAHost = c.CAHost
	}
}
