package layout

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strings"
)

// Want is every file that one host should have.
type Want struct {
	Layout *Layout
	// Host has the addresses of its default routes too.
	Host    Host
	Folders []Folder
	Items   []Item
}

// For returns what a host should have, by the table that it carries. Every call returns values of its own.
func For(h Host) *Want {
	h.Addresses = h.routed()
	w, l, facts := &Want{Layout: h.Layout, Host: h, Items: make([]Item, 0, len(h.Table.Items)+2)}, h.Layout, h.facts()
	for _, it := range h.Table.Items {
		if !it.holds(facts) {
			continue
		}
		w.Items = append(w.Items, w.bind(it))
		if it.Kind == Trust && it.Declared == "" && (it.CA == l.Signs.EtcdServer || it.CA == l.Signs.EtcdPeer) {
			w.Items = append(w.Items, w.bind(crl(it)))
		}
	}
	for _, f := range h.Table.Folders {
		f.Path, f.Access = w.Abs(f.Path), w.owned(f.Access)
		if slices.ContainsFunc(w.Items, func(it Item) bool { return strings.HasPrefix(it.Path, f.Path+"/") || path.Dir(it.KeyPath) == f.Path }) {
			w.Folders = append(w.Folders, f)
		}
	}
	return w
}

// Abs returns the place on this host of a path from a table.
func (w *Want) Abs(rel string) string {
	if rel == "" {
		return ""
	}
	if rest, ok := strings.CutPrefix(rel, inCerts); ok && w.Host.CertDir != "" {
		rel = w.Host.CertDir + "/" + rest
	}
	if path.IsAbs(rel) {
		return path.Clean(rel)
	}
	if rest, ok := strings.CutPrefix(rel, outside); ok {
		return w.Outside(rest)
	}
	if rest, ok := strings.CutPrefix(rel, InConfig); ok {
		return path.Join(cmp.Or(w.Host.Config, w.Layout.Config), rest)
	}
	if rest, ok := strings.CutPrefix(rel, inKubelet); ok {
		return path.Join(w.KubeletDir(), rest)
	}
	return path.Join(w.Host.FilesRoot(), rel)
}

// KubeletDir returns the folder of the kubelet's certificates.
func (w *Want) KubeletDir() string {
	return path.Clean(cmp.Or(w.Host.KubeletDir, w.Outside("/var/lib/kubelet/pki")))
}

var folderIDs = strings.NewReplacer(InConfig, "config/", inKubelet, "kubelet/", outside+"/", "outside/")

func (it *Item) id() string { return cmp.Or(it.ID, folderIDs.Replace(it.Path)) }

// bind gives a row this host's paths, names and settings.
func (w *Want) bind(it Item) Item {
	h := &w.Host
	if it.Kind == Text {
		for _, row := range h.Table.Items {
			if row.Path == it.Path {
				it.Variants = append(it.Variants, w.fillFiles(row.Content))
			}
		}
		it.Content = w.fillFiles(it.Content)
	}
	it.ID, it.Restart = it.id(), slices.Clone(it.Restart)
	it.Path, it.KeyPath, it.Former = w.Abs(it.Path), w.Abs(it.KeyPath), w.Abs(it.Former)
	if api := h.Found.API; api != nil && it.Kind == Shared {
		it.Path = cmp.Or(api.Moved[it.Secret], it.Path)
	}
	it.Access, it.KeyAccess = w.owned(it.Access), w.owned(it.KeyAccess)
	if h.RestartsClient && it.Declared == "" && (it.Kind == Trust || it.Kind == Leaf) {
		it.Restart = []string{ServiceClient}
	}
	if h.RestartsClient || h.AlwaysRestart {
		it.Reloads = 0
	}
	if it.Client != nil {
		c := *it.Client
		c.CAPath, c.CertPath, c.KeyPath = w.Abs(c.CAPath), w.Abs(c.CertPath), w.Abs(c.KeyPath)
		c.Server, c.OtherServers, it.Client = w.fill(c.Server), w.fillAll(c.OtherServers), &c
	}
	if it.Cert != nil {
		it.Cert = w.bindCert(*it.Cert)
	}
	return it
}

// bindCert lets the host's settings beat the table's defaults. What is stated for the one certificate beats both.
func (w *Want) bindCert(c Cert) *Cert {
	h := &w.Host
	c.Names, c.OptionalNames = slices.Compact(slices.Sorted(slices.Values(w.fillAll(c.Names)))), w.fillAll(c.OptionalNames)
	if !c.ValidForStated {
		c.ValidFor = cmp.Or(h.ValidFor, c.ValidFor, h.Cluster.DefaultValidFor, w.Layout.ValidFor)
		// A distribution that reissues short leaves would answer each with a long one.
		c.ValidForStated, c.RenewBefore = h.ValidFor > w.Layout.ReissuesBelow, cmp.Or(c.RenewBefore, h.RenewBefore)
	}
	c.KeyType, c.DefaultKeyType = cmp.Or(c.KeyType, h.KeyType), cmp.Or(c.DefaultKeyType, h.Cluster.DefaultKeyType, w.Layout.KeyType)
	if c.Power != 0 {
		c.Grouping = c.Power.grouping(h)
	}
	return &c
}

// owned lets pki_owner and pki_group beat the layout's owners.
func (w *Want) owned(a Access) Access {
	user, group, _ := strings.Cut(a.Owner, ":")
	if w.Host.Owner != "" && !a.Stated {
		user, group, a.OtherOwners = w.Host.Owner, "", nil
	}
	if w.Host.Group != "" && !a.Stated {
		group, a.OtherOwners = w.Host.Group, nil
	}
	a.Owner = user + ":" + group
	return a
}

// Foreign returns the host's certificates that other programs keep, as Observed items with
// no Cert. A pair in one file has the same Path and KeyPath. An empty kubeletDir is the default.
func (w *Want) Foreign(kubeletDir string) (items []Item) {
	rows, at := slices.Clip(w.Host.Table.Foreign), *w
	if api := w.Host.Found.API; api != nil {
		for _, pair := range api.Pairs {
			rows = append(rows, Item{Kind: Leaf, Path: pair[0], KeyPath: pair[1]})
		}
	}
	at.Host.KubeletDir = cmp.Or(kubeletDir, w.Host.KubeletDir)
	for _, it := range rows {
		it.Presence, it.ID, it.Path, it.KeyPath = Observed, at.Abs(it.Path), at.Abs(it.Path), at.Abs(it.KeyPath)
		if same := func(other Item) bool { return other.Path == it.Path }; !slices.ContainsFunc(w.Items, same) && !slices.ContainsFunc(items, same) {
			items = append(items, it)
		}
	}
	return items
}

// Item returns the item with this ID, or nil.
func (w *Want) Item(id string) *Item {
	return find(w.Items, func(it *Item) bool { return it.ID == id })
}

// Has reports whether a path, as it is spelled, is that of one of the items' files.
func (w *Want) Has(path string) bool {
	return path != "" && find(w.Items, func(it *Item) bool { return it.Path == path || it.KeyPath == path }) != nil
}

// All yields each item.
func (w *Want) All() iter.Seq[*Item] {
	return func(yield func(*Item) bool) {
		for i := range w.Items {
			if !yield(&w.Items[i]) {
				return
			}
		}
	}
}

// CAs returns the CAs that the item depends on.
func (it *Item) CAs() []string {
	var names []string
	if it.CA != "" {
		names = append(names, it.CA)
	}
	if it.Client != nil && it.Client.Trusts != it.CA {
		names = append(names, it.Client.Trusts)
	}
	return names
}
