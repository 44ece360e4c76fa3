package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/lazy"
	"github.com/certwright/certwright/internal/core/pki"
)

// Owns reports whether a host has a variable that it does not just share with the first
// member, as it does with a command that was meant for the servers but set for all.
func (c *Cluster) Owns(name, variable string) bool {
	own, first := c.inventory.Hosts[name].Vars[variable], c.Members[0]
	return !empty(own) && (c.roles[first] == layout.EtcdClient || !same(own, c.inventory.Hosts[first].Vars[variable]))
}

// Host returns a member with its part of the layout. A fault in its variables stops only the runs that need it.
func (c *Cluster) Host(name string) (layout.Host, error) {
	if !c.IsMember(name) {
		return layout.Host{}, fmt.Errorf("host %q is in none of the cluster's groups", name)
	}
	return c.hosts[name]()
}

func (c *Cluster) resolve(name string) (layout.Host, error) {
	h, err := c.readHost(name)
	if err != nil {
		return h, err
	}
	raw, err := c.inventory.Hosts[name].Lookup("pki_certificates")
	if err != nil {
		return h, err
	}
	declared, err := c.readEntries(name, raw)
	if err != nil {
		return h, err
	}
	h.Declares = raw != nil || h.Is(layout.Other)
	if h = c.Layout.Resolve(h, declared...); len(declared) == 0 {
		return h, nil
	}
	if err := layout.For(h).CheckDeclared(func(a, b string) bool { return a == b }); err != nil {
		return h, fmt.Errorf("host %s: %w", name, err)
	}
	return h, nil
}

// readHost reads one member's identity and settings.
func (c *Cluster) readHost(name string) (layout.Host, error) {
	v := HostVars(c.inventory.Hosts[name])
	h := layout.Host{
		ID: name, Name: cmp.Or(v.String("pki_name"), name), Roles: c.roles[name],
		First:     name == c.Members[0] && c.roles[name]&layout.ControlPlane != 0,
		Addresses: Read(v, orderedNames, "pki_addresses"), ExtraNames: v.Names("pki_extra_sans"),
		Layout: c.Layout, Root: v.String("pki_root"), Config: v.String("pki_config_root"), StateDir: v.String("pki_state_dir"),
		Owner: ReadText(v, parseAccount, "pki_owner"), Group: ReadText(v, parseAccount, "pki_group"),
		KeyType: ReadText(v, c.KeyType, "pki_key_type"), ValidFor: v.Duration("pki_valid_for"), RenewBefore: v.Duration("pki_renew_before"),
		Overwrite: v.Bool("pki_overwrite"), RemoveDroppedKeys: v.Bool("pki_remove_dropped_ca_keys"), Cluster: c.Shared,
		AlwaysRestart: ReadText(v, parseRestart, "pki_restart"), Endpoints: Read(v, ParseListeners, "pki_endpoints"),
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

var label = lazy.Regexp(`^[\w.@+-]+$`)

// checkName refuses a name that is neither a host name nor a plain label, and a host that nothing could reach by its certificate.
func checkName(h *layout.Host) error {
	_, err := pki.ParseName(h.Name)
	if err != nil && (!label().MatchString(h.Name) || !strings.ContainsAny(h.Name, "_@+") || len(h.Addresses)+len(h.ExtraNames) == 0) {
		return fmt.Errorf("pki_name: %w; set pki_name to a host name, or give pki_addresses", err)
	}
	if n := len(h.Addresses) + len(h.ExtraNames); n > pki.MaxNames {
		return fmt.Errorf("pki_addresses and pki_extra_sans hold %d names, and the limit is %d; use a wildcard", n, pki.MaxNames)
	}
	return nil
}
