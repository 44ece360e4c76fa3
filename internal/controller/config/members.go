package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/controller/inventory"
	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/plan"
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
	{layout.Other, []string{"pki_hosts"}},
}

func groupNames() (names []string) {
	for _, g := range groups {
		names = append(names, g.names...)
	}
	return names
}

// A Membership says which hosts of an inventory are the cluster's, and in which roles.
type Membership struct {
	// Members are the hosts of the known groups: control plane first, in inventory order.
	Members []string

	roles   map[string]layout.Role
	retired []string
}

// NewMembership reads the groups and pki_retired_hosts, which costs far less than NewCluster.
func NewMembership(inv *inventory.Inventory) (Membership, error) {
	m := listedIn(inv)
	if len(m.Members) == 0 {
		return m, fmt.Errorf("the inventory has no host in any group that certwright knows; put the hosts in one of %s", strings.Join(groupNames(), ", "))
	}
	v := sharedVars(inv, m.Members)
	m.retired = Read(v, parseHosts, "pki_retired_hosts")
	for _, name := range m.retired {
		delete(m.roles, name)
	}
	if m.Members = plan.Without(m.Members, m.retired); len(m.Members) == 0 {
		return m, errors.New("pki_retired_hosts lists every host of the cluster; leave in it only those that have gone")
	}
	return m, v.Err
}

// listedIn goes by the groups alone, and so includes the hosts that have retired.
func listedIn(inv *inventory.Inventory) Membership {
	m := Membership{roles: map[string]layout.Role{}}
	for _, g := range groups {
		for _, group := range g.names {
			for _, name := range inv.Groups[group] {
				if m.roles[name] == 0 {
					m.Members = append(m.Members, name)
				}
				if m.roles[name] == 0 || g.role != layout.Other {
					m.roles[name] |= g.role
				}
			}
		}
	}
	return m
}

// IsMember reports whether the host is in one of the known groups.
func (m *Membership) IsMember(name string) bool { return m.roles[name] != 0 }

// isStranger reports whether the host is no member, and never was one.
func (m *Membership) isStranger(name string) bool {
	return !m.IsMember(name) && !slices.Contains(m.retired, name)
}

// With returns the members that have any of the roles.
func (m *Membership) With(role layout.Role) []string {
	return slices.DeleteFunc(slices.Clone(m.Members), func(name string) bool { return m.roles[name]&role == 0 })
}
