package plan

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/certwright/certwright/internal/core/layout"
	"github.com/certwright/certwright/internal/core/pki"
)

// Customs are what the adopted hosts keep, by item ID. What all of them agree on is the
// cluster's way and not one host's, so a host that joins them needs it too.
type Customs map[string][]witness

type witness struct {
	host string
	*KeptItem
}

// CustomsOf gathers what is kept of each host, by its inventory name.
func CustomsOf(hosts map[string]Kept) Customs {
	c := Customs{}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		for id, kept := range hosts[host] {
			if kept.Adopted || len(kept.Names) > 0 || kept.Subject != nil || kept.Server != nil || kept.Path != "" {
				c[id] = append(c[id], witness{host, kept})
			}
		}
	}
	// Hosts that came later speak only when no adopted one is left.
	for id, all := range c {
		if slices.ContainsFunc(all, func(w witness) bool { return w.Adopted }) {
			c[id] = slices.DeleteFunc(all, func(w witness) bool { return !w.Adopted })
		}
	}
	return c
}

// Inherit adds the customs to k, for each pair that the host lacks. The Want has nothing kept.
func (c Customs) Inherit(k Kept, w *layout.Want, have *Have) error {
	for it := range w.All() {
		kept := k[it.ID]
		if kept == nil {
			kept = &KeptItem{}
		}
		if all := c[it.ID]; it.Kind == layout.Shared && have.Files[it.Path] == nil && kept.Path == "" && len(all) > 0 &&
			!slices.ContainsFunc(all, func(w witness) bool { return w.Path != all[0].Path }) {
			k.item(it.ID).Path = all[0].Path
		}
		byDefault := it.Client != nil && it.Client.AtEndpoint && w.Host.Cluster.OwnEndpoint
		// The default endpoint moves with the order of the inventory, and a balancer does not.
		if byDefault && kept.Server != nil && c.balances(kept.Server.Value) {
			kept.Server = &Override{Value: kept.Server.Value, Instead: it.Client.Server}
		}
		if it.Cert == nil || have.hasPair(it) || SelfRotated(it, have.Files[it.Path]) || kept.Adopted || kept.Absent || it.Presence == layout.Observed || it.Presence == layout.IfPresent {
			continue
		}
		if byDefault && kept.Server == nil {
			servers := c.endpoints()
			if len(servers) > 1 {
				return fmt.Errorf("its new %s needs the API's address, and the adopted hosts have several: %s; set pki_api_endpoint", it.ID, strings.Join(servers, ", "))
			}
			if len(servers) == 1 {
				k.item(it.ID).Server = &Override{Value: servers[0], Instead: it.Client.Server}
			}
		}
		// A kubelet's identity is its node's, and a mere client's is its own.
		if it.For&layout.Worker != 0 || !w.Host.Is(layout.Etcd|layout.ControlPlane) || len(c[it.ID]) == 0 {
			continue
		}
		if it.Cert.Usage&pki.ServerAuth != 0 {
			k.item(it.ID).Names = sorted(kept.Names, c.names(it.ID))
		}
		if kept.Subject == nil {
			k.item(it.ID).Subject = c.subject(it)
		}
	}
	return nil
}

// endpoints are the servers that admin.conf keeps, but for those that only its own host can reach.
func (c Customs) endpoints() (servers []string) {
	for id, all := range c {
		if path.Base(id) != layout.AdminConf {
			continue
		}
		for _, w := range all {
			if w.Server != nil && !layout.Local(w.Server.Value) {
				servers = append(servers, w.Server.Value)
			}
		}
	}
	return sorted(servers)
}

// balances reports whether several adopted hosts answer to a server's name.
func (c Customs) balances(server string) bool {
	for id, all := range c {
		if len(all) > 1 && len(all[0].Names) > 0 && slices.Contains(c.names(id), layout.HostOf(server)) {
			return true
		}
	}
	return layout.Local(server)
}

func (c Customs) names(id string) []string {
	all := c[id]
	names := slices.Clone(all[0].Names)
	for _, w := range all[1:] {
		names = Without(names, Without(names, w.Names))
	}
	if len(all) == 1 {
		names = slices.DeleteFunc(names, all[0].isCalled)
	}
	return names
}

// isCalled reports whether a name is plainly the host's own.
func (w witness) isCalled(name string) bool {
	label := func(name string) string { return strings.ToLower(strings.Split(name, ".")[0]) }
	return label(name) == label(w.host) && strings.Trim(w.host, "0123456789.") != ""
}

// subject returns what all witnesses have in place of the layout's subject, or nil.
func (c Customs) subject(it *layout.Item) *Override {
	all, want := c[it.ID], it.Cert
	first := all[0].Subject
	sameName, sameGroups := true, true
	for _, w := range all {
		// One that was kept in place of the same name and other groups has been overruled by the inventory.
		if w.Subject == nil || (w.Subject.replaces(want.CommonName) && !w.Subject.holds(wantedSubject(want))) {
			return nil
		}
		sameName, sameGroups = sameName && w.Subject.Value == first.Value, sameGroups && sameSet(w.Subject.Groups, first.Groups)
	}
	if len(all) == 1 && !first.replaces(want.CommonName) {
		// One host cannot show what is shared. Its peers may insist on a name that is not plainly its own.
		own := first.replaces(first.Value) || strings.Contains(first.Value, all[0].host) || all[0].isCalled(first.Value) ||
			slices.Contains(all[0].Names, strings.ToLower(first.Value))
		sameName = !own && want.Usage&pki.ServerAuth != 0
	}
	o := &Override{Value: want.CommonName, Groups: want.Groups, Instead: wantedSubject(want)}
	if sameName {
		o.Value = first.Value
	}
	if sameGroups {
		o.Groups = first.Groups
	}
	if o.Value == want.CommonName && sameSet(o.Groups, want.Groups) {
		return nil
	}
	return o
}

// replaces reports whether a kept subject stands in for one with this common name.
func (o *Override) replaces(commonName string) bool {
	return strings.HasPrefix(o.Instead, commonName+"[")
}
