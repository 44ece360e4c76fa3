package layout

import (
	"cmp"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// Want is every file that one host should have.
type Want struct {
	Layout *Layout
	// Host has its defaults filled in.
	Host    Host
	Folders []Folder
	Items   []Item
}

// For returns what the host should have. Every call returns values of its own.
func For(h Host) (*Want, error) {
	l, err := Get(h.Layout)
	if err != nil {
		return nil, err
	}
	h.Root = path.Clean(cmp.Or(h.Root, l.Root))
	// A root that is the usual one under a prefix, as in a mounted image, moves the second folder along.
	if prefix, ok := strings.CutSuffix(h.Root, l.Root); ok && h.Config == "" && l.Config != "" {
		h.Config = prefix + l.Config
	}
	if len(h.Cluster.ServiceCIDRs) == 0 && l.ServiceCIDR != "" {
		h.Cluster.ServiceCIDRs = []netip.Prefix{netip.MustParsePrefix(l.ServiceCIDR)}
	}
	h.Addresses = h.routed()
	w := &Want{Layout: l, Host: h}
	for _, it := range l.items(&h) {
		if h.Is(it.For) && !it.Unless {
			w.Items = append(w.Items, w.resolve(it))
			if it.Kind == Trust && (it.CA == l.Signs.EtcdServer || it.CA == l.Signs.EtcdPeer) {
				w.Items = append(w.Items, w.resolve(crl(it)))
			}
		}
	}
	for _, f := range l.folders(&h) {
		f.Path, f.Access = w.Abs(f.Path), w.owned(f.Access)
		if slices.ContainsFunc(w.Items, func(it Item) bool { return strings.HasPrefix(it.Path, f.Path+"/") }) {
			w.Folders = append(w.Folders, f)
		}
	}
	return w, nil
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

func (w *Want) resolve(it Item) Item {
	it.ID = cmp.Or(it.ID, folderIDs.Replace(it.Path))
	it.Path, it.KeyPath, it.Former = w.Abs(it.Path), w.Abs(it.KeyPath), w.Abs(it.Former)
	if api := w.Host.Found.API; api != nil && it.Kind == Shared {
		it.Path = cmp.Or(api.Moved[it.Secret], it.Path)
	}
	it.Access, it.KeyAccess = w.owned(it.Access), w.owned(it.KeyAccess)
	if w.Host.RestartsClient && (it.Kind == Trust || it.Kind == Leaf) {
		it.Restart = []string{ServiceClient}
	}
	if w.Host.RestartsClient || w.Host.AlwaysRestart {
		it.Reloads = 0
	}
	if c := it.Client; c != nil {
		c.CAPath, c.CertPath, c.KeyPath = w.Abs(c.CAPath), w.Abs(c.CertPath), w.Abs(c.KeyPath)
	}
	if c := it.Cert; c != nil {
		c.Names = slices.Compact(slices.Sorted(slices.Values(c.Names)))
		c.ValidFor = cmp.Or(w.Host.ValidFor, c.ValidFor, w.Host.Cluster.DefaultValidFor, w.Layout.ValidFor)
		// A distribution that reissues short leaves would answer each with a long one.
		c.ValidForStated = w.Host.ValidFor > w.Layout.ReissuesBelow
		c.KeyType, c.DefaultKeyType, c.RenewBefore = w.Host.KeyType, cmp.Or(c.DefaultKeyType, w.Host.Cluster.DefaultKeyType, w.Layout.KeyType), w.Host.RenewBefore
	}
	return it
}

// owned lets pki_owner and pki_group beat the layout's owners.
func (w *Want) owned(a Access) Access {
	user, group, _ := strings.Cut(a.Owner, ":")
	if w.Host.Owner != "" {
		user, group, a.OtherOwners = w.Host.Owner, "", nil
	}
	if w.Host.Group != "" {
		group, a.OtherOwners = w.Host.Group, nil
	}
	a.Owner = user + ":" + group
	return a
}

// Item returns the item with this ID, or nil.
func (w *Want) Item(id string) *Item {
	if i := slices.IndexFunc(w.Items, func(it Item) bool { return it.ID == id }); i >= 0 {
		return &w.Items[i]
	}
	return nil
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
