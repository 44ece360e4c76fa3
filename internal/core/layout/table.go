package layout

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// A Table is what a layout has for one host. It is plain data, so that it can be sent.
// What only the host or the CA directory can tell is left open: see When and the blanks.
type Table struct {
	// Folders are made if the host has an item in them.
	Folders []Folder `json:",omitempty"`
	Items   []Item   `json:",omitempty"`
	// Services describes those that are more than a name in Item.Restart.
	Services []Service `json:",omitempty"`
	// A listener whose Leaf the host does not get is dropped, so a table need not repeat who gets what.
	Listeners []Listener `json:",omitempty"`
	// Foreign are the certificates that other programs keep, for the audit.
	Foreign []Item `json:",omitempty"`
}

// Resolve returns the host with the layout's defaults and with its own part of the table,
// followed by the declared entries. The result is all that another machine needs.
func (l *Layout) Resolve(h Host, declared ...Table) Host {
	h.Root = path.Clean(cmp.Or(h.Root, l.Root))
	// If the root is the usual one under a prefix, as in a mounted image, so is the second folder.
	if prefix, ok := strings.CutSuffix(h.Root, l.Root); ok && h.Config == "" && l.Config != "" {
		h.Config = prefix + l.Config
	}
	h.Cluster = l.WithDefaults(h.Cluster)

	t := tables[l.Name](&h)
	t.Items, t.Foreign = h.own(t.Items), with(func(it *Item) { it.Access, it.KeyAccess = Access{}, Access{} }, h.own(t.Foreign)...)
	has := func(id string) bool { return slices.ContainsFunc(t.Items, func(it Item) bool { return it.id() == id }) }
	t.Listeners = slices.DeleteFunc(t.Listeners, func(l Listener) bool { return !l.SelfManaged && !has(l.Leaf) })
	for i := range t.Listeners {
		if !has(t.Listeners[i].Client) {
			t.Listeners[i].Client = ""
		}
	}
	for _, more := range declared {
		t.Folders, t.Items, t.Services = append(t.Folders, more.Folders...), append(t.Items, more.Items...), append(t.Services, more.Services...)
	}
	h.Layout, h.Table = l.concerning(slices.Concat(t.Items, t.Foreign)), t
	return h
}

// WithDefaults returns the cluster with the distribution's own service network, if it has no other.
func (l *Layout) WithDefaults(c Cluster) Cluster {
	if len(c.ServiceCIDRs) == 0 && l.ServiceCIDR != "" {
		c.ServiceCIDRs = []netip.Prefix{netip.MustParsePrefix(l.ServiceCIDR)}
	}
	return c
}

// own returns the rows that the host gets.
func (h *Host) own(rows []Item) (own []Item) {
	for _, it := range rows {
		if h.Is(it.For) && !it.Unless {
			own = append(own, it)
		}
	}
	return own
}

// concerning returns the layout without what these rows have no use for. A run sends it to each of thousands of hosts.
func (l *Layout) concerning(rows []Item) *Layout {
	part := *l
	part.CAs, part.ServiceCIDR = nil, ""
	for _, ca := range l.OwnCAs() {
		if slices.ContainsFunc(rows, func(it Item) bool { return it.CA == ca.Name }) {
			part.CAs = append(part.CAs, CA{Name: ca.Name, Cert: ca.Cert, Key: ca.Key})
		}
	}
	if !slices.ContainsFunc(rows, func(it Item) bool { return it.Kind == Shared }) {
		part.Secrets, part.Encryption = nil, nil
	}
	return &part
}
