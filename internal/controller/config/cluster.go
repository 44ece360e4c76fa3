// Package config turns an inventory's variables, and those of other tools, into one cluster.
// It calls no host.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/secret"
	"github.com/certwright/certwright/internal/core/wire"
	"github.com/certwright/certwright/internal/sys/proc"
)

// A Cluster is the inventory as the engine needs it, with every value checked. Nothing
// changes it after NewCluster, so it is safe for concurrent use.
type Cluster struct {
	Membership
	// CAHost is empty if the inventory names none.
	CAHost   string
	Settings wire.CASettings
	// Layout is the named one, as the inventory's variables change it.
	Layout *layout.Layout
	Shared layout.Cluster
	// IgnoreUnreachable lets a CA be made although a host could not be asked.
	IgnoreUnreachable bool
	// ConfirmDir accepts a CA directory that knows none of these hosts.
	ConfirmDir bool

	// Warnings are about variables that have no effect, and Unsafe says why nothing may be changed under this inventory.
	Warnings []string
	Unsafe   error
	// Undone is set if that is because the installer would undo any change.
	Undone bool

	inventory *inventory.Inventory
	// hosts reads each member once, when it is first asked for.
	hosts map[string]func() (layout.Host, error)
	// workersUseEtcd is set where the network plugin keeps its state in etcd.
	workersUseEtcd bool
}

// NewCluster reads what holds for the whole cluster.
func NewCluster(inv *inventory.Inventory) (*Cluster, error) {
	members, err := NewMembership(inv)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Membership: members, inventory: inv, hosts: map[string]func() (layout.Host, error){}}
	for _, name := range c.Members {
		c.hosts[name] = sync.OnceValues(func() (layout.Host, error) { return c.resolve(name) })
	}
	v := c.Vars()
	c.CAHost = ReadText(v, c.parseCAHost, "pki_ca_host")
	v.fallback = inv.Hosts[c.CAHost]
	l := *cmp.Or(ReadText(v, layout.Get, "pki_layout"), layout.All()[0])
	l.CAs, c.Layout = slices.Clone(l.CAs), &l
	c.readCA(v)
	c.readRecord(v)
	c.readKubernetes(v)
	if read := dialects[c.Layout.Name].cluster; read != nil {
		read(c, v)
	}
	c.readDeclaredCAs(v)
	c.Settings.Layout = c.Layout
	c.IgnoreUnreachable, c.ConfirmDir = v.Bool("pki_ignore_unreachable"), v.Bool("pki_confirm_ca_dir")
	if v.Err != nil {
		return nil, v.Err
	}
	if err := c.readControlPlane(); err != nil {
		return nil, err
	}
	if err := c.readSigners(); err != nil {
		return nil, err
	}
	c.checkFit()
	return c, nil
}

// Vars returns a new reader of the variables that hold for the whole cluster.
func (c *Cluster) Vars() *Vars {
	v := sharedVars(c.inventory, c.Members)
	v.fallback = c.inventory.Hosts[c.CAHost]
	return v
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

// KeyType reads a key type that the layout can use.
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
	if c.Shared.ExternalCA && c.Layout.Datastore {
		v.Fail("pki_ca_keys_on_nodes", fmt.Errorf("%s replaces any CA whose key it does not find on a server; leave this unset", c.Layout.Program))
	}
}

// readControlPlane fills in what other hosts need to know of the first control-plane host.
func (c *Cluster) readControlPlane() error {
	if !c.Layout.Kubernetes {
		return nil
	}
	if c.roles[c.Members[0]]&layout.ControlPlane == 0 {
		if c.Shared.Endpoint == "" && len(c.With(layout.Worker)) > 0 {
			return errors.New("the inventory has workers but no control-plane host; add the group control_plane, or set pki_api_endpoint")
		}
		return nil
	}
	first, err := c.readHost(c.Members[0])
	if err != nil {
		return err
	}
	for _, name := range c.With(layout.ControlPlane) {
		// A host with a fault in its variables says so when it is served.
		if h, err := c.readHost(name); err == nil {
			c.Shared.ControlPlanes = append(c.Shared.ControlPlanes, layout.Peer{Name: h.Name, Names: h.NodeNames()})
		}
	}
	if c.Shared.OwnEndpoint = c.Shared.Endpoint == ""; c.Shared.OwnEndpoint {
		c.Shared.Endpoint = layout.URL(first.Address(), first.APIPort())
	}
	return nil
}

// readRecord reads what the CA directory needs for its record of the hosts.
func (c *Cluster) readRecord(v *Vars) {
	s := &c.Settings
	s.Members, s.Retired, s.Origin = c.Members, c.retired, readOrigin(v)
	s.UserMaxValidFor = v.Duration("pki_user_max_valid_for")
	s.CRL, s.KeysOnNodes = v.Choice("pki_crl"), v.Bool("pki_ca_keys_on_nodes")
	if slices.Contains(c.retired, c.CAHost) {
		s.RetiredCAHost = c.CAHost
	}
}
