package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/google/shlex"
	"gopkg.in/yaml.v3"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
	"github.com/certwright/certwright/internal/core/plan"
)

var k3sAnsibleVariables = []string{
	"token", "api_endpoint", "api_port", "k3s_server_location", "server_group", "agent_group",
	"extra_server_args", "server_config_yaml", "extra_agent_args", "agent_config_yaml",
}

// isK3sAnsible guards names so plain that they mean something else in other inventories.
func (c *Cluster) isK3sAnsible() bool { return len(c.inventory.Groups["server"]) > 0 }

// k3sOptions returns what k3s-ansible gives k3s on a host, as variables that have the
// options' names. With an error, which never quotes a value, it returns the rest.
func (c *Cluster) k3sOptions(name string) (*Vars, error) {
	kind := "agent"
	if c.roles[name]&layout.ControlPlane != 0 {
		kind = "server"
	}
	h, options := c.inventory.Hosts[name], map[string]any{}
	set := func(option string, value any) {
		if earlier := options[option]; earlier != nil && slices.Contains([]string{"tls-san", "node-ip", "node-external-ip"}, option) {
			value = []any{earlier, value}
		}
		options[option] = value
	}
	config, configErr := h.Lookup(kind + "_config_yaml")
	if text, isText := config.(string); isText {
		var parsed map[string]any
		if yaml.Unmarshal([]byte(text), &parsed) != nil {
			configErr = fmt.Errorf("%s_config_yaml is not a YAML mapping", kind)
		}
		// Variables hold what JSON decodes to.
		data, _ := json.Marshal(parsed)
		decoder := json.NewDecoder(strings.NewReader(string(data)))
		decoder.UseNumber()
		_ = decoder.Decode(&config)
	}
	fields, _ := config.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		set(layout.RancherOption(strings.TrimSuffix(key, "+")), fields[key])
	}
	args, argsErr := h.Lookup("extra_" + kind + "_args")
	text, _ := args.(string)
	words, err := shlex.Split(text)
	if err != nil {
		argsErr = fmt.Errorf("extra_%s_args has a quote that is not closed", kind)
	}
	for option, value := range layout.RancherOptions(words) {
		set(option, value)
	}
	return HostVars(&inventory.Host{Name: name, Vars: options}), errors.Join(configErr, argsErr)
}

func k3sAnsibleCluster(c *Cluster, v *Vars) {
	if !c.isK3sAnsible() {
		return
	}
	for _, variable := range []string{"server_group", "agent_group"} {
		if group := v.String(variable); slices.ContainsFunc(c.inventory.Groups[group], c.isStranger) {
			v.Fail(variable, fmt.Errorf("certwright does not know the group %s; make it a child of the group %s", group, strings.TrimSuffix(variable, "_group")))
		}
	}
	s, secrets := &c.Shared, &c.Settings.Secrets
	o, _ := c.k3sOptions(c.Members[0]) // That host says what cannot be read.
	if secrets.Passwords.Server == "" {
		secrets.Passwords.Server = cmp.Or(readToken(o, "token"), readToken(v, "token"))
	}
	if secrets.Passwords.Node == "" {
		secrets.Passwords.Node = readToken(o, "agent-token")
	}
	secrets.Encrypt = v.BoolOr(o.Bool("secrets-encryption"), "pki_encrypt_secrets")
	port := Read(v, parsePort, "api_port")
	if s.Endpoint == "" {
		if host := ReadText(v, pki.ParseName, "api_endpoint"); host != "" {
			s.Endpoint = layout.URL(host, cmp.Or(s.APIPort, port, 6443))
		}
	}
	s.APIPort = cmp.Or(s.APIPort, Read(o, parsePort, "https-listen-port"), port)
	s.Domain = cmp.Or(s.Domain, ReadText(o, parseDomain, "cluster-domain"))
	if len(s.ServiceCIDRs) == 0 {
		s.ServiceCIDRs = Read(o, parseCIDRs, "service-cidr")
	}
	v.Err = cmp.Or(v.Err, o.Err)
}

func k3sAnsibleHost(c *Cluster, v *Vars, h *layout.Host, defaultAddresses bool) {
	if !c.isK3sAnsible() {
		return
	}
	o, err := c.k3sOptions(h.ID)
	for _, file := range []struct{ option, password, ours string }{
		{"token-file", c.Settings.Secrets.Passwords.Server, "pki_token"}, {"agent-token-file", c.Settings.Secrets.Passwords.Node, "pki_agent_token"},
	} {
		if o.String(file.option) != "" && file.password == "" && h.Is(layout.ControlPlane) {
			err = errors.Join(err, fmt.Errorf("k3s is given a %s; set %s to what that holds", file.option, file.ours))
		}
	}
	if err != nil {
		h.Unread = fmt.Sprintf("k3s's options may change its folder, names or token, and cannot be read: %v", err)
	}
	switch root := path.Join(cmp.Or(o.String("data-dir"), v.String("k3s_server_location")), "server"); {
	case root == "server" || root == c.Layout.Root:
	case h.Root == "":
		h.Root, h.Config = root, cmp.Or(h.Config, c.Layout.Config)
	case !strings.HasSuffix(path.Clean(h.Root), root):
		h.Unread = fmt.Sprintf("by k3s_server_location, or data-dir in its extra_*_args or *_config_yaml, k3s will look in %s; correct pki_root, or leave it unset", root)
	}
	if v.String("pki_name") == "" {
		h.Node = ReadText(o, pki.ParseName, "node-name")
	}
	if defaultAddresses {
		var own []string
		for _, option := range []string{"node-ip", "advertise-address", "node-external-ip"} {
			own = plan.Union(own, Read(o, orderedNames, option)...)
		}
		h.Addresses = plan.Union(own, h.Addresses...)
	}
	h.ExtraNames = plan.Union(h.ExtraNames, o.Names("tls-san")...)
	v.Err = cmp.Or(v.Err, o.Err)
}
